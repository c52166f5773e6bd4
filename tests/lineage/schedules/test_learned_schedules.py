import random
from datetime import timedelta
from itertools import accumulate, islice

import pytest

from lineage.schedules.cadences import fit, fit_crontab_line
from lineage.schedules.sources import due_times_after
from lineage.timetables import Cron
from tests.support.airflow import DAILY, DagRun
from tests.support.dbt import Invocation
from tests.support.deployment import Deployment
from tests.support.events import MINUTE, at, parent, run

WEEK_OF_MORNINGS = [6 + 24 * day for day in range(8)]
NEXT_MORNING = 6 + 24 * 8


def ran(times, **options):
    return [sent for time in times for sent in run(time, "load", [], ["t"], **options)]


def due_times(expression, count, zone="UTC", since=-0.01):
    return list(islice(due_times_after(Cron((expression,), zone), at(since)), count))


@pytest.mark.parametrize(
    ("expression", "wording"),
    [
        ("*/5 * * * *", "every 5m"),
        ("10 * * * *", "hourly"),
        ("0 */6 * * *", "every 6h"),
        ("0 0 * * *", "daily at about 00:00 UTC"),
        ("0 6 * * 1-5", "weekdays at about 06:00 UTC"),
        ("0 6 * * 1", "weekly on Mon at about 06:00 UTC"),
        ("0 6 15 * *", "monthly on day 15 at about 06:00 UTC"),
        ("0 6 L * *", "monthly on the last day at about 06:00 UTC"),
    ],
)
def test_seven_regular_runs_teach_the_next(deployment, expression, wording):
    *times, due = due_times(expression, 8, since="2026-12-31T23:59Z")
    deployment.send(ran(times))
    assert deployment.missed(due + timedelta(minutes=1)) == {}
    miss = deployment.missed(due + timedelta(minutes=16))["load"]
    assert (miss.due_at, miss.source, miss.schedule) == (due, "learned", wording)


def test_six_runs_teach_nothing(deployment):
    deployment.send(ran(WEEK_OF_MORNINGS[:6]))
    assert deployment.missed(999) == {}


@pytest.mark.parametrize(
    ("on_time", "by_hand", "expected"),
    [
        ("Mon Tue", "", None),
        ("Mon Tue Wed", "", "weekdays"),
        ("Mon Tue Wed", "Tue Thu Fri", "weekdays"),
        ("Thu Fri Mon", "", "weekdays"),
        ("Thu Fri Sat", "", "daily"),
        ("Mon Tue Wed Thu Sat Tue", "Wed Fri Sat Sun Mon", "daily"),
        ("Mon Tue Wed Thu Mon", "", "Mon, Tue, Wed, Thu"),
        ("Mon Wed Fri Mon", "", None),
        ("Mon Tue Wed Fri Sun Tue", "", None),
        ("Mon Tue Wed", "Mon Mon Mon Tue Tue Wed Wed", None),
    ],
)
def test_three_starts_in_the_same_minute_of_the_day_are_a_crontab_line(on_time, by_hand, expected):
    rng = random.Random(0)

    def starts(days, hour):
        day = at("2026-06-01")
        for name in days.split():
            while f"{day:%a}" != name:
                day += timedelta(days=1)
            yield day.timestamp() + 3600 * hour() + rng.uniform(1, 9)

    times = (*starts(on_time, lambda: 3), *starts(by_hand, lambda: rng.uniform(8, 18)))
    cadence = fit_crontab_line(tuple(sorted(times)))
    assert (cadence and str(cadence)) == (expected and f"{expected} at about 03:00 UTC")


def test_a_new_dbt_project_that_fails_silently_is_missed_on_its_fourth_night(deployment):
    deployment.send(*(Invocation(time).model("t").end() for time in WEEK_OF_MORNINGS[:3]))
    assert deployment.sweep(78.2) == []
    assert [alert["event"] for alert in deployment.sweep(78.4)] == ["opened"]
    assert deployment.status("t", 79) == ("at_risk", "missed model.shop.t")
    assert list(deployment.missed(79)) == ["dbt-run-shop"]


