import pytest

from tests.support.airflow import DagRun
from tests.support.estate import Estate
from tests.support.events import at
from tests.support.recordings import recording


def condition(mode, *uris, word="asset"):
    objects = [{"__type": word, "uri": uri} for uri in uris]
    return {f"{word}_condition": {"__type": f"{word}_{mode}", "objects": objects}}


ON_A = condition("all", "a")


def updated(time, uri="a", end="COMPLETE", state="success"):
    dag = DagRun(f"make_{uri}", time, kind="manual").task("write", time, end=end)
    for event in dag.last_task:
        event["run"]["facets"]["airflow"]["task"]["outlets"] = str([{"uri": uri, "extra": None}])
    return dag.end(time + 0.001, write=state)


def followed(time, timetable=ON_A, lasts=0.01):
    dag = DagRun("d", time, kind="asset_triggered", timetable=timetable).task("load", time, [], ["t"])
    return dag.end(time + lasts, load="success")


def test_a_dag_that_does_not_follow_its_asset_is_missed_until_it_runs(store):
    estate = Estate(store)
    estate.send(updated(1), followed(1.01))
    assert estate.sweep(2) == []
    estate.send(updated(5))
    assert (estate.sweep(5.1), estate.missed(5.2)) == ([], {})
    assert [each["event"] for each in estate.sweep(5.3)] == ["opened"]
    assert (estate.missed(5.3)["d"].source, estate.missed(5.3)["d"].schedule) == ("asset", "after a")
    assert estate.verdict("t", 5.3) == ("broken", "missed d.load")
    estate.send(followed(6))
    assert ([each["event"] for each in estate.sweep(6.1)], estate.missed(99)) == (["resolved"], {})


@pytest.mark.parametrize("word", ["asset", "dataset"])
@pytest.mark.parametrize(("mode", "hour"), [("any", 2), ("all", 4)])
def test_the_condition_says_which_update_is_awaited(estate, word, mode, hour):
    estate.send(followed(1, condition(mode, "a", "b", word=word)), updated(2), updated(4, "b"))
    assert (estate.missed(hour + 0.2), estate.missed(9)["d"].due_at.hour) == ({}, hour)


@pytest.mark.parametrize(("end", "state"), [("FAIL", "failed"), ("COMPLETE", "skipped")])
def test_a_task_that_failed_or_skipped_updates_nothing(estate, end, state):
    estate.send(followed(1), updated(2, end=end, state=state))
    assert estate.missed(9) == {}


def test_the_grace_starts_when_the_run_under_way_has_ended(estate):
    estate.send(followed(1, lasts=3), updated(2))
    assert (estate.missed(3.9), estate.missed(4.2), list(estate.missed(4.3))) == ({}, {}, ["d"])


def test_an_update_from_before_the_dag_was_known_calls_for_no_run(estate):
    estate.send(updated(1), DagRun("d", 2, kind="manual", timetable=ON_A).end(2.1))
    assert estate.missed(9) == {}


@pytest.mark.parametrize(
    ("name", "dag"),
    [
        ("airflow3/schedules_mapping_groups_checks", "zoo_on_asset"),
        ("airflow2/af2_schedules", "zoo_dataset_or_time"),
    ],
)
def test_a_recorded_dag_is_missed_when_its_recorded_asset_is_updated_again(estate, name, dag):
    events, later = recording(name), at("2026-12-25T15:00Z")
    estate.send(events)
    assert dag not in estate.missed(later)
    update = [each for each in events if "[{'uri'" in str(each)][-1]
    estate.send(update | {"eventTime": "2026-12-25T14:00Z", "run": update["run"] | {"runId": "again"}})
    assert estate.missed(later)[dag].source == "asset"
