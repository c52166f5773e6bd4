import pytest

NOW = "2026-10-02T12:00:00Z"
DAY = "2026-10-01 10:00:00"
NOT_NULL = {"type": "not_null", "column": "x"}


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
    assert warehouse.judge(check, NOW).status == "warn"
    assert warehouse.judge(check | {"allow_empty": True}, NOW).status == "pass"
    warehouse.insert(good)
    assert warehouse.judge(check, NOW).status == "pass"
    warehouse.insert(bad)
    verdict = warehouse.judge(check, NOW)
    assert (verdict.status, verdict.failing_rows) == ("fail", len(bad))
    assert len(verdict.sample) >= len(bad)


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
    found = warehouse.judge_all([NOT_NULL | options for options, _ in cases], NOW)
    assert [each.status for each in found] == [status for _, status in cases]


def test_a_sample_has_ten_rows_unless_told_otherwise(warehouse):
    warehouse.table("id INT, x INT", [(0, 1)] + [(7, None)] * 12)
    sizes = ({}, {"sample": True}, {"sample": 2}, {"sample": 0}, {"sample": False})
    found = warehouse.judge_all([NOT_NULL | each for each in sizes], NOW)
    row = {"x": None}
    assert [each.sample for each in found] == [[row] * 10, [row] * 10, [row] * 2, None, None]


def test_an_enum_is_read_as_its_label(pg):
    pg.execute("CREATE TYPE state AS ENUM ('paid', 'lost')")
    pg.table("x state", ["lost"])
    assert pg.judge({"type": "accepted_values", "column": "x", "values": ["paid"]}, NOW).sample == [
        {"x": "lost"}
    ]


def test_validity_is_a_ratio_over_yesterday_and_today(warehouse):
    rows = [("2026-09-30 23:59:00", -1), ("2026-10-02 01:00:00", -1)] + [(DAY, 1)] * 9
    warehouse.table("ts TIMESTAMP, x INT", rows)
    checks = [{"type": "validity", "invalid_when": "x < 0", "max_ratio": each} for each in (0.1, 0.09)]
    assert [(each.status, each.value) for each in warehouse.judge_all(checks, NOW)] == [
        ("pass", 0.1),
        ("fail", 0.1),
    ]


def test_a_composite_key_repeats_only_as_a_whole(warehouse):
    check = {"type": "unique", "columns": ["a", "b"]}
    warehouse.table("a INT, b INT", [(1, 1), (1, 2), (2, 1), (3, None), (3, None)])
    assert warehouse.judge(check, NOW).status == "pass"
    warehouse.insert([(1, 2)])
    assert warehouse.judge(check, NOW).sample == [{"a": 1, "b": 2}] * 2
    unsampled = warehouse.judge(check | {"sample": 0}, NOW)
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
    found = warehouse.judge_all([check | each for each in options], NOW)
    assert [each.failing_rows for each in found] == [1, 0, 1, 2, 0, 1]
    assert [row["id"] for row in found[0].sample] == [9]


def test_a_zscore_is_measured_against_its_baseline(warehouse):
    # The earlier rows of shop a have a mean of 10 and a sample standard deviation of 1.
    earlier = [("2026-09-01 00:00:00", "a", each) for each in (9, 9, 10, 11, 11)]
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
    found = warehouse.judge_all([check | each for each in options], NOW)
    expected = [("fail", 1), ("pass", 0), ("fail", 2), ("pass", 0), ("learning", None)]
    assert [(each.status, each.failing_rows) for each in found] == expected
