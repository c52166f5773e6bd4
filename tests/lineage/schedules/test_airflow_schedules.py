import pytest

from tests.support.airflow import DAILY, DagRun
from tests.support.dbt import Invocation
from tests.support.events import MINUTE, at, run


def ran(time, timetable=DAILY, **options):
    dag = DagRun("d", time, timetable=timetable, **options).task("load", time, [], ["t"])
    return dag.end(at(time) + (at(MINUTE) - at(0)), load="success")


def cron(expression, timezone="UTC"):
    return {"expression": expression, "timezone": timezone, "interval": 0.0}


def due(estate, time):
    return {name: (each.due_at, each.count) for name, each in estate.missed(time).items()}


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
@pytest.mark.parametrize(("timetable", "slot"), NEXT_AFTER_MIDNIGHT.values(), ids=NEXT_AFTER_MIDNIGHT)
def test_each_timetable_names_the_next_run(estate, timetable, slot, version):
    estate.send(ran(0, timetable, version=version))
    assert due(estate, slot + 14 * MINUTE) == {}
    assert due(estate, slot + 15 * MINUTE) == {"d": (at(slot), 1)}


@pytest.mark.parametrize(
    "timetable", [{}, ASSETS, {"dataset_condition": {}}, {"event_dates": [at(0).isoformat()]}]
)
def test_a_dag_with_no_next_run_misses_nothing(estate, timetable):
    estate.send(ran(0, timetable))
    assert due(estate, 9999) == {}


def test_a_missed_dag_is_blamed_on_the_task_that_writes_the_table(estate):
    estate.send(ran(0), run(1, "early", ["t"], ["u"]), run(25, "late", ["t"], ["v"]))
    assert estate.verdict("t", 26) == estate.verdict("v", 26) == ("broken", "missed d.load")
    assert estate.verdict("u", 26) == ("at_risk", "missed d.load")
    assert [each.name for each in estate.missed(26)["d"].datasets] == ["t", "u", "v"]


def test_a_missed_dag_breaks_the_models_of_its_dbt_task(estate):
    dag = DagRun("d", 0, timetable=DAILY).task("dbt", 0, lasts=at(1) - at(0))
    estate.send(Invocation(0.1, dag.last_task[0]).model("m", ["raw"]).end(), dag.end(1.1, dbt="success"))
    assert estate.verdict("m", 25) == ("broken", "missed d.dbt")


def test_tasks_report_the_schedule_of_a_dag_that_sends_nothing(estate):
    estate.send(ran(0)[1:-1], ran(24)[1:-1])
    assert (estate.verdict("t", 47), estate.verdict("t", 49)) == (("healthy",), ("broken", "missed d.load"))
    assert due(estate, 49) == {"d": (at(48), 1)}


def test_a_retired_dag_that_sends_nothing_is_back_when_its_tasks_are(estate):
    estate.send(ran(0)[1:-1], ran(72)[1:-1])
    estate.retire("d", 1)
    assert (due(estate, 71), due(estate, 97)) == ({}, {"d": (at(96), 1)})


def test_a_manual_run_clears_the_cause_but_fills_no_slot(estate):
    estate.send(ran(0), ran(26, kind="manual"))
    assert (estate.verdict("t", 27), due(estate, 27)) == (("healthy",), {"d": (at(24), 1)})
    assert estate.trace("t", 49).causes[0].since == at(48)


def test_a_backfill_fills_no_slot_and_clears_nothing(estate):
    estate.send(ran(0), ran(26, kind="backfill", due=-48))
    assert (estate.verdict("t", 27), due(estate, 27)) == (("broken", "missed d.load"), {"d": (at(24), 1)})


def test_a_late_run_fills_its_slot_and_clears_the_cause_when_it_has_written(estate):
    estate.send(ran(0), DagRun("d", 30, due=24, timetable=DAILY).task("load", 31, [], ["t"]).events)
    assert (estate.verdict("t", 30.5), due(estate, 30.5)) == (("broken", "missed d.load"), {})
    assert estate.verdict("t", 32) == ("healthy",)


def test_a_run_that_started_on_time_and_is_slow_misses_nothing(estate):
    estate.send(ran(0), DagRun("d", 24, timetable=DAILY).events)
    assert (estate.verdict("t", 27), due(estate, 27)) == (("healthy",), {})


