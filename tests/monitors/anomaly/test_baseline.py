from datetime import date, timedelta

import pytest

from benchmarks.volume import START, score
from monitors.anomaly.baseline import Point, assess


def statuses(values):
    return [score.status for score in assess(Point(START + timedelta(i), v) for i, v in enumerate(values))]


def odd_days(value_on, days):
    walls = [START + timedelta(number) for number in range(days)]
    found = assess(Point(wall, value_on(wall.date())) for wall in walls)
    return {str(score.point.wall.date()): score.status for score in found if score.is_odd}


def test_an_early_outage_does_not_hide_the_next():
    assert statuses([1000] * 9 + [0, 1000, 1000, 0] + [1000] * 20)[9:] == [
        *("fail", "pass", "pass", "fail"),
        *["pass"] * 20,
    ]


def test_a_young_table_with_quiet_weekends_raises_no_alarm():
    assert set(statuses(([1000] * 5 + [0, 0]) * 5)) == {"learning", "pass"}


@pytest.mark.parametrize(("usual", "last"), [(3, 0), (5, 1), (10, 3), (20, 8), (10, 20), (0.5, 0.1)])
def test_a_small_steady_table_is_evaluated_too(usual, last):
    assert statuses([usual] * 30 + [last])[-1] == "fail"


def test_twice_a_quiet_day_fails():
    assert statuses([1000] * 30 + [2 * 860])[-1] == "fail"


def test_one_odd_day_warns_and_two_fail():
    assert statuses([1000] * 30 + [1250, 1250, 1000])[-3:] == ["warn", "fail", "pass"]


@pytest.mark.parametrize("level", [500, 2000])
def test_a_lasting_shift_is_learned_in_four_days(level):
    assert statuses([1000] * 60 + [level] * 90)[60:] == ["fail"] * 4 + ["pass"] * 86


def test_the_end_of_a_long_fault_does_not_fail():
    assert "fail" not in statuses([1000] * 60 + [500] * 6 + [1000] * 30)[66:]


def test_a_dead_table_never_becomes_normal_and_recovers_at_once():
    assert statuses([1000] * 30 + [0] * 100 + [1000] * 9)[30:] == ["fail"] * 100 + ["pass"] * 9


def test_a_trickle_is_not_normal_within_a_week():
    found = statuses([1000] * 30 + [50] * 60)
    assert set(found[30:40]) == {"fail"}
    assert set(found[45:]) == {"pass"}


def test_loads_that_stop_on_sundays_become_normal():
    assert set(statuses([1000] * 56 + ([1000] * 6 + [0]) * 10)[-28:]) == {"pass"}


def test_a_table_that_is_often_empty_warns_of_one_gap_and_fails_on_two():
    assert statuses([1000] * 30 + ([1000] * 5 + [0]) * 8 + [0])[-2:] == ["warn", "fail"]


def test_a_month_end_peak_is_known_once_seen_and_then_expected():
    def rows(day):
        return 3000 if (day + timedelta(1)).day == 1 and day != date(2025, 6, 30) else 1000

    assert odd_days(rows, 200) == {"2025-01-31": "fail", "2025-06-30": "fail"}


def test_yearly_dates_are_known_once_seen():
    special = {
        date(2025, 11, 28): 4000,
        date(2026, 11, 27): 4200,
        date(2025, 12, 25): 300,
        date(2026, 12, 25): 310,
    }
    assert list(odd_days(lambda day: special.get(day, 1000), 725)) == ["2025-11-28", "2025-12-25"]


def test_last_years_outage_does_not_pass_this_years():
    found = odd_days(lambda day: 0 if (day.month, day.day) == (3, 12) else 1000, 500)
    assert found == {"2025-03-12": "fail", "2026-03-12": "warn"}


@pytest.mark.parametrize("name", ["steady, 3% noise", "growing 1% a day", "tripled on each 1st"])
def test_injected_faults_are_found(name):
    assert score(name, hourly=False, seeds=[0])[0] > 0.9


@pytest.mark.parametrize("hourly", [False, True])
@pytest.mark.parametrize("name", ["very noisy, 30%", "about 30 rows", "about 3 rows"])
def test_noise_raises_few_alarms(name, hourly):
    assert score(name, hourly=hourly, seeds=[0], days=60 if hourly else 700)[1] < 0.01


def test_hourly_traffic_with_bursts_is_learned_as_such_but_an_empty_hour_still_fails():
    def value(hour):
        is_raining = hour // 24 % 9 == 0 and 10 <= hour % 24 < 16
        return 0 if hour == 24 * 69 else (400 if is_raining else 1000) + 10 * (hour % 7)

    scores = list(assess((Point(START + timedelta(hours=n), value(n)) for n in range(24 * 70)), hourly=True))
    odd = [hour for hour, score in enumerate(scores) if score.is_odd and hour >= 24 * 50]
    assert {hour % 24 for hour in odd} == {0, 10}, "only the first hour of a burst is odd"
    assert scores[24 * 69].status == "fail"
