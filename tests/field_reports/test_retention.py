"""Pruning beside ingest, on a store with old rows of every kind."""

import threading
from datetime import timedelta

import pytest
from sqlalchemy import func, select

from lineage.graph.lookup import find_dataset
from lineage.ingest import log
from lineage.trace.downstream import flows_into
from monitors.config.sections import RetentionConfig
from monitors.config.settings import objectives_of
from monitors.incidents.records import open_incidents
from monitors.retention import prune
from monitors.slos.review import review
from sql import schema
from tests.support.deployment import Deployment
from tests.support.events import at, run
from tests.support.recordings import recording

NOW = 24 * 200
SLO = {"indicator": "lineage", "target": 0.9, "window": "365d", "consumer": "finance", "consequence": "late"}


@pytest.mark.slow
def test_pruning_during_ingest_keeps_monthly_jobs_open_incidents_and_slo_history(store):
    deployment = Deployment(store)
    deployment.configure(datasets=[{"table": "report", "slos": [SLO]}], edges_expire_after="365d")
    deployment.send(recording("airflow3/dbt_test_fails"), recording("airflow2/duckdb_send_events"))
    deployment.send(*(run(24 * day + 1, "load", outputs=["raw"]) for day in range(200)))
    deployment.send(
        run(24 * 150 + 2, "monthly", ["raw"], ["report"]), run(24 * 151, "feed", [], ["t"], "FAIL")
    )
    for day in (151, 152, 153):
        deployment.sweep(24 * day + 0.1, everything=True)

    def state():
        with deployment.snapshot(NOW - 1) as snapshot:
            slos = review(snapshot, objectives_of(deployment.config, deployment.settings), []).slos
            flows = flows_into(snapshot, find_dataset(snapshot, "report"))
            return slos, open_incidents(snapshot.connection), flows, deployment.trace("report", NOW - 1)

    before, stored, sent, done = state(), log.count_events(store), [], threading.Event()

    def ingest():
        while not done.wait(0.005):
            sent.append(deployment.send(run(NOW + len(sent) / 3600, "load", outputs=["raw"])))

    sender = threading.Thread(target=ingest)
    sender.start()
    try:
        deleted = prune(store, deployment.settings, [], RetentionConfig(events=timedelta(days=7)), at(NOW))
    finally:
        done.set()
        sender.join()

    assert deleted.events > 200
    assert sum(sent) > 0
    assert log.count_events(store) == stored - deleted.events + sum(sent)
    slos, incidents, flows, report = after = state()
    assert after == before
    assert (slos[0].observations, report.built_by.name, flows[0].source.name) == (3, "monthly", "raw")
    assert any(incident.report.cause.job.name == "feed" for incident in incidents.values())
    with store.read() as connection:
        shaped = select(func.count()).join_from(
            schema.run_events, schema.shapes, schema.run_events.c.shape_key == schema.shapes.c.shape_key
        )
        assert connection.scalar(shaped) == log.count_events(store)
