from datetime import timedelta

import pytest

from monitors.checks.history import ResultFilter, stored_results
from tests.support.events import at

NOW = 36


def day(number, hours=range(8, 14), values=("a", "a", "a", "b")):
    return [(f"{at(hour) + timedelta(days=number):%F %T}", each) for hour in hours for each in values * 40]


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
    verdict = warehouse.judge({"type": check} | ({} if check == "hour_of_day" else {"column": "x"}), NOW)
    assert verdict.status == status
    assert message in verdict.message


def test_fewer_nulls_only_warn_and_a_small_shift_can_be_allowed(warehouse):
    usual = [row for number in (-3, -2, -1) for row in day(number, values=("a", None))]
    warehouse.table("ts TIMESTAMP, x TEXT", usual + day(0))
    check = {"type": "null_rate", "column": "x"}
    assert [each.status for each in warehouse.judge_all([check, check | {"min_shift": 0.6}], NOW)] == [
        "warn",
        "pass",
    ]


def test_synonyms_and_letter_case_are_not_drift(warehouse):
    warehouse.table('"ID" INTEGER, "TS" TIMESTAMP WITHOUT TIME ZONE, note CHARACTER VARYING(9), extra INT')
    listed = [
        {"id": "int4", "ts": "timestamp", "NOTE": "varchar"},
        {"id": None},
        {"id": "text"},
        {"id": "int", "gone": None},
        ["id", "gone"],
    ]
    found = warehouse.judge_all([{"type": "schema", "columns": each} for each in listed], NOW)
    assert [each.status for each in found] == ["pass", "pass", "fail", "fail", "fail"]


def test_a_new_column_warns_once_and_a_lost_one_fails_until_accepted(estate, warehouse):
    warehouse.table("a INT, b INT")
    estate.configure(**warehouse.config({"type": "schema"}))
    estate.poll(0)
    warehouse.execute("ALTER TABLE t ADD c INT")
    estate.poll(1)
    estate.poll(2)
    warehouse.execute("ALTER TABLE t DROP COLUMN b")
    estate.poll(3)
    estate.poll(4)
    estate.accept("t", 4.5, check="schema")
    estate.poll(5)
    with estate.store.read() as connection:
        results = stored_results(connection, ResultFilter()).results[::-1]
    assert [each.status for each in results] == ["learning", "warn", "pass", "fail", "fail", "pass"]
    assert results[3].message == "The column b was removed."