def test_slots_count_from_the_last_filled_one(estate):
    estate.send(ran(0), ran(72))
    assert (due(estate, 71), due(estate, 73), due(estate, 145)) == (
        {"d": (at(24), 2)},
        {},
        {"d": (at(96), 3)},
    )


def test_a_dag_only_ever_run_by_hand_is_due_from_then(estate):
    estate.send(ran(30, kind="manual"))
    assert due(estate, 49) == {"d": (at(48), 1)}


def test_a_changed_timetable_applies_from_when_it_was_seen(estate):
    estate.send(ran(0), ran(10.5, cron("0 * * * *"), kind="manual"))
    assert (due(estate, 11), due(estate, 11.5)) == ({}, {"d": (at(11), 1)})
    assert estate.trace("t", 11.5).causes[0].since == at(11)


def test_a_removed_timetable_expects_nothing(estate):
    estate.send(ran(0), ran(10, {}, kind="manual"))
    assert (estate.verdict("t", 99), due(estate, 99)) == (("healthy",), {})


def test_the_config_overrides_the_timetable(estate):
    estate.configure(jobs=[{"namespace": "n", "name": "d", "schedule": "0 0 * * 1"}])
    estate.send(ran(0))
    assert (due(estate, 95), estate.missed(97)["d"].source) == ({}, "declared")


def test_the_config_can_lengthen_only_the_grace(estate):
    estate.configure(jobs=[{"namespace": "n", "name": "d", "grace": "2h"}])
    estate.send(ran(0))
    assert (due(estate, 25.9), due(estate, 26)) == ({}, {"d": (at(24), 1)})


# The second instant is when Airflow 2.10 and 3.3 start the run.
@pytest.mark.parametrize(
    ("expression", "before", "changed"),
    [
        ("30 2 * * *", "2026-03-07T07:30:00Z", "2026-03-08T07:30:00Z"),
        ("30 1 * * *", "2026-10-31T05:30:00Z", "2026-11-01T06:30:00Z"),
    ],
    ids=["skipped hour", "repeated hour"],
)
def test_airflows_reading_of_a_clock_change_is_awaited(estate, expression, before, changed):
    timetable = cron(expression, "America/New_York")
    estate.send(ran(before, timetable))
    assert due(estate, changed) == {}
    assert list(due(estate, at(changed) + (at(0.25) - at(0)))) == ["d"]
    estate.send(ran(changed, timetable))
    assert due(estate, at(changed) + (at(20) - at(0))) == {}


def test_a_half_hour_clock_change_is_awaited_until_the_full_hour(estate):
    estate.send(ran("2026-10-03T15:00:00Z", cron("30 * * * *", "Australia/Lord_Howe")))
    assert due(estate, "2026-10-03T16:00:00Z") == {}


def test_each_of_several_crons_is_awaited(estate):
    timetable = {"expressions": ["0 12 * * *", "30 17 * * *"], "timezone": "UTC", "interval": 0}
    estate.send(ran(12, timetable), ran(17.5, timetable), ran(36, timetable))
    assert (due(estate, 41), due(estate, 61)) == ({}, {"d": (at(41.5), 2)})


def test_a_timetable_changed_to_a_slower_one_drops_the_old_slots(estate):
    estate.send(ran(23, cron("0 * * * *")), ran(24))
    assert (due(estate, 47), due(estate, 49)) == ({}, {"d": (at(48), 1)})


@pytest.mark.parametrize("name", ["d.load", "t"])
def test_accepting_the_only_task_or_table_takes_the_dag_off_the_list(estate, name):
    estate.send(ran(0))
    estate.accept(name, 25)
    assert (due(estate, 26), due(estate, 49)) == ({}, {"d": (at(48), 1)})


def test_a_dag_stays_listed_until_each_task_that_writes_is_accepted(estate):
    estate.send(DagRun("d", 0, timetable=DAILY).task("one", 0, [], ["t"]).task("two", 0, [], ["u"]).end(1))
    estate.accept("t", 25)
    estate.accept("u", 27)
    assert (list(due(estate, 26)), due(estate, 28)) == (["d"], {})
