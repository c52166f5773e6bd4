from datetime import timedelta

import pytest

from tests.support.events import at

NOW = 36


def day(number, hours=range(8, 14), values=("a", "a", "a", "b")):
    return [(f"{at(hour) + timedelta(days=number):%F %T}", value) for hour in hours for value in values * 40]


@pytest.mark.parametrize(
    ("check", "last", "status", "message"),
    [
        ("null_rate", {}, "pass", "NULL in 0%"),
        ("null_rate", {"values": ("a", None)}, "fail", "NULL in 50% of rows, and usually in 0%"),
        ("null_rate", {"values": ()}, "learning", "has 0 of the 20 rows"),
        ("categories", {"hours": range(8, 10)}, "pass", "as usual"),
        ("categories", {"values": ("a", "b", "b", "b")}, "fail", "'b' went from 25% to 75%"),
        ("hour_of_day", {"values": ("c",)}, "pass", "as usual"),
        ("hour_of_day", {"hours": range(3, 9)}, "fail", "5 h earlier"),
        ("hour_of_day", {"hours": range(9, 15)}, "warn", "1 h later"),
        ("hour_of_day", {"hours": [8]}, "fail", "not as usual"),
    ],
)
def test_a_day_is_compared_with_those_before(warehouse, check, last, status, message):
    warehouse.table("ts TIMESTAMP, x TEXT", day(-3) + day(-2) + day(-1) + day(0, **last))
    result = warehouse.evaluate({"type": check} | ({} if check == "hour_of_day" else {"column": "x"}), NOW)
    assert result.status == status
    assert message in result.message


def test_fewer_nulls_only_warn_and_a_small_shift_can_be_allowed(warehouse):
    usual = [row for number in (-3, -2, -1) for row in day(number, values=("a", None))]
    warehouse.table("ts TIMESTAMP, x TEXT", usual + day(0))
    check = {"type": "null_rate", "column": "x"}
    assert [result.status for result in warehouse.evaluate_all([check, check | {"min_shift": 0.6}], NOW)] == [
        "warn",
        "pass",
    ]
