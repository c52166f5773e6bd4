import pytest

from tests.support.airflow import DAILY, DagRun
from tests.support.dbt import Invocation
from tests.support.events import MINUTE, at, run


def ran(time, timetable=DAILY, **options):
    dag = DagRun("d", time, timetable=timetable, **options).task("load", time, [], ["t"])
    return dag.end(at(time) + (at(MINUTE) - at(0)), load="success")


def cron(expression, timezone="UTC"):
    return {"expression": expression, "timezone": timezone, "interval": 0.0}


def due(deployment, time):
    return {name: (missed.due_at, missed.count) for name, missed in deployment.missed(time).items()}


ASSETS = {"asset_condition": {"__type": "asset", "uri": "s3://a"}}
NEXT_AFTER_MIDNIGHT = {
    "cron trigger": (cron("0 */6 * * *"), 6),
    "cron interval": ({"expression": "0 */6 * * *", "timezone": "UTC"}, 6),
    "several crons": ({"expressions": ["0 0 * * *", "30 4 * * *"], "timezone": "UTC", "interval": 0}, 4.5),
    "partitioned cron": (
        {"expression": "@hourly", "timezone": "UTC", "run_offset": 0, "key_format": "%F"},
        1,
    ),
    "named zone": (cron("0 2 * * *", "Europe/Berlin"), 24),
    "fixed offset": (cron("0 9 * * *", 19800), 3.5),
    "delta": ({"delta": 5400.0}, 1.5),
    "delta trigger": ({"delta": 5400.0, "interval": 0.0}, 1.5),
    "a month": ({"delta": {"months": 1}}, 31 * 24),
    "events": ({"event_dates": [at(n).isoformat() for n in (7, 0)], "restrict_to_events": False}, 7),
    "printed events": ({"event_dates": str([at(n).isoformat() for n in (0, 7)])}, 7),
    "assets or time": (ASSETS | {"timetable": {"__type": "CronTriggerTimetable", "__var": DAILY}}, 24),
    "weekend": (cron("0 0 * * SAT-SUN"), 48),
}


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(("timetable", "due_time"), NEXT_AFTER_MIDNIGHT.values(), ids=NEXT_AFTER_MIDNIGHT)
def test_each_timetable_names_the_next_run(deployment, timetable, due_time, version):
    deployment.send(ran(0, timetable, version=version))
    assert due(deployment, due_time + 14 * MINUTE) == {}
    assert due(deployment, due_time + 15 * MINUTE) == {"d": (at(due_time), 1)}


@pytest.mark.parametrize(
    "timetable", [{}, ASSETS, {"dataset_condition": {}}, {"event_dates": [at(0).isoformat()]}]
)
def test_a_dag_with_no_next_run_misses_nothing(deployment, timetable):
    deployment.send(ran(0, timetable))
    assert due(deployment, 9999) == {}


def test_a_missed_dag_is_blamed_on_the_task_that_writes_the_table(deployment):
    deployment.send(ran(0), run(1, "early", ["t"], ["u"]), run(25, "late", ["t"], ["v"]))
    assert deployment.status("t", 26) == deployment.status("v", 26) == ("broken", "missed d.load")
    assert deployment.status("u", 26) == ("at_risk", "missed d.load")
    assert [dataset.name for dataset in deployment.missed(26)["d"].datasets] == ["t", "u", "v"]


def test_a_missed_dag_breaks_the_models_of_its_dbt_task(deployment):
    dag = DagRun("d", 0, timetable=DAILY).task("dbt", 0, lasts=at(1) - at(0))
    deployment.send(Invocation(0.1, dag.last_task[0]).model("m", ["raw"]).end(), dag.end(1.1, dbt="success"))
    assert deployment.status("m", 25) == ("broken", "missed d.dbt")


def test_tasks_report_the_schedule_of_a_dag_that_sends_nothing(deployment):
    deployment.send(ran(0)[1:-1], ran(24)[1:-1])
    assert (deployment.status("t", 47), deployment.status("t", 49)) == (
        ("healthy",),
        ("broken", "missed d.load"),
    )
    assert due(deployment, 49) == {"d": (at(48), 1)}


def test_a_retired_dag_that_sends_nothing_is_back_when_its_tasks_are(deployment):
    deployment.send(ran(0)[1:-1], ran(72)[1:-1])
    deployment.retire("d", 1)
    assert (due(deployment, 71), due(deployment, 97)) == ({}, {"d": (at(96), 1)})


def test_a_manual_run_clears_the_cause_but_fills_no_due_time(deployment):
    deployment.send(ran(0), ran(26, kind="manual"))
    assert (deployment.status("t", 27), due(deployment, 27)) == (("healthy",), {"d": (at(24), 1)})
    assert deployment.trace("t", 49).causes[0].since == at(48)


def test_a_backfill_fills_no_due_time_and_clears_nothing(deployment):
    deployment.send(ran(0), ran(26, kind="backfill", due=-48))
    assert (deployment.status("t", 27), due(deployment, 27)) == (
        ("broken", "missed d.load"),
        {"d": (at(24), 1)},
    )


