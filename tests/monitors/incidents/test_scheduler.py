import pytest

from tests.support.airflow import DagRun
from tests.support.deployment import ALERTS, Deployment

CRONS = {"a": "0 * * * *", "b": "0 * * * *", "c": "0 3 * * *", "d": "0 6 * * *"}


@pytest.fixture
def deployment(store):
    deployment = Deployment(store)
    deployment.send(ran("c", -21), ran("d", -18), ran("a", 0), ran("b", 0))
    assert deployment.sweep(0.1) == []
    return deployment


def ran(name, time, due=None):
    dag = DagRun(name, time, due=due, timetable={"expression": CRONS[name], "interval": 0})
    return dag.task("load", time, [], [f"table_{name}"]).end(time + 0.01, load="success")


def told(deployment, *times):
    return [
        (message["event"], message["incident"]["id"]) for time in times for message in deployment.sweep(time)
    ]


def test_a_silent_scheduler_is_one_incident_that_later_misses_join(deployment):
    (opened,) = deployment.sweep(1.3)
    assert opened["incident"]["title"].startswith("The scheduler of n stopped starting runs (2 jobs missed")
    assert told(deployment, 3.3, 6.3) == deployment.sweep(7, everything=True) == []
    assert list(deployment.missed(7)) == ["a", "b", "c", "d"]


def test_the_first_miss_becomes_the_schedulers_incident(deployment):
    deployment.retire("a", 0.5), deployment.retire("b", 0.5)
    assert told(deployment, 3.3, 6.3, 7) == [("opened", 1), ("updated", 1)]


def test_the_group_wait_delays_its_one_message(deployment):
    deployment.configure(alerts=ALERTS | {"group_wait": "10m"})
    assert (told(deployment, 1.3, 1.4), told(deployment, 1.5, 3.3, 3.5)) == ([], [("opened", 1)])


def test_paused_dags_among_running_ones_stay_apart(deployment):
    deployment.retire("b", 0.5)
    deployment.send(*(ran("a", hour) for hour in range(1, 7)))
    assert told(deployment, 3.3, 6.3) == [("opened", 1), ("opened", 2)]


def test_a_dag_paused_before_the_silence_keeps_its_incident(deployment):
    deployment.send(ran("a", 1))
    assert told(deployment, 1.3, 2.3, 3.3, 6.3) == [("opened", 1), ("opened", 2), ("updated", 2)]


def test_it_resolves_when_the_scheduler_has_caught_up(deployment):
    told(deployment, 1.3, 3.3)
    deployment.send(ran("a", 4.5, due=4))
    assert told(deployment, 4.52) == [("updated", 1)]
    deployment.send(ran("b", 4.6, due=4), ran("c", 4.6, due=3))
    assert told(deployment, 4.7) == [("resolved", 1)]


def test_a_dag_that_the_returned_scheduler_passes_over_gets_its_own_incident(deployment):
    told(deployment, 1.3)
    deployment.send(ran("a", 1.5, due=1), ran("a", 2))
    assert told(deployment, 1.6, 2.1, 2.3) == [("updated", 1), ("resolved", 1), ("opened", 2)]


def test_a_second_silence_before_the_catch_up_is_the_same_incident(deployment):
    told(deployment, 1.3)
    deployment.send(ran("a", 1.5, due=1))
    assert told(deployment, 1.6, 2.3, 3.3) == [("updated", 1), ("updated", 1)]


def test_a_dag_run_that_stalled_in_the_silence_belongs_to_it(deployment):
    deployment.send(ran("a", 1), ran("b", 1), ran("a", 2), ran("b", 2), ran("a", 3), ran("b", 3))
    deployment.send(ran("c", 3)[0])
    assert told(deployment, 3.1, 4.3, 12) == [("opened", 1)]
    assert deployment.status("table_c", 12) == ("broken", "lost c")
