"""Rules on the values in a row."""

import uuid

import pytest

from tests.support.warehouses import Warehouse

NOW = "2026-10-02T12:00:00Z"
DAY = "2026-10-01 10:00:00"
NOT_NULL = {"type": "not_null", "column": "x"}

CODES = {"type": "pattern", "column": "x", "pattern": "^[A-Z]{2}$"}
ROWS = ["DE"] * 40 + ["de"] * 20 + ['{",\\'] * 10 + ["NULL"] * 5 + [None] * 5 + ["FR", "F"]


@pytest.mark.parametrize(
    ("check", "kind", "good", "bad"),
    [
        ({"type": "not_null"}, "INT", [0], [None]),
        ({"type": "not_null", "sentinels": ["", "N/A", -1]}, "TEXT", ["a"], [None, "", "N/A", "-1"]),
        ({"type": "not_null", "sentinels": ["1970-01-01"]}, "DATE", ["2026-01-01"], ["1970-01-01"]),
        ({"type": "range", "min": 0, "max": 9.5}, "NUMERIC", [0, 9.5, None], [-1, 9.6]),
        ({"type": "range", "greater_than": 0, "less_than": 9}, "INT", [1, 8], [0, 9]),
        ({"type": "range", "min": "2026-01-01"}, "DATE", ["2026-01-01"], ["2025-12-31"]),
        ({"type": "accepted_values", "values": ["a", "it's", 404]}, "TEXT", ["it''s", "404", None], ["A"]),
        ({"type": "accepted_values", "values": [0, 1]}, "INT", [0, 1], [2]),
        ({"type": "pattern", "pattern": r"^\d+%?$"}, "TEXT", ["12", None], ["a1", ""]),
        ({"type": "pattern", "pattern": "@"}, "TEXT", ["a@b"], ["ab"]),
        ({"type": "unique"}, "INT", [1, 2, None, None], [1, 1, 2]),
        (
            {"type": "timestamps"},
            "TIMESTAMP",
            ["2026-10-02 13:00:00", None],
            ["2026-10-02 13:01:00", "1970-01-21 00:00:00"],
        ),
        ({"type": "timestamps", "future_slack": "2d"}, "DATE", ["2026-10-04"], ["2026-10-05"]),
        ({"type": "timestamps"}, "TIMESTAMP", [DAY], ["58000-01-01 00:00:00"]),
        ({"type": "timestamps", "epoch": "s"}, "BIGINT", [1790000000], [1790000000000, 0]),
        ({"type": "timestamps", "epoch": "ms"}, "BIGINT", [1790000000000], [1790000000]),
        ({"type": "expression", "invalid_when": "x < 0", "column": None}, "INT", [0, None], [-1]),
        ({"type": "expression", "valid_when": "x >= 0", "column": None}, "INT", [0], [-1, None]),
    ],
)
def test_a_rule_counts_and_samples_its_bad_rows(warehouse, check, kind, good, bad):
    check = {key: value for key, value in ({"column": "x"} | check).items() if value is not None}
    warehouse.table(f"x {kind}")
    assert warehouse.evaluate(check, NOW).status == "warn"
    assert warehouse.evaluate(check | {"allow_empty": True}, NOW).status == "pass"
    warehouse.insert(good)
    assert warehouse.evaluate(check, NOW).status == "pass"
    warehouse.insert(bad)
    result = warehouse.evaluate(check, NOW)
    assert (result.status, result.failing_rows) == ("fail", len(bad))
    assert len(result.sample) >= len(bad)


def test_tolerances_are_inclusive(warehouse):
    warehouse.table("x INT", [None] * 3 + [1] * 997)
    cases = [
        ({"max_rows": 3}, "pass"),
        ({"max_rows": 2}, "fail"),
        ({"max_rows": 0}, "fail"),
        ({"max_percent": 0.3}, "pass"),
        ({"max_percent": 0.29}, "fail"),
        ({"max_rows": 9, "max_percent": 0.2}, "fail"),
        ({"warn_rows": 2, "max_rows": 3}, "warn"),
        ({"warn_percent": 0}, "warn"),
        ({"warn_percent": 0.3}, "pass"),
        ({"severity": "warn"}, "warn"),
    ]
    found = warehouse.evaluate_all([NOT_NULL | options for options, _ in cases], NOW)
    assert [result.status for result in found] == [status for _, status in cases]


def test_a_sample_has_ten_rows_by_default(warehouse):
    warehouse.table("id INT, x INT", [(0, 1)] + [(7, None)] * 12)
    sizes = ({}, {"sample": True}, {"sample": 2}, {"sample": 0}, {"sample": False})
    found = warehouse.evaluate_all([NOT_NULL | size for size in sizes], NOW)
    row = {"x": None}
    assert [result.sample for result in found] == [[row] * 10, [row] * 10, [row] * 2, None, None]


def test_an_enum_is_read_as_its_label(pg):
    pg.execute("CREATE TYPE state AS ENUM ('paid', 'lost')")
    pg.table("x state", ["lost"])
    assert pg.evaluate({"type": "accepted_values", "column": "x", "values": ["paid"]}, NOW).sample == [
        {"x": "lost"}
    ]