def test_a_late_run_fills_its_due_time_and_clears_the_cause_when_it_has_written(deployment):
    deployment.send(ran(0), DagRun("d", 30, due=24, timetable=DAILY).task("load", 31, [], ["t"]).events)
    assert (deployment.status("t", 30.5), due(deployment, 30.5)) == (("broken", "missed d.load"), {})
    assert deployment.status("t", 32) == ("healthy",)


def test_a_run_that_started_on_time_and_is_slow_misses_nothing(deployment):
    deployment.send(ran(0), DagRun("d", 24, timetable=DAILY).task("load", 24, [], ["t"], None).events)
    assert (deployment.status("t", 27), due(deployment, 27)) == (("healthy",), {})


def test_due_times_count_from_the_last_filled_one(deployment):
    deployment.send(ran(0), ran(72))
    assert (due(deployment, 71), due(deployment, 73), due(deployment, 145)) == (
        {"d": (at(24), 2)},
        {},
        {"d": (at(96), 3)},
    )


def test_a_dag_only_ever_run_by_hand_is_due_from_then(deployment):
    deployment.send(ran(30, kind="manual"))
    assert due(deployment, 49) == {"d": (at(48), 1)}


def test_a_changed_timetable_applies_from_when_it_was_seen(deployment):
    deployment.send(ran(0), ran(10.5, cron("0 * * * *"), kind="manual"))
    assert (due(deployment, 11), due(deployment, 11.5)) == ({}, {"d": (at(11), 1)})
    assert deployment.trace("t", 11.5).causes[0].since == at(11)


def test_a_removed_timetable_expects_nothing(deployment):
    deployment.send(ran(0), ran(10, {}, kind="manual"))
    assert (deployment.status("t", 99), due(deployment, 99)) == (("healthy",), {})


def test_the_config_overrides_the_timetable(deployment):
    deployment.configure(jobs=[{"namespace": "n", "name": "d", "schedule": "0 0 * * 1"}])
    deployment.send(ran(0))
    assert (due(deployment, 95), deployment.missed(97)["d"].source) == ({}, "declared")


def test_the_config_can_lengthen_only_the_grace(deployment):
    deployment.configure(jobs=[{"namespace": "n", "name": "d", "grace": "2h"}])
    deployment.send(ran(0))
    assert (due(deployment, 25.9), due(deployment, 26)) == ({}, {"d": (at(24), 1)})


# The second time is when Airflow 2.10 and 3.3 start the run.
@pytest.mark.parametrize(
    ("expression", "before", "changed"),
    [
        ("30 2 * * *", "2026-03-07T07:30:00Z", "2026-03-08T07:30:00Z"),
        ("30 1 * * *", "2026-10-31T05:30:00Z", "2026-11-01T06:30:00Z"),
    ],
    ids=["skipped hour", "repeated hour"],
)
def test_airflows_reading_of_a_clock_change_is_awaited(deployment, expression, before, changed):
    timetable = cron(expression, "America/New_York")
    deployment.send(ran(before, timetable))
    assert due(deployment, changed) == {}
    assert list(due(deployment, at(changed) + (at(0.25) - at(0)))) == ["d"]
    deployment.send(ran(changed, timetable))
    assert due(deployment, at(changed) + (at(20) - at(0))) == {}


def test_a_half_hour_clock_change_is_awaited_until_the_full_hour(deployment):
    deployment.send(ran("2026-10-03T15:00:00Z", cron("30 * * * *", "Australia/Lord_Howe")))
    assert due(deployment, "2026-10-03T16:00:00Z") == {}


def test_each_of_several_crons_is_awaited(deployment):
    timetable = {"expressions": ["0 12 * * *", "30 17 * * *"], "timezone": "UTC", "interval": 0}
    deployment.send(ran(12, timetable), ran(17.5, timetable), ran(36, timetable))
    assert (due(deployment, 41), due(deployment, 61)) == ({}, {"d": (at(41.5), 2)})


def test_a_timetable_changed_to_a_slower_one_drops_the_old_due_times(deployment):
    deployment.send(ran(23, cron("0 * * * *")), ran(24))
    assert (due(deployment, 47), due(deployment, 49)) == ({}, {"d": (at(48), 1)})


@pytest.mark.parametrize("name", ["d.load", "t"])
def test_accepting_the_only_task_or_table_takes_the_dag_off_the_list(deployment, name):
    deployment.send(ran(0))
    deployment.accept(name, 25)
    assert (due(deployment, 26), due(deployment, 49)) == ({}, {"d": (at(48), 1)})


def test_a_dag_stays_listed_until_each_task_that_writes_is_accepted(deployment):
    deployment.send(
        DagRun("d", 0, timetable=DAILY).task("one", 0, [], ["t"]).task("two", 0, [], ["u"]).end(1)
    )
    deployment.accept("t", 25)
    deployment.accept("u", 27)
    assert (list(due(deployment, 26)), due(deployment, 28)) == (["d"], {})


def test_first_monday_with_a_day_range_is_due_on_monday_only(deployment):
    deployment.send(ran("2026-10-05T06:00:00Z", cron("0 6 1-7 * 1#1")))
    assert due(deployment, "2026-11-01T12:00:00Z") == {}
    assert due(deployment, "2026-11-08T12:00:00Z") == {"d": (at("2026-11-02T06:00:00Z"), 1)}
