import io
import json
from contextlib import closing

from sqlalchemy import select

from lineage.ingest import log
from lineage.ingest.parse import entry_from_bytes
from sql import backup, schema
from sql.store import Store
from tests.support.airflow import DagRun
from tests.support.events import MINUTE, at, run
from tests.support.exploring import explorer


def derived(store):
    with store.read() as connection:
        return [sorted(connection.execute(select(table))) for table in (schema.run_events, schema.jobs)]


def test_a_failure_from_a_fast_clock_counts_from_its_arrival_and_doctor_names_the_producer(deployment):
    deployment.send(run(1, "load", [], ["t"]))
    deployment.send(run(6, "load", [], ["t"], "FAIL"), arrived=4)
    assert (deployment.status("t", 3.99), deployment.status("t", 4.01)) == (
        ("healthy",),
        ("broken", "failed load"),
    )
    assert any(
        "the clock of n" in found.message for found in explorer(deployment, 5).doctor(at=None).findings
    )
    deployment.send(run(5, "load", [], ["t"]))
    assert deployment.status("t", 7) == ("healthy",)


def test_a_batch_keeps_the_order_of_its_stamps(deployment):
    dag = DagRun("d", 9).task("load", 9.01, [], ["t"], "FAIL", tries=(1, 1))
    dag.task("load", 9.02, [], ["t"], tries=(2, 1)).task("build", 9.03, ["t"], ["mart"])
    deployment.send(dag.end(9.04, load="success", build="success")[::-1], arrived=1)
    assert deployment.status("mart", 1.01) == ("healthy",)


def test_a_run_of_which_only_the_end_is_too_far_ahead_has_still_ended(deployment):
    deployment.send(run(1 + 4 * MINUTE, "load", [], ["t"], lasts=at(2 * MINUTE) - at(0)), arrived=1)
    assert deployment.status("t", 48) == ("healthy",)


def test_a_recording_keeps_its_stamps(deployment):
    bodies = (json.dumps(event).encode() for event in run(6, "load", [], ["t"]))
    log.append(deployment.store, [entry_from_bytes(body, at(1), is_recorded=True) for body in bodies])
    log.rebuild(deployment.store)
    assert deployment.trace("t", 7).built_at.hour == 6


def test_the_time_is_the_same_after_a_duplicate_a_rebuild_and_a_restore(deployment, tmp_path):
    events, store = run(6, "load", [], ["t"], "FAIL"), deployment.store
    deployment.send(events, arrived=1)
    first = derived(store)
    for arrived in (2, 7):
        deployment.send(events, events, arrived=arrived)
    assert derived(store) == first
    file = io.BytesIO()
    backup.back_up(store, file, "1", at(8))
    file.seek(0)
    with closing(Store(f"sqlite:///{tmp_path}/restored.db")) as restored:
        backup.restore(restored, backup.Reader(file, "backup"))
        log.rebuild(restored)
        assert derived(restored) == first


def test_a_late_failure_is_announced_if_it_began_within_two_days(deployment):
    deployment.send(run(1, "old", [], ["a"], "FAIL"), run(3, "recent", [], ["b"], "FAIL"), arrived=50)
    assert [alert["incident"]["cause"]["job"]["name"] for alert in deployment.sweep(50)] == ["recent"]
