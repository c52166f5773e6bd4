"""What the sweep has stored, change by change, must equal what a fresh look at all the events finds."""

import random
import sqlite3
from contextlib import closing, suppress

import pytest
from sqlalchemy import select

from lineage.graph.identity import canonical
from lineage.indexes import rebuild_statuses
from lineage.ingest import log
from lineage.names import Name
from lineage.snapshot import open_snapshot
from lineage.status.refresh import pending_statuses
from lineage.status.table import StatusUpdate, stored_faults
from lineage.trace.report import trace
from sql.errors import InputError, NotFoundError
from sql.schema import dataset_status, faults, job_status
from tests.support import random_pipelines
from tests.support.deployment import Deployment
from tests.support.events import at, dataset, run
from tests.support.random_events import PLAIN_JOBS, SCHEDULES, TABLES, random_events
from tests.support.seeds import seeds

SEEDS = seeds(2)


def assert_stored_is_fresh(deployment, time):
    with open_snapshot(deployment.store, deployment.settings, at(time)) as snapshot:
        connection, fresh = snapshot.connection, pending_statuses(snapshot, everything=True)
        stored = {
            Name(row.namespace, row.name): row.status for row in connection.execute(select(dataset_status))
        }
        traced = {
            table.shown: trace(snapshot, canonical(snapshot, table.shown)).status
            for table in fresh.datasets.values()
        }
        assert stored == traced, time

        def job(row):
            return row.outcome, row.missed, row.retired, row.overrunning

        assert {row.job_id: job(row) for row in connection.execute(select(job_status))} == {
            job_id: job(row) for job_id, row in fresh.jobs.items()
        }, time

        def gist(by_subject):
            return {
                (str(subject), str(fault.dataset), fault.breaks, fault.fixed, fault.is_alerting)
                for subject, group in by_subject.items()
                for fault in group
            }

        assert set(connection.scalars(select(faults.c.subject))) == set(map(str, fresh.faults)), time
        nothing_new = StatusUpdate(fresh.basis, fresh.marks)
        assert gist(stored_faults(snapshot, nothing_new, fresh.faults)) == gist(fresh.faults), time


def checked_tables(path):
    check = {"type": "not_null", "column": "id", "every": "30m"}
    datasets = [{"table": table, "warehouse": "w", "checks": [check]} for table in ("b", "top")]
    return {"warehouses": {"w": {"url": f"sqlite:///{path}", "namespace": "n"}}, "datasets": datasets}


def fill(path, rng):
    path.unlink(missing_ok=True)
    if rng.random() < 0.9:
        with closing(sqlite3.connect(path)) as warehouse, warehouse:
            for table in ("b", "top"):
                warehouse.execute(
                    f"CREATE TABLE {table} AS SELECT {rng.choice(('1', '1', '1', 'NULL'))} AS id"
                )


@pytest.mark.parametrize(
    ("seed", "store_url"),
    [pytest.param(SEEDS[0], "postgresql", marks=pytest.mark.slow), *((seed, "sqlite") for seed in SEEDS[1:])],
    indirect=["store_url"],
)
def test_stored_status_equals_a_fresh_trace_after_late_events_aliases_and_accepts(store, tmp_path, seed):
    rng, deployment, warehouse = random.Random(seed), Deployment(store), tmp_path / "warehouse.db"
    config = {"jobs": SCHEDULES * (seed % 2)} | (checked_tables(warehouse) if seed % 3 == 0 else {})
    deployment.configure(-2, **config)
    events = random_events(rng, calm=rng.choice((0.75, 0.9, 0.97)))
    link = dataset("d", symlinks={"identifiers": [{"namespace": "n", "name": "other", "type": "TABLE"}]})
    events += run(2, "elsewhere", [], ["other"], "FAIL") + run(6, "linker", [link])
    arrivals = [
        (at(event["eventTime"]) + (at(rng.choice((0,) * 8 + (0.5, 3))) - at(0)), event) for event in events
    ]
    for time in (*(step / 2 + 0.05 for step in range(-2, 32)), 20, 50, 24 * 101):
        deployment.send([event for arrives_at, event in arrivals if arrives_at <= at(time)], arrived=time)
        arrivals = [pair for pair in arrivals if pair[0] > at(time)]
        with suppress(InputError, NotFoundError):
            if rng.random() < 0.1:
                deployment.accept(rng.choice((*TABLES, *PLAIN_JOBS)), time)
            elif rng.random() < 0.03:
                deployment.retire(rng.choice(("d", *PLAIN_JOBS)), time)
        if rng.random() < 0.03:
            aliases = [{"from": {"namespace": "n", "name": "e"}, "to": {"namespace": "n", "name": "feed"}}]
            deployment.configure(time, **config, aliases=aliases * rng.randint(0, 1))
        if "warehouses" in config and rng.random() < 0.7:
            fill(warehouse, rng)
            deployment.poll(time)
            deployment.watch(time)
        if rng.random() < 0.8:
            deployment.sweep(time)
            assert_stored_is_fresh(deployment, time)
    log.rebuild(store)
    rebuild_statuses(store, deployment.settings, at(time))
    assert_stored_is_fresh(deployment, time)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_and_for_partitions_sensors_assets_and_tasks_without_tables(deployment, seed):
    rng = random.Random(seed)
    events = random_pipelines.random_pipelines(rng, calm=rng.choice((0.8, 0.92)))
    arrivals = [
        (at(event["eventTime"]) + (at(rng.choice((0,) * 12 + (0.5, 3))) - at(0)), event) for event in events
    ]
    for time in (*(step / 2 + 0.1 for step in range(-2, 28)), 20, 24 * 101):
        deployment.send([event for arrives_at, event in arrivals if arrives_at <= at(time)], arrived=time)
        arrivals = [pair for pair in arrivals if pair[0] > at(time)]
        with suppress(InputError, NotFoundError):
            if rng.random() < 0.2:
                interval = rng.choice((None, at(rng.randrange(0, 12, 2)).isoformat()))
                deployment.accept(
                    rng.choice(random_pipelines.TABLES + random_pipelines.JOBS), time, None, interval
                )
        deployment.sweep(time)
        assert_stored_is_fresh(deployment, time)
