"""Every kind of rule passes on the table `good` and fails on `bad`, with the value that it measured."""

from datetime import UTC, datetime

import pytest

from tests.support.contracts import contract_text, custom, dq, judged

NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)


def on(column, *quality, **keys):
    return {"properties": [{"name": column, "quality": list(quality), **keys}]}


def options(column, kind, **given):
    return on(column, logicalType=kind, logicalTypeOptions=given)


def table(*quality):
    return {"quality": list(quality)}


def sla(name, value, unit, element="ts", **top):
    return {"slaProperties": [{"property": name, "value": value, "unit": unit, "element": element}], **top}


def metric(name, arguments=None, **keys):
    return {"metric": name, "arguments": arguments, **(keys or {"mustBe": 0})}


def sql(query, **keys):
    return {"type": "sql", "query": query, **keys}


def verdict(shop, name, rule):
    """Of the last rule, which is the one under test."""
    top = dict(rule)
    text = contract_text(*top.pop("properties", ()), table=name, **top)
    return list(judged(shop, text, NOW).values())[-1].result


# The rule, and its value on `good` and on `bad`.
RULES = {
    "required": (on("code", required=True), 0, 1),
    "unique": (on("id", unique=True), 0, 1),
    "primaryKey": (on("id", primaryKey=True), 0, 3),
    "enum": (on("code", enum=[{"value": "ab"}, {"value": "cd"}, {"value": "it's"}]), 0, 2),
    "relationship": (on("parent", relationships=[{"to": "good.id"}]), 0, 1),
    "minimum": (options("amount", "number", minimum=10), 0, 1),
    "maximum": (options("amount", "number", maximum=20), 0, 1),
    "exclusiveMinimum": (options("amount", "number", exclusiveMinimum=0), 0, 1),
    "exclusiveMaximum": (options("amount", "number", exclusiveMaximum=100), 0, 1),
    "3.0 exclusive": (
        options("amount", "number", minimum=0, exclusiveMinimum=True) | {"apiVersion": "v3.0.2"},
        0,
        1,
    ),
    "multipleOf": (options("amount", "number", multipleOf=0.1), 0, 1),
    "minLength": (options("code", "string", minLength=2), 0, 1),
    "maxLength": (options("code", "string", maxLength=2), 0, 2),
    "pattern option": (options("code", "string", pattern="^[a-z]{2}$"), 0, 3),
    "nullValues": (on("id", metric("nullValues")), 0, 2),
    "percent": (on("id", metric("nullValues", unit="percent", mustBeLessThan=40)), 0, 40),
    "missingValues": (on("code", metric("missingValues", {"missingValues": [None, "", "N/A"]})), 0, 3),
    "missing numbers": (on("amount", metric("missingValues", {"missingValues": ["", "N/A", 0]})), 0, 2),
    "validValues": (on("code", metric("invalidValues", {"validValues": ["ab", "cd", None]})), 0, 3),
    "invalid pattern": (on("code", metric("invalidValues", {"pattern": "^[a-z]+$"})), 0, 3),
    "values and pattern": (
        on("code", metric("invalidValues", {"validValues": ["ab", "cd", ""], "pattern": "."})),
        0,
        3,
    ),
    "duplicateValues": (on("id", metric("duplicateValues")), 0, 1),
    "duplicate pairs": (table(metric("duplicateValues", {"properties": ["day", "ts"]})), 0, 3),
    "3.0 validValues": (on("code", {"rule": "validValues", "validValues": ["ab", "cd"]}), 0, 3),
    "3.0 duplicateCount": (on("id", {"rule": "duplicateCount", "mustBeLessThan": 1}), 0, 1),
    "mustBe": (table(metric("rowCount", mustBe=4)), 4, 5),
    "mustNotBe": (table(metric("rowCount", mustNotBe=5)), 4, 5),
    "mustBeLessThan": (table(metric("rowCount", mustBeLessThan=5)), 4, 5),
    "mustBeLessOrEqualTo": (table(metric("rowCount", mustBeLessOrEqualTo=4)), 4, 5),
    "mustBeBetween": (table(metric("rowCount", mustBeBetween=[3, 5])), 4, 5),
    "mustNotBeBetween": (table(metric("rowCount", mustNotBeBetween=[4, 6])), 4, 5),
    "mustBeGreaterThan": (
        on("amount", sql("SELECT min({property}) FROM {object}", mustBeGreaterThan=0)),
        10,
        0,
    ),
    "mustBeGreaterOrEqualTo": (
        on("amount", sql('SELECT min("${column}") FROM ${table};', mustBeGreaterOrEqualTo=10)),
        10,
        0,
    ),
    "true": (table(sql("SELECT count(id) = count(*) FROM {object}", mustBe=True)), 1, 0),
    "sql where": (
        table(sql("SELECT count(*) FROM {object} o", mustBe=0, customProperties=custom(where="amount > 50"))),
        0,
        1,
    ),
    "latency": (sla("latency", 30, "min"), 30, 37 * 60),
    "freshness": (sla("Freshness", "PT1H", None), 30, 37 * 60),
    "latency of a date": (sla("ly", 1, "d", "day"), 0, 36 * 60),
    "frequency": (sla("frequency", 1, "d"), 3, 0),
    "retention": (sla("retention", 1, "y"), 433.5 * 24 * 60, 74 * 60),
    "dq notNull": (on("code", dq("notNull")), 0, 1),
    "dq unique": (on("id", dq("unique")), 0, 3),
    "dq valueRange": (on("amount", dq("valueRange", mustBeGreaterThan=0, mustBeLessThan=100)), 0, 2),
    "dq acceptedValues": (on("code", dq("acceptedValues", allowedValues=["ab", "cd"])), 0, 3),
    "dq pattern": (on("code", dq("pattern", pattern="[bd]")), 0, 3),
    "dq referentialIntegrity": (
        on("parent", dq("referentialIntegrity", refDataset="good", refColumn="parent")),
        0,
        1,
    ),
    "dq rowCount": (table(dq("rowCount", where="day = '{{ ds }}'")), 1, 0),
    "dq expression": (table(dq("expression", expression="amount < 1", name="free")), 0, 1),
    "dq sql predicate": (table(sql("amount < 1", severity="blocking")), 0, 1),
    "dq anomaly": (on("amount", dq("anomaly", baselineWhere="amount BETWEEN 10 AND 20")), 0, 2),
    "dq anomaly outside where": (on("amount", dq("anomaly", where="amount > 15.5")), 0, 1),
    "dq freshness": (on("ts", dq("freshness", mustBeLessThan=2)), 0, 2),
    "dq freshness in hours": (on("ts", dq("freshness", mustBeLessThan=37, unit="hour")), 0, 37),
    "dq oldest": (on("day", dq("freshness", aggregate="min", mustBeAtLeast=433)), 433, 3),
    "dq row_age": (
        on("ts", dq("freshness", mode="row_age", mustBeLessThan=2, where="day > '2026-01-01'")),
        0,
        5,
    ),
    "dq row_age in hours": (
        on("ts", dq("freshness", mode="row_age", mustBeLessThan=37, unit="h", where="day > '2026-01-01'")),
        0,
        5,
    ),
    "dq reconciliation": (table(dq("reconciliation", against="good", tolerancePercent=24.9)), 0, 0.25),
    "dq reconciled max": (table(dq("reconciliation", against="good", metric="max", column="amount")), 0, 4),
    "dq library": (table({"rule": "notNull", "property": "id", "severity": "blocking"}), 0, 2),
}


