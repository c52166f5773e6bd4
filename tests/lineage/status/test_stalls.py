from datetime import timedelta

import pytest

from tests.support.airflow import DagRun
from tests.support.events import run


def usual(time):
    return DagRun("d", time).task("load", time, [], ["raw"]).end(time + 0.1, load="success")


@pytest.fixture(autouse=True)
def history(deployment):
    deployment.send(usual(1), usual(2), usual(3))


@pytest.mark.parametrize(
    ("read_at", "verdict"), [(4.5, ("healthy",)), (6, ("broken", "lost d.load (fixed)")), (8, ("healthy",))]
)
def test_a_run_that_hung_breaks_only_what_was_built_once_it_counted_as_lost(deployment, read_at, verdict):
    hung = DagRun("d", 4).task("load", 4, [], ["raw"], lasts=timedelta(hours=3)).end(7.1, load="success")
    deployment.send(hung, run(read_at, "build", ["raw"], ["mart"]))
    assert deployment.status("mart", 9) == verdict
    assert deployment.status("raw", 9) == ("healthy",)


def test_a_dag_run_that_stalled_before_its_task_is_the_cause(deployment):
    resumed = DagRun("d", 4).task("load", 7, [], ["raw"], lasts=timedelta(minutes=2)).end(7.1, load="success")
    deployment.send(resumed, run(7.01, "build", ["raw"], ["mart"]))
    assert deployment.status("mart", 9) == ("broken", "lost d (fixed)")


def test_the_incident_of_a_hung_run_waits_for_the_rebuild(deployment):
    hung = DagRun("d", 4).task("load", 4, [], ["raw"], lasts=timedelta(hours=3)).end(7.1, load="success")
    early, late = (run(time, "build", ["raw"], ["mart"]) for time in (6, 9))
    told = []
    for time, events in ((4.1, hung[:2]), (5.2, []), (6.1, early), (7.2, hung[2:]), (9.1, late)):
        deployment.send(events)
        told += [message["event"] for message in deployment.sweep(time)]
    assert told == ["opened", "updated", "resolved"]


def test_a_stall_after_the_task_was_blocked_is_no_second_cause(deployment):
    stalled = DagRun("d", 4, {"fetch": ["load"], "load": []}).task("fetch", 4, end="FAIL")
    deployment.send(
        stalled.end(8, fetch="failed", load="upstream_failed"), run(7, "build", ["raw"], ["mart"])
    )
    assert deployment.status("mart", 9) == ("broken", "failed d.fetch")
