from datetime import timedelta

import pytest
from sqlalchemy import func, insert, select

from monitors.config.sections import RetentionConfig
from monitors.config.settings import objectives_of
from monitors.retention import prune, prune_if_due
from monitors.slos.objectives import record_definitions
from monitors.slos.observations import Observation, append
from monitors.slos.review import review
from sql import schema
from sql.errors import BeyondHorizonError
from tests.support.events import at, run

NOW = 24 * 60


def apply(deployment, **limits):
    return prune(
        deployment.store, deployment.settings, [], RetentionConfig(**limits), at(NOW), rest=lambda: None
    )


def read(deployment, query):
    with deployment.store.read() as connection:
        return [tuple(row) for row in connection.execute(query)]


def store_results(deployment, *statuses):
    row = {
        "check_key": 1,
        "dataset": "t",
        "check_name": "c",
        "check_type": "x",
        "message": "",
        "sample": "[1]",
    }
    with deployment.store.write() as connection:
        rows = [row | {"status": status, "evaluated_at": at(hour)} for hour, status in enumerate(statuses)]
        connection.execute(insert(schema.check_results), rows)


def test_records_without_a_limit_are_kept(deployment):
    store_results(deployment, *["pass"] * 5)
    assert apply(deployment, events="1d").check_results == 0
    assert read(deployment, select(func.count()).select_from(schema.check_results)) == [(5,)]


def test_the_warning_that_ended_a_failure_is_kept_among_those_that_had_no_rows(deployment):
    store_results(deployment, "fail", "warn", "warn", "warn", "warn")
    row = schema.check_results.c
    with deployment.store.write() as connection:
        connection.execute(
            schema.check_results.update().where(row.evaluated_at != at(2)).values(unmeasured="no_rows")
        )
    apply(deployment, check_results="1d")
    assert (at(2),) in read(deployment, select(row.evaluated_at))


def test_old_results_keep_their_failures_changes_and_last_word_but_no_rows(deployment):
    store_results(deployment, "pass", "pass", "pass", "fail", "fail", "pass", "pass", "pass")
    assert apply(deployment, check_results="1d").check_results == 3
    row = schema.check_results.c
    left = read(deployment, select(row.evaluated_at, row.sample).order_by(row.id))
    assert left == [(at(hour), None) for hour in (0, 3, 4, 5, 7)]


def test_an_slo_keeps_its_window_whatever_the_limit(deployment):
    slo = {"indicator": "freshness", "target": 0.9, "window": "28d", "consumer": "a", "consequence": "b"}
    deployment.configure(datasets=[{"table": "t", "every": "1d", "slos": [slo | {"source": "external"}]}])
    objectives = objectives_of(deployment.config, deployment.settings)
    record_definitions(deployment.store, objectives, at(0))
    with deployment.store.write() as connection:
        append(connection, [Observation("t", "freshness", at(24 * day), day % 9 > 0) for day in range(61)])

    def slos(time):
        with deployment.snapshot(time) as snapshot:
            return review(snapshot, objectives, []).slos

    before = slos(NOW), slos(NOW - 47)
    assert apply(deployment, observations="2d").observations == 29
    assert (slos(NOW), slos(NOW - 47)) == before
    with pytest.raises(BeyondHorizonError, match="observations"):
        slos(NOW - 49)


def test_only_resolved_and_delivered_incidents_go(deployment):
    for job in ("delivered", "undelivered", "open", "newest"):
        deployment.send(run(1, job, outputs=[job], end="FAIL"))
        deployment.sweep(1.1)
    deployment.send(*(run(2, job, outputs=[job]) for job in ("delivered", "undelivered", "newest")))
    deployment.sweep(2.1)
    with deployment.store.write() as connection:
        connection.execute(
            schema.outbox.update().where(schema.outbox.c.incident_id != 2).values(state="sent")
        )
    assert apply(deployment, incidents="1d").incidents == 1
    assert read(deployment, select(schema.incidents.c.id).order_by("id")) == [(2,), (3,), (4,)]
    assert read(deployment, select(func.min(schema.outbox.c.incident_id))) == [(2,)]
    assert deployment.sweep(NOW, everything=True) == []


def test_a_pass_is_not_repeated_by_a_restart(deployment):
    def left_after(time):
        store_results(deployment, *["pass"] * 5)
        prune_if_due(
            deployment.store, deployment.settings, [], RetentionConfig(check_results="30d"), lambda: time
        )
        return read(deployment, select(func.count()).select_from(schema.check_results))[0][0]

    assert [left_after(at(NOW) + timedelta(hours=hours)) for hours in (0, 1, 6)] == [2, 7, 2]
