"""What a gate changes about a run: parameters, a partition, a staging table, and keeping the failing rows."""

from datetime import UTC, date, datetime

import pytest

from monitors.checks.periods import Period
from tests.support.contracts import contract_text, custom, dq, judged

NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)
INTERVAL = "ts >= {{ data_interval_start }} AND ts < {{ data_interval_end }}"


def counted(shop, where, parameters=None, **settings):
    text = contract_text(
        quality=[dq("rowCount", where=where)], table="good", customProperties=custom(**settings)
    )
    return judged(shop, text, NOW, parameters)["good.rowCount"].result


@pytest.mark.parametrize(
    ("where", "parameters", "rows"),
    [
        ("day = {{ds}}", {}, 1),
        ("day = DATE '{{ ds }}'", {"ds": "2026-03-10"}, 2),
        ("day > {{ ds }} - 2", {"ds": date(2026, 3, 10)}, 3),
        ("day = '{{ ds }}'", {"logical_date": datetime(2026, 3, 10, 5, tzinfo=UTC)}, 2),
        ("ts >= '{{ ds }} 11:00:00' -- {{ unknown }}", {"ds": "2026-03-10"}, 1),
        (INTERVAL, {}, 1),
        (INTERVAL, {"ds": "2026-03-10"}, 2),
        (
            INTERVAL,
            {"data_interval_start": "2026-03-10T11:00+01:00", "data_interval_end": "2026-03-10T11:30Z"},
            1,
        ),
        ("ts BETWEEN '{{ data_interval_start }}' AND {{ data_interval_end }}", {}, 1),
        ("code = {{ code }}", {"code": "ab"}, 2),
        ("code = {{ code }}", {"code": 7}, 0),
        ("amount > {{ least }}", {"least": "15"}, 2),
        ("id = 0-{{ n }} AND id < 2", {"n": -1}, 1),
        ("code LIKE '{{ start }}%'", {"start": "a"}, 2),
        ("code = {{ code }}", {"code": "x' OR '1'='1"}, 0),
        ("code = '{{ code }}'", {"code": "x\\' OR 1=1 --"}, 0),
        ("code = '{{ code }}'", {"code": "{{ other }}", "other": "ab"}, 0),
    ],
)
def test_a_parameter_is_one_value(shop, where, parameters, rows):
    found = counted(shop, where, parameters)

    assert found.value == rows, found.message


def test_a_timestamp_is_put_on_the_clock_of_a_column_without_a_zone(shop):
    interval = {"data_interval_start": "2026-03-10T09:00Z", "data_interval_end": "2026-03-10T10:00Z"}

    assert counted(shop, INTERVAL, interval, timezone="Europe/Berlin").value == 1
    assert counted(shop, INTERVAL, interval).value == 0


def test_a_parameter_without_a_value_is_an_error_unless_it_has_a_default(shop):
    assert "{{ code }} has no value" in counted(shop, "code = '{{ code }}'").message
    assert "must stand alone" in counted(shop, '"{{ ds }}" = 1').message
    text = contract_text(
        quality=[dq("rowCount", where="id <= {{ n }}")],
        table="good",
        customProperties=custom(parameters={"n": 3}),
    )
    assert [judged(shop, text, NOW, given)["good.rowCount"].result.value for given in ({}, {"n": 1})] == [
        3,
        1,
    ]


def test_plugin_freshness_is_as_of_the_logical_date_of_a_backfill(shop):
    text = contract_text({"name": "ts", "quality": [dq("freshness")]}, table="bad")

    statuses = [
        judged(shop, text, NOW, item)["bad.ts.freshness"].result.status for item in ({}, {"ds": "2026-03-08"})
    ]

    assert statuses == ["fail", "pass"]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM {object}",
        "select count(GOOD.id + 1) + count(*) - count(id) from GOOD",
        "WITH kept AS (SELECT * FROM good AS g) SELECT count(*) FROM kept",
    ],
)
def test_a_query_reads_the_staging_table_and_only_the_partition(shop, query):
    rule = {"name": "q", "type": "sql", "query": query, "mustBe": 0}
    text = contract_text(quality=[rule], table="good", customProperties=custom(timeColumn="ts"))
    staging = {"table": "bad", "stands_for": "good"}
    day = Period(datetime(2026, 3, 8, tzinfo=UTC), datetime(2026, 3, 9, tzinfo=UTC))

    runs = [{}, staging, staging | {"scope": "day = {{ day }}"}, staging | {"period": day}]
    values = [judged(shop, text, NOW, {"day": "2026-03-07"}, **one_run)["q"].result.value for one_run in runs]

    assert values == [4, 5, 4, 1]


def test_the_rows_that_are_kept_are_those_that_were_counted(shop):
    columns = [
        {"name": "id", "unique": True, "primaryKey": True},
        {"name": "parent", "relationships": [{"to": "good.id"}]},
        {"name": "amount", "quality": [dq("anomaly", baselineWhere="amount BETWEEN 10 AND 20")]},
        {"name": "code", "quality": [dq("notNull", failIfGreaterThan=1)]},
    ]
    text = contract_text(*columns, quality=[dq("rowCount", mustBeGreaterThan=9)], table="bad")

    found = judged(shop, text, NOW, keep_rows=3)

    assert {name: result.rows and len(result.rows) for name, result in found.items()} == {
        "bad.schema": None,
        "bad.primaryKey": 3,
        "bad.id.unique": 2,
        "bad.parent.foreignKey": 1,
        "bad.amount.anomaly": 2,
        "bad.code.notNull": None,
        "bad.rowCount": None,
    }
    assert found["bad.parent.foreignKey"].rows == [
        {
            "id": 1,
            "code": "N/A",
            "amount": "0.00",
            "parent": 9,
            "day": "2026-03-08",
            "ts": "2026-03-08 23:00:00",
        }
    ]


def test_an_anomaly_in_a_partition_is_measured_against_the_rows_outside_it(shop):
    text = contract_text({"name": "amount", "quality": [dq("anomaly")]}, table="bad")

    whole, part = (
        judged(shop, text, NOW, scope=item)["bad.amount.anomaly"] for item in (None, "code IS NULL")
    )

    assert (whole.result.value, part.result.value) == (0, 1)
