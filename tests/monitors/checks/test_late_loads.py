"""A deadline without `max_age`, over several days. Times are hours since the first midnight."""

import pytest

from monitors.checks.history import ResultFilter, stored_results
from tests.support.events import at

DAILY = {"type": "freshness", "deadline": "0 7 * * *"}


def latest(deployment):
    with deployment.store.read() as connection:
        return stored_results(connection, ResultFilter()).results[0]


def missed_days(deployment, lite, loads, days, poll_hour=7):
    """Polls at each load, and once a day. A load's rows are dated when it ran."""
    missed, polls = [], [24 * day + poll_hour for day in days]
    for hour in sorted({*loads, *polls}):
        lite.insert([f"{at(hour):%Y-%m-%d %H:%M:%S}"] * (hour in loads))
        deployment.poll(hour)
        missed += [hour // 24] * (hour in polls and latest(deployment).status == "fail")
    return missed


@pytest.fixture
def daily(deployment, lite):
    lite.table("ts TIMESTAMP")
    deployment.configure(**lite.config(DAILY))


@pytest.mark.parametrize(
    ("loads", "missed"),
    [
        pytest.param([6, 33], [1, 2, 3], id="a late load, then none"),
        pytest.param([6, 33, 33.5], [1, 2, 3], id="a late load in two steps"),
        pytest.param([6, 31.5, 55.5, 79.5], [1, 2, 3], id="late every day"),
        pytest.param([6, 33, 54, 78], [1], id="a late load, then on time"),
        pytest.param([6, 33, 38, 78], [1], id="a late load, then an early one"),
        pytest.param([6, 54, 78], [1], id="a day left out"),
        pytest.param([6, 47, 78], [1], id="a day left out, then the evening before"),
        pytest.param([6, 9, 33, 57], [], id="loads move to the day before"),
        pytest.param([-16, 32, 56], [1], id="always a day early, and one left out"),
        pytest.param([8, 32, 56], [0], id="a new table that is loaded a day early"),
    ],
)
def test_a_load_meets_one_deadline(deployment, lite, daily, loads, missed):
    assert missed_days(deployment, lite, loads, range(4)) == missed


def test_a_late_load_ends_the_failure_and_is_named_in_the_next(deployment, lite, daily):
    missed_days(deployment, lite, [6, 33], range(2))
    assert latest(deployment).status == "pass"
    deployment.poll(55)
    assert "Earlier rows are the late load for the deadline before" in latest(deployment).message


def test_a_load_is_late_though_no_poll_saw_it_missing(deployment, lite, daily):
    missed_days(deployment, lite, [6], [0])
    assert missed_days(deployment, lite, [31.2], [1, 2], poll_hour=7.5) == [2]


def test_accepting_the_failure_takes_the_new_time_as_usual(deployment, lite, daily):
    assert missed_days(deployment, lite, [6, 32], range(3)) == [1, 2]
    deployment.accept("t", 55.5, check="freshness")
    assert missed_days(deployment, lite, [56, 80], [3, 4]) == []
