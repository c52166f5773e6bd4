import random
from datetime import timedelta
from itertools import accumulate, islice

import pytest

from lineage.schedules.sources import slots_after
from lineage.timetables import Cron
from tests.support.airflow import DagRun
from tests.support.estate import Estate
from tests.support.events import MINUTE, at, parent, run

WEEK_OF_MORNINGS = [6 + 24 * day for day in range(8)]
NEXT_MORNING = 6 + 24 * 8


def ran(times, **options):
    return [each for time in times for each in run(time, "load", [], ["t"], **options)]


def slots(expression, count, zone="UTC", since=-0.01):
    return list(islice(slots_after(Cron((expression,), zone), at(since)), count))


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
def test_seven_regular_runs_teach_the_next(estate, expression, wording):
    *times, due = slots(expression, 8, since="2026-12-31T23:59Z")
    estate.send(ran(times))
    assert estate.missed(due + timedelta(minutes=1)) == {}
    miss = estate.missed(due + timedelta(minutes=16))["load"]
    assert (miss.due_at, miss.source, miss.schedule) == (due, "learned", wording)


def test_six_runs_teach_nothing(estate):
    estate.send(ran(WEEK_OF_MORNINGS[:6]))
    assert estate.missed(999) == {}


def test_a_steady_gap_needs_no_round_period(estate):
    estate.send(ran(47 * MINUTE * n for n in range(9)))
    assert estate.missed(9)["load"].schedule == "every 47m"


@pytest.mark.parametrize("seed", range(5))
def test_an_irregular_job_gets_no_schedule(estate, seed):
    rng = random.Random(seed)
    estate.send(ran(accumulate(rng.uniform(2, 46) for _ in range(30))))
    assert estate.missed(9999) == {}


def test_a_learned_miss_is_a_risk_and_an_incident_for_as_long_as_the_job_is_silent(store):
    estate = Estate(store)
    estate.send(ran(WEEK_OF_MORNINGS), run(175, "build", ["t"], ["mart"]))
    assert estate.sweep(176) == estate.sweep(NEXT_MORNING + 0.2) == []
    assert [each["event"] for each in estate.sweep(NEXT_MORNING + 0.3)] == ["opened"]
    assert estate.sweep(9000, everything=True) == []
    assert estate.verdict("t", 9000) == estate.verdict("mart", 300) == ("at_risk", "missed load")
    assert estate.missed(9000)["load"].count == 367
    estate.send(ran([9001]), run(9002, "build", ["t"], ["mart"]))
    assert [each["event"] for each in estate.sweep(9003)] == ["resolved"]


def test_jitter_lengthens_the_grace(estate):
    estate.send(ran(time + (index % 3 - 1) / 2 for index, time in enumerate(WEEK_OF_MORNINGS)))
    assert (estate.missed(NEXT_MORNING + 1), list(estate.missed(NEXT_MORNING + 8))) == ({}, ["load"])


def test_dropped_and_manual_runs_do_not_move_the_schedule(estate):
    estate.send(ran([6 + 24 * day for day in range(16) if day != 9] + [37.3, 110, 110.4, 375]))
    assert estate.missed(390.3)["load"].due_at == at(390)


@pytest.mark.parametrize("expression", ["0 6 * * 1-5", "0 * * * 1-5"])
def test_a_job_seen_only_on_weekdays_is_not_awaited_until_monday(estate, expression):
    estate.send(ran(each for each in slots(expression, 300, since=-240) if each < at("2026-10-03")))
    assert estate.missed("2026-10-04T23:59Z") == {}
    assert estate.missed("2026-10-05T07:00Z")["load"].due_at.day == 5


def test_an_hourly_job_is_excused_its_first_weekend(estate):
    estate.send(ran(range(48)))
    assert (estate.missed(95), estate.missed(97)["load"].due_at) == ({}, at(96))


def test_a_job_that_keeps_office_hours_is_not_awaited_at_night(estate):
    estate.send(ran(slots("0 9-17 * * *", 27)))
    assert (estate.missed(80), estate.missed(82)["load"].due_at) == ({}, at(81))


@pytest.mark.parametrize("since", ["2026-10-15", "2026-03-01", "2026-03-20"])
@pytest.mark.parametrize("zone", ["Europe/London", "America/Chicago", "UTC"])
def test_a_clock_change_raises_no_alarm(estate, zone, since):
    *times, due = slots("0 6 * * *", 24, zone, since)
    estate.send(ran(times))
    assert [each for each in times if estate.missed(each - timedelta(seconds=1))] == []
    assert estate.missed(due + timedelta(minutes=16))["load"].due_at == due


def test_a_job_moved_to_another_time_is_learned_afresh(estate):
    estate.send(ran([6 + 24 * day for day in range(30)] + [15 + 24 * day for day in range(30, 37)]))
    assert estate.missed(14 + 24 * 33) == {}
    assert estate.missed(16 + 24 * 37)["load"].due_at == at(15 + 24 * 37)


def test_runs_without_a_start_event_teach_too(estate):
    estate.send(ran(WEEK_OF_MORNINGS)[1::2])
    assert list(estate.missed(NEXT_MORNING + 1)) == ["load"]


def test_only_the_outermost_job_is_learned(estate):
    for time in WEEK_OF_MORNINGS:
        outer = run(time, "outer", lasts=timedelta(minutes=1))
        estate.send(outer, ran([time], run_facets=parent(outer[0])))
    assert list(estate.missed(NEXT_MORNING + 1)) == ["outer"]


def test_streams_and_asset_triggered_dags_are_not_learned(estate):
    timetable = {"asset_condition": {"__type": "asset", "uri": "s3://a"}}
    estate.send(ran(WEEK_OF_MORNINGS, job_facets={"jobType": {"processingType": "STREAMING"}}))
    for time in WEEK_OF_MORNINGS:
        estate.send(DagRun("d", time, kind="asset_triggered", timetable=timetable).end(time + 0.1))
    assert estate.missed(999) == {}


@pytest.mark.parametrize("decide", [Estate.accept, Estate.retire])
def test_a_decision_ends_a_learned_miss(estate, decide):
    estate.send(ran(WEEK_OF_MORNINGS))
    decide(estate, "load", NEXT_MORNING + 1)
    assert estate.missed(NEXT_MORNING + 2) == {}
