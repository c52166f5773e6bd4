import pickle

import pytest

from lineage.schedules.sources import record_declarations
from tests.support.airflow import DagRun
from tests.support.events import MINUTE, at, parent, run


def declare(deployment, since=0, **job):
    deployment.configure(since, jobs=[{"namespace": "n", "name": "load"} | job])


def due(deployment, time):
    missed = deployment.missed(time).get("load")
    return missed and (missed.due_at, missed.count)


def test_a_job_that_never_sent_anything_is_due_from_its_declaration(deployment):
    declare(deployment, 7, schedule="0 6 * * *")
    assert (due(deployment, 29), due(deployment, 55)) == (None, (at(30), 2))


@pytest.mark.parametrize(
    ("weekdays", "day"), [("0", 4), ("7", 4), ("SUN", 4), ("1", 5), ("1-5", 5), ("6", 3)]
)
def test_weekdays_are_numbered_as_in_cron(deployment, weekdays, day):
    declare(deployment, "2026-10-02T12:00:00Z", schedule=f"0 6 * * {weekdays}")
    assert due(deployment, "2026-10-05T12:00:00Z") == (at(f"2026-10-0{day}T06:00:00Z"), 1)


@pytest.mark.parametrize(
    ("schedule", "due_time", "grace"), [("* * * * *", 1, 1), ("*/10 * * * *", 10, 5), ("@hourly", 60, 15)]
)
def test_the_default_grace_is_half_the_period_within_limits(deployment, schedule, due_time, grace):
    declare(deployment, schedule=schedule)
    assert due(deployment, (due_time + grace - 0.1) * MINUTE) is None
    assert due(deployment, (due_time + grace) * MINUTE) == (at(due_time * MINUTE), 1)


@pytest.mark.parametrize("minutes", [-2, 0, 14, 300])
def test_a_start_near_or_after_the_due_time_fills_it(deployment, minutes):
    declare(deployment, schedule="0 6 * * *")
    deployment.send(run(6 + minutes * MINUTE, "load", [], ["t"]))
    assert (due(deployment, 20), deployment.status("t", 20)) == (None, ("healthy",))


def test_a_start_long_before_the_due_time_does_not(deployment):
    declare(deployment, schedule="0 6 * * *")
    deployment.send(run(5, "load", [], ["t"]))
    assert (due(deployment, 7), deployment.status("t", 7)) == ((at(6), 1), ("broken", "missed load"))


def test_a_failed_run_is_not_a_missed_one(deployment):
    declare(deployment, schedule="0 6 * * *")
    deployment.send(run(6, "load", [], ["t"]), run(30, "load", [], ["t"], "FAIL"))
    assert (due(deployment, 31), deployment.status("t", 31)) == (None, ("broken", "failed load"))


def test_the_end_of_a_long_run_fills_no_due_time(deployment):
    declare(deployment, schedule="0 6 * * *")
    deployment.send(run(6, "load", [], ["t"], lasts=at(24.1) - at(0)))
    assert due(deployment, 31) == (at(30), 1)


def test_a_table_built_during_a_miss_stays_broken(deployment):
    declare(deployment, schedule="0 6 * * *")
    deployment.send(run(6, "load", [], ["t"]), run(31, "build", ["t"], ["u"]), run(32, "load", [], ["t"]))
    assert deployment.status("u", 33) == ("broken", "missed load (fixed)")


def test_a_table_built_within_the_grace_is_healthy(deployment):
    declare(deployment, schedule="0 6 * * *", grace="2h")
    deployment.send(run(6, "load", [], ["t"]), run(31, "build", ["t"], ["u"]))
    assert deployment.status("u", 33) == ("at_risk", "missed load")


def test_a_declared_parents_miss_breaks_what_its_children_write(deployment):
    declare(deployment, schedule="0 6 * * *")
    outer = run(6, "load", lasts=at(1) - at(0))
    deployment.send(outer, run(6.1, "step", [], ["t"], run_facets=parent(outer[0])))
    assert deployment.status("t", 31) == ("broken", "missed step")


def test_max_gap_counts_from_the_last_start(deployment):
    declare(deployment, max_gap="3h", grace="1m")
    deployment.send(run(1, "load", [], ["t"]), run(2.5, "load", [], ["t"]))
    assert (due(deployment, 5.5), due(deployment, 5.6)) == (None, (at(5.5), 1))
    assert (deployment.status("t", 5.5), deployment.status("t", 5.6)) == (
        ("healthy",),
        ("broken", "missed load"),
    )


def test_a_changed_schedule_is_not_applied_to_the_past(deployment):
    declare(deployment, schedule="0 6 * * *")
    deployment.send(run(6, "load", [], ["t"]))
    declare(deployment, 20.5, schedule="0 * * * *")
    assert (due(deployment, 21), deployment.status("t", 21)) == (None, ("healthy",))
    assert due(deployment, 21.5) == (at(21), 1)


def test_a_dag_triggered_from_outside_fills_its_declared_due_times(deployment):
    declare(deployment, schedule="0 6 * * *")
    deployment.send(DagRun("load", 6, kind="manual").events)
    assert (due(deployment, 7), due(deployment, 31)) == (None, (at(30), 1))


@pytest.mark.parametrize("started", ["05:30:02", "06:30:02"])
def test_a_repeated_hour_needs_one_run(deployment, started):
    declare(deployment, schedule="30 1 * * *", timezone="America/New_York")
    deployment.send(run("2026-10-31T05:30:02Z", "load"), run(f"2026-11-01T{started}Z", "load"))
    assert due(deployment, "2026-11-01T06:29:00Z") is None
    assert due(deployment, "2026-11-02T12:00:00Z") == (at("2026-11-02T06:30:00Z"), 1)


@pytest.mark.parametrize("started", ["01:00:02", "01:30:02"])
def test_a_skipped_time_is_run_at_either_reading(deployment, started):
    declare(deployment, "2026-03-01T00:00:00Z", schedule="30 2 * * *", timezone="Europe/Berlin")
    deployment.send(run("2026-03-28T01:30:02Z", "load"), run(f"2026-03-29T{started}Z", "load"))
    assert due(deployment, "2026-03-29T01:29:00Z") is None
    assert due(deployment, "2026-03-30T12:00:00Z") == (at("2026-03-30T00:30:00Z"), 1)


def test_a_due_time_that_is_still_awaited_at_a_clock_change_is_not_counted(deployment):
    declare(deployment, schedule="30 1 * * *", timezone="America/New_York")
    deployment.send(run("2026-10-30T05:30:02Z", "load"))
    assert due(deployment, "2026-11-01T06:00:00Z") == (at("2026-10-31T05:30:00Z"), 1)


def test_settings_copied_to_another_process_forgive_no_missed_run(deployment):
    deployment.configure(jobs=[{"namespace": "n", "name": "load", "schedule": "0 * * * *"}])
    deployment.send(run(1, "load"))
    record_declarations(deployment.store, pickle.loads(pickle.dumps(deployment.settings)), at(5.1))
    assert deployment.missed(5.2)["load"].due_at == at(2)