def test_a_schedule_that_was_removed_is_not_learned_from_its_runs(deployment):
    for day in range(9):
        deployment.send(
            DagRun("d", 24 * day, timetable=DAILY).task("t", 24 * day, outputs=["t"]).end(24 * day + 0.2)
        )
    deployment.send(DagRun("d", 200, kind="manual", timetable={}).task("t", 200, outputs=["t"]).end(200.2))
    assert deployment.missed(300) == {}


def test_a_job_without_a_schedule_is_a_gap_once_it_is_silent_for_longer_than_ever(deployment):
    deployment.send(ran([6, 40]))
    assert deployment.trace("t", 70).gaps == []
    (gap,) = deployment.trace("t", 80.5).gaps
    assert gap.message.startswith("load has not run for 1d 16h, and may have missed a run")


def test_a_steady_gap_needs_no_round_period(deployment):
    deployment.send(ran(47 * MINUTE * n for n in range(9)))
    assert deployment.missed(9)["load"].schedule == "every 47m"


@pytest.mark.parametrize("seed", range(5))
def test_an_irregular_job_gets_no_schedule(deployment, seed):
    rng = random.Random(seed)
    deployment.send(ran(accumulate(rng.uniform(2, 46) for _ in range(30))))
    assert deployment.missed(9999) == {}


def test_a_learned_miss_is_a_risk_and_an_incident_for_as_long_as_the_job_is_silent(store):
    deployment = Deployment(store)
    deployment.send(ran(WEEK_OF_MORNINGS), run(175, "build", ["t"], ["mart"]))
    assert deployment.sweep(176) == deployment.sweep(NEXT_MORNING + 0.2) == []
    assert [alert["event"] for alert in deployment.sweep(NEXT_MORNING + 0.3)] == ["opened"]
    assert deployment.sweep(9000, everything=True) == []
    assert deployment.status("t", 9000) == deployment.status("mart", 300) == ("at_risk", "missed load")
    assert deployment.missed(9000)["load"].count == 367
    deployment.send(ran([9001]), run(9002, "build", ["t"], ["mart"]))
    assert [alert["event"] for alert in deployment.sweep(9003)] == ["resolved"]


def test_jitter_lengthens_the_grace(deployment):
    deployment.send(ran(time + (index % 3 - 1) / 2 for index, time in enumerate(WEEK_OF_MORNINGS)))
    assert (deployment.missed(NEXT_MORNING + 1), list(deployment.missed(NEXT_MORNING + 8))) == ({}, ["load"])


def test_dropped_and_manual_runs_do_not_move_the_schedule(deployment):
    deployment.send(ran([6 + 24 * day for day in range(16) if day != 9] + [37.3, 110, 110.4, 375]))
    assert deployment.missed(390.3)["load"].due_at == at(390)


@pytest.mark.parametrize("expression", ["0 6 * * 1-5", "0 * * * 1-5"])
def test_a_job_seen_only_on_weekdays_is_not_awaited_until_monday(deployment, expression):
    deployment.send(ran(time for time in due_times(expression, 300, since=-240) if time < at("2026-10-03")))
    assert deployment.missed("2026-10-04T23:59Z") == {}
    assert deployment.missed("2026-10-05T07:00Z")["load"].due_at.day == 5


def test_an_hourly_job_is_excused_its_first_weekend(deployment):
    deployment.send(ran(range(48)))
    assert (deployment.missed(95), deployment.missed(97)["load"].due_at) == ({}, at(96))


def test_a_job_that_keeps_office_hours_is_not_awaited_at_night(deployment):
    deployment.send(ran(due_times("0 9-17 * * *", 27)))
    assert (deployment.missed(80), deployment.missed(82)["load"].due_at) == ({}, at(81))