def test_validity_is_a_ratio_over_yesterday_and_today(warehouse):
    rows = [("2026-09-30 23:59:00", -1), ("2026-10-02 01:00:00", -1)] + [(DAY, 1)] * 9
    warehouse.table("ts TIMESTAMP, x INT", rows)
    checks = [{"type": "validity", "invalid_when": "x < 0", "max_ratio": share} for share in (0.1, 0.09)]
    assert [(result.status, result.value) for result in warehouse.evaluate_all(checks, NOW)] == [
        ("pass", 0.1),
        ("fail", 0.1),
    ]


def test_a_composite_key_repeats_only_as_a_whole(warehouse):
    check = {"type": "unique", "columns": ["a", "b"]}
    warehouse.table("a INT, b INT", [(1, 1), (1, 2), (2, 1), (3, None), (3, None)])
    assert warehouse.evaluate(check, NOW).status == "pass"
    warehouse.insert([(1, 2)])
    assert warehouse.evaluate(check, NOW).sample == [{"a": 1, "b": 2}] * 2
    unsampled = warehouse.evaluate(check | {"sample": 0}, NOW)
    assert (unsampled.failing_rows, unsampled.sample) == (1, None)
    assert "duplicate delivery" in unsampled.message


def test_orphans_are_found_though_the_parent_has_a_null(warehouse):
    warehouse.table("id INT, shop INT", [(1, 1), (2, 2), (None, 1)], name="parent")
    warehouse.table(
        "ts TIMESTAMP, id INT, shop INT", [(DAY, 1, 2), (DAY, None, 1), ("2026-10-02 11:30:00", 9, 1)]
    )
    check = {"type": "references", "parent": "parent"}
    options = [
        {"column": "id"},
        {"column": "id", "slack": "1h"},
        {"column": "id", "slack": "10m"},
        {"columns": ["id", "shop"]},
        {"column": "shop", "parent_column": "id"},
        {"column": "shop", "parent": "t", "parent_column": "id"},
    ]
    found = warehouse.evaluate_all([check | option for option in options], NOW)
    assert [result.failing_rows for result in found] == [1, 0, 1, 2, 0, 1]
    assert [row["id"] for row in found[0].sample] == [9]


def test_a_zscore_is_measured_against_its_baseline(warehouse):
    # The earlier rows of shop a have a mean of 10 and a sample standard deviation of 1.
    earlier = [("2026-09-01 00:00:00", "a", value) for value in (9, 9, 10, 11, 11)]
    others = [("2026-09-01 00:00:00", "b", 1000)] * 5
    warehouse.table("ts TIMESTAMP, shop TEXT, x INT", [*earlier, *others, (DAY, "a", 13), (DAY, "a", 14)])
    check = {"type": "zscore", "column": "x", "window": "yesterday"}
    options = [
        {"where": "shop = 'a'"},
        {"where": "shop = 'a'", "sigma": 4},
        {"baseline_where": "shop = 'b'"},
        {},
        {"baseline_where": "x = 9"},
    ]
    found = warehouse.evaluate_all([check | option for option in options], NOW)
    expected = [("fail", 1), ("pass", 0), ("fail", 2), ("pass", 0), ("learning", None)]
    assert [(result.status, result.failing_rows) for result in found] == expected


@pytest.mark.parametrize("kind", ["TEXT", "VARCHAR(9)", "CHAR(9)", 'TEXT COLLATE "C"'])
def test_statistics_never_change_the_result(pg, kind):
    pg.table(f"x {kind}", ROWS)
    before = pg.evaluate(CODES, NOW)
    assert before.failing_rows == 36
    pg.execute("ANALYZE t")
    assert pg.evaluate(CODES, NOW) == before
    assert pg.evaluate_all([CODES, {"type": "row_count"}], NOW)[0] == before
    pg.execute("UPDATE t SET x = 'D' WHERE x = 'DE'")
    assert pg.evaluate(CODES, NOW).failing_rows == 76


@pytest.mark.parametrize(("rows", "expected"), [(ROWS, 4), ([f"v{n % 50}" for n in range(200)], 0)])
def test_common_values_are_used_only_if_they_fill_most_rows(pg, queries, rows, expected):
    pg.table("x TEXT", rows)
    pg.execute("ANALYZE t")
    pg.evaluate(CODES, NOW)
    common = queries[0][1].partition("SELECT value FROM (")[2].partition(") AS common")[0]
    with pg.engine.connect() as connection:
        assert len(connection.exec_driver_sql(common).all()) == expected


def test_a_column_with_its_own_collation_takes_no_shortcut(pg, queries):
    pg.table('x TEXT COLLATE "C"', ROWS)
    pg.evaluate(CODES, NOW)
    assert "pg_stats" not in queries[0][1]


def test_a_user_who_may_not_read_statistics_gets_the_same_answer(postgres):
    owner, user = Warehouse(postgres.new_database()), f"reader_{uuid.uuid4().hex}"
    owner.table("x TEXT", ROWS)
    owner.execute(
        f"CREATE ROLE {user} LOGIN", f"GRANT SELECT ON t TO {user}", "REVOKE SELECT ON pg_stats FROM PUBLIC"
    )
    assert Warehouse(owner.url.replace("postgres@", f"{user}@")).evaluate(CODES, NOW).failing_rows == 36
