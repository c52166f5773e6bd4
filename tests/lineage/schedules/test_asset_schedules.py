import pytest

from tests.support.airflow import DAILY, DagRun
from tests.support.deployment import Deployment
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
    deployment = Deployment(store)
    deployment.send(updated(1), followed(1.01))
    assert deployment.sweep(2) == []
    deployment.send(updated(5))
    assert (deployment.sweep(5.1), deployment.missed(5.2)) == ([], {})
    assert [alert["event"] for alert in deployment.sweep(5.3)] == ["opened"]
    assert (deployment.missed(5.3)["d"].source, deployment.missed(5.3)["d"].schedule) == ("asset", "after a")
    assert deployment.status("t", 5.3) == ("broken", "missed d.load")
    deployment.send(followed(6))
    assert ([alert["event"] for alert in deployment.sweep(6.1)], deployment.missed(99)) == (["resolved"], {})


@pytest.mark.parametrize("word", ["asset", "dataset"])
@pytest.mark.parametrize(("mode", "hour"), [("any", 2), ("all", 4)])
def test_the_condition_says_which_update_is_awaited(deployment, word, mode, hour):
    deployment.send(followed(1, condition(mode, "a", "b", word=word)), updated(2), updated(4, "b"))
    assert (deployment.missed(hour + 0.2), deployment.missed(9)["d"].due_at.hour) == ({}, hour)


@pytest.mark.parametrize(("end", "state"), [("FAIL", "failed"), ("COMPLETE", "skipped")])
def test_a_task_that_failed_or_skipped_updates_nothing(deployment, end, state):
    deployment.send(followed(1), updated(2, end=end, state=state))
    assert deployment.missed(9) == {}


def test_the_grace_starts_when_the_run_under_way_has_ended(deployment):
    deployment.send(followed(1, lasts=3), updated(2))
    assert (deployment.missed(3.9), deployment.missed(4.2), list(deployment.missed(4.3))) == ({}, {}, ["d"])


def test_an_update_from_before_the_dag_was_known_calls_for_no_run(deployment):
    deployment.send(updated(1), DagRun("d", 2, kind="manual", timetable=ON_A).end(2.1))
    assert deployment.missed(9) == {}


@pytest.mark.parametrize(
    ("name", "dag"),
    [
        ("airflow3/schedules_mapping_groups_checks", "zoo_on_asset"),
        ("airflow2/af2_schedules", "zoo_dataset_or_time"),
    ],
)
def test_a_recorded_dag_is_missed_when_its_recorded_asset_is_updated_again(deployment, name, dag):
    events, later = recording(name), at("2026-12-25T15:00Z")
    deployment.send(events)
    assert dag not in deployment.missed(later)
    update = [sent for sent in events if "[{'uri'" in str(sent)][-1]
    deployment.send(update | {"eventTime": "2026-12-25T14:00Z", "run": update["run"] | {"runId": "again"}})
    assert deployment.missed(later)[dag].source == "asset"


def summarised(summary, time, timetable):
    dag = DagRun("d", time, timetable=timetable)
    dag.facet["dag"]["timetable_summary"] = summary
    return dag.task("load", time, [], ["t"]).end(time + 0.01, load="success")


def gaps(deployment, time):
    return " ".join(gap.message for gap in deployment.trace("t", time).gaps)


AND_TIME = ON_A | {"timetable": {"__type": "CronTriggerTimetable", "__var": DAILY}}


@pytest.mark.parametrize(("key", "is_gap"), [("batch_asset_events", False), ("something_new", True)])
def test_another_key_does_not_turn_the_condition_off(deployment, key, is_gap):
    deployment.send(followed(1, ON_A | {key: True}), updated(5))
    assert (deployment.status("t", 6), key in gaps(deployment, 6)) == (("broken", "missed d.load"), is_gap)


@pytest.mark.parametrize(("update", "due"), [(5, 24), (30, 30)])
def test_asset_and_time_is_due_once_both_have_come(deployment, update, due):
    deployment.send(summarised("Asset and 0 0 * * *", 0, AND_TIME), updated(update))
    assert (deployment.status("t", due + 0.2), deployment.missed(due + 0.2)) == (("healthy",), {})
    assert deployment.status("t", due + 0.3) == ("broken", "missed d.load")
    deployment.send(summarised("Asset and 0 0 * * *", due + 1, AND_TIME))
    assert (deployment.status("t", 99), deployment.missed(99)) == (("healthy",), {})


@pytest.mark.parametrize(
    ("summary", "timetable", "reason"),
    [
        ("AfterWorkdayTimetable", {}, "custom timetable"),
        ("Asset or x", ON_A | {"timetable": {"__type": "Workdays", "__var": {}}}, "custom timetable"),
        ("Asset or x", AND_TIME | {"asset_condition": {"__type": "asset_alias", "name": "x"}}, "alias"),
        ("Partitioned Asset", ON_A | {"default_partition_mapper": {}}, "partitions"),
        ("0 0 * * *", DAILY | {"holidays": "UK"}, "holidays"),
        ("Asset", condition("any", "a", "s3://watched"), "no task is known to update s3://watched"),
    ],
)
def test_what_cannot_be_read_of_a_timetable_is_a_gap(deployment, summary, timetable, reason):
    deployment.send(updated(0), summarised(summary, 1, timetable))
    assert reason in gaps(deployment, 2)


def test_a_change_to_a_custom_timetable_ends_the_old_schedule(deployment):
    deployment.send(summarised("0 0 * * *", 0, DAILY), summarised("Workdays", 24, {}))
    assert (deployment.missed(80), "custom" in gaps(deployment, 80)) == ({}, True)