@pytest.mark.parametrize("name", RULES)
def test_a_rule_passes_on_good_data_and_fails_on_bad(shop, name):
    rule, *values = RULES[name]

    good, bad = verdict(shop, "good", rule), verdict(shop, "bad", rule)

    assert (good.status, bad.status) == ("pass", "fail"), (good.message, bad.message)
    assert [good.value, bad.value] == values


@pytest.mark.parametrize(("quality", "faults"), [([], 3), ([dq("schema")], 2)], ids=["odcs", "airflow-dq"])
def test_the_schema_flags_missing_columns_and_changed_families_but_not_extra_columns(shop, quality, faults):
    columns = [
        {"name": "ID", "logicalType": "integer"},
        {"name": "Price", "physicalName": "amount", "logicalType": "number", "required": True},
        {"name": "ts", "logicalType": "date"},
    ]

    good, drifted = (
        judged(shop, contract_text(*columns, quality=quality, table=name), NOW)[f"{name}.schema"].result
        for name in ("good", "drifted")
    )

    assert (good.status, drifted.status, drifted.value) == ("pass", "fail", faults)


@pytest.mark.parametrize(
    ("name", "rule", "status"),
    [
        ("bad", on("id", dq("notNull", None)), "warn"),
        ("bad", on("id", dq("notNull", "warning", failIfGreaterThan=1)), "fail"),
        ("bad", on("id", dq("notNull", failIfGreaterThan=2)), "pass"),
        ("bad", on("id", dq("notNull", warnIfGreaterThan=1)), "warn"),
        ("bad", on("id", dq("notNull", warnIfPercentGreaterThan=39, failIfPercentGreaterThan=40)), "warn"),
        ("bad", on("id", metric("nullValues", mustBe=0, severity="info")), "warn"),
        ("bad", on("id", required=True) | {"customProperties": custom(dqVersion=1)}, "warn"),
        ("bad", sla("latency", 2, "d", customProperties=custom(dqVersion=1)), "warn"),
        ("bad", sla("latency", 2, "d"), "pass"),
        ("bad", on("ts", dq("freshness", asOfDate="2026-03-08")), "pass"),
        ("bad", table(dq("reconciliation", against="good", tolerancePercent=25)), "pass"),
        ("bad", table(sql("SELECT id FROM {object}", mustBe=1)), "error"),
        ("bad", on("absent", required=True), "error"),
        ("good", on("code", metric("nullValues", mustBeGreaterThan=0)), "fail"),
        ("good", options("day", "date", minimum="2025-01-01"), "pass"),
        ("good", options("ts", "timestamp", exclusiveMinimum="2025-01-01 00:00:00"), "fail"),
        ("good", options("code", "string", format="uuid"), "fail"),
        ("empty", on("id", dq("notNull")), "pass"),
        ("empty", on("id", metric("nullValues")), "warn"),
        ("empty", on("ts", dq("freshness")), "fail"),
        ("empty", table(dq("rowCount")), "fail"),
        ("empty", table(dq("reconciliation", against="empty", metric="sum", column="amount")), "pass"),
        ("good", table(dq("reconciliation", against="empty", tolerancePercent=400)), "pass"),
    ],
)
def test_severities_tolerances_and_edges(shop, name, rule, status):
    found = verdict(shop, name, rule)

    assert found.status == status, found.message


def test_a_plugin_rule_replaces_the_implied_one_but_never_another_written_one(shop):
    ranges = [dq("valueRange", mustBeGreaterThan=1), dq("valueRange", mustBeLessThan=9)]
    column = {"name": "id", "required": True, "quality": [dq("notNull", failIfGreaterThan=2), *ranges]}

    found = judged(shop, contract_text(column, table="bad"), NOW)

    assert {name: result.result.status for name, result in found.items()} == {
        "bad.schema": "pass",
        "bad.id.notNull": "pass",
        "bad.id.valueRange": "fail",
        "bad.id.valueRange_2": "pass",
    }


def test_names_and_values_stay_text(shop):
    rules = [
        metric("nullValues"),
        sql("SELECT count({property}) FROM {object}", mustBe=0),
        metric("missingValues", {"missingValues": ["1) OR (1=1"]}),
    ]

    found = judged(shop, contract_text({"name": 'a "b"; --', "quality": rules}, table="odd; name"), NOW)

    assert [result.result.value for result in found.values()] == [0, 1, 1, 1]