@pytest.mark.parametrize("since", ["2026-10-15", "2026-03-01", "2026-03-20"])
@pytest.mark.parametrize("zone", ["Europe/London", "America/Chicago", "UTC"])
def test_a_clock_change_raises_no_alarm(deployment, zone, since):
    *times, due = due_times("0 6 * * *", 24, zone, since)
    deployment.send(ran(times))
    assert [start for start in times if deployment.missed(start - timedelta(seconds=1))] == []
    assert deployment.missed(due + timedelta(minutes=16))["load"].due_at == due


def test_a_job_moved_to_another_time_is_learned_afresh(deployment):
    deployment.send(ran([6 + 24 * day for day in range(30)] + [15 + 24 * day for day in range(30, 37)]))
    assert deployment.missed(14 + 24 * 33) == {}
    assert deployment.missed(16 + 24 * 37)["load"].due_at == at(15 + 24 * 37)


def test_runs_without_a_start_event_teach_too(deployment):
    deployment.send(ran(WEEK_OF_MORNINGS)[1::2])
    assert list(deployment.missed(NEXT_MORNING + 1)) == ["load"]


def test_only_the_outermost_job_is_learned(deployment):
    for time in WEEK_OF_MORNINGS:
        outer = run(time, "outer", lasts=timedelta(minutes=1))
        deployment.send(outer, ran([time], run_facets=parent(outer[0])))
    assert list(deployment.missed(NEXT_MORNING + 1)) == ["outer"]


def test_streams_and_asset_triggered_dags_are_not_learned(deployment):
    timetable = {"asset_condition": {"__type": "asset", "uri": "s3://a"}}
    deployment.send(ran(WEEK_OF_MORNINGS, job_facets={"jobType": {"processingType": "STREAMING"}}))
    for time in WEEK_OF_MORNINGS:
        deployment.send(DagRun("d", time, kind="asset_triggered", timetable=timetable).end(time + 0.1))
    assert deployment.missed(999) == {}


@pytest.mark.parametrize("decide", [Deployment.accept, Deployment.retire])
def test_a_decision_ends_a_learned_miss(deployment, decide):
    deployment.send(ran(WEEK_OF_MORNINGS))
    decide(deployment, "load", NEXT_MORNING + 1)
    assert deployment.missed(NEXT_MORNING + 2) == {}


def test_runs_by_hand_do_not_unlearn_a_crontab_line_that_fails_silently():
    nightly = [86_400 * day + 3 * 3600 for day in range(20_600, 20_610)]
    by_hand = [nightly[-1] + 86_400 * day + 3600 * hours for day in (1, 2, 3, 4) for hours in (5 + day, 11.5)]
    assert str(fit((*nightly, *by_hand))) == "daily at about 03:00 UTC"
    moved = [nightly[-1] + 86_400 * day + 3600 * 6 for day in (1, 2, 3)]
    assert fit((*nightly, *moved)) is None


@pytest.mark.parametrize(("minute", "is_named"), [(25, True), (23, False)])
def test_a_broken_input_explains_no_miss_of_a_job_that_starts_on_a_round_minute(deployment, minute, is_named):
    for morning in WEEK_OF_MORNINGS:
        deployment.send(run(morning + minute * MINUTE, "build", ["raw"], ["t"]))
    deployment.send(run(NEXT_MORNING - 1, "load", [], ["raw"], "FAIL"))
    assert ("missed build" in deployment.status("t", NEXT_MORNING + 2)) is is_named


def test_a_run_by_hand_gives_no_schedule_to_a_job_that_a_task_starts(deployment):
    for day in range(10):
        dag = DagRun("d", 24 * day, {"build": []}, timetable=DAILY).task("build", 24 * day)
        inner = run(24 * day, "script", [], ["t"], run_facets=parent(dag.last_task[0]))
        deployment.send(dag.end(24 * day + 0.2, build="success"), inner)
    deployment.send(run(24 * 9 + 10, "script", [], ["t"]))
    deployment.send(DagRun("d", 240, {"build": []}, timetable=DAILY).task("build", 240).events[:2])
    assert deployment.status("t", 240.3) == ("healthy",)
