import json
import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from monitors.checks.runner import run_checks
from monitors.config.loader import parse_config
from monitors.contracts.binding import bind, unsaved
from monitors.contracts.importers.dbt import draft_from_dbt
from monitors.contracts.importers.draft import contract_text
from monitors.contracts.lint import lint_contract
from sql.errors import InputError
from tests.support.events import at
from tests.support.warehouses import Warehouse

HERE = Path(__file__).parent


def drafted(source, select=(), schema=None):
    text = contract_text("shop", draft_from_dbt({"schema.yml": source.encode()}, select, schema), "dbt", None)
    lint = lint_contract(text, "draft")
    assert (lint.problems, [rule for rule in lint.rules if not rule.enforced]) == ([], [])
    return text


def test_each_rule_passes_warns_or_fails_as_its_dbt_test_does(postgres):
    warehouse, source = Warehouse(postgres.new_database()), (HERE / "schema.yml").read_text()
    warehouse.execute((HERE / "shop.sql").read_text())
    config = parse_config(json.dumps({"warehouses": {"w": {"url": warehouse.url}}}).encode(), "config", {})
    monitors = bind(unsaved(drafted(source)), config).monitors
    judged = run_checks(config.warehouses, monitors, at(12))
    statuses = {result.monitor.name: result.result.status for result in judged}
    expected = dict(re.findall(r"name: (\w+_(pass|warn|fail))\b", source))
    assert len(expected) == 23
    assert {
        name: statuses.get(f"{name}_warning", "pass") if statuses[name] == "pass" else statuses[name]
        for name in expected
    } == expected


def test_plain_tests_types_and_freshness_become_plain_odcs():
    document = YAML(typ="safe").load(
        drafted("""
        sources:
          - name: raw
            config: {loaded_at_field: at, freshness: {error_after: {count: 6, period: hour}}}
            tables:
              - name: orders
                description: "One row: per order"
                columns: [{name: id, data_type: BIGINT, description: "no", tests: [unique, not_null]}]
              - {name: frozen, config: {freshness: null}}
        """)
    )
    orders = document["schema"][0]
    assert (orders["physicalName"], orders["description"]) == ("raw.orders", "One row: per order")
    assert orders["properties"][0] == {
        "name": "id",
        "logicalType": "integer",
        "physicalType": "BIGINT",
        "description": "no",
        "unique": True,
        "required": True,
    }
    assert document["slaProperties"] == [
        {"property": "latency", "value": 6, "unit": "h", "element": "orders.at"}
    ]


def test_a_model_is_placed_by_its_schema_alias_and_latest_version():
    source = """
    models:
      - {name: a, config: {schema: marts, alias: b}}
      - name: c
        latest_version: 2
        columns: [{name: old}, {name: kept}]
        versions: [{v: 2, columns: [{include: all, exclude: [old]}, {name: new}]}, {v: 3}]
      - {name: unwanted}
    """
    first, second = YAML(typ="safe").load(drafted(source, ["a", "c"], "prod"))["schema"]
    assert (first["physicalName"], second["physicalName"]) == ("prod_marts.b", "prod.c_v2")
    assert [column["name"] for column in second["properties"]] == ["kept", "new"]


@pytest.mark.parametrize(
    ("test", "reason"),
    [
        ("my_own_test", "my_own_test on m.c: ODCS has no such rule"),
        ("unique: {config: {enabled: false}}", "it is disabled"),
        ("""unique: {config: {where: "d > {{ var('x') }}"}}""", "`where` holds Jinja"),
        ("unique: {config: {error_if: between 1 and 2}}", "`error_if` is more than a comparison"),
        ("accepted_values: {}", "it has no `values`"),
        ("relationships: {to: elsewhere, field: id}", "not a ref() or a source()"),
        ("[1]", "neither a test's name nor a mapping"),
    ],
)
def test_a_test_that_cannot_be_converted_is_named_in_the_draft(test, reason):
    text = drafted(f"models:\n- name: m\n  columns:\n  - name: c\n    tests:\n    - not_null\n    - {test}")
    assert reason in text.replace("\n#   ", " ")
    assert YAML(typ="safe").load(text)["schema"][0]["properties"] == [{"name": "c", "required": True}]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("models: [", "not a dbt property file"),
        ("version: 2", "No models, sources"),
        ("models: [{columns: []}]", "needs a `name`"),
        ("models: [{name: m, columns: id}]", "`columns` of m must be a list"),
    ],
)
def test_a_bad_file_is_refused_with_the_reason(source, message):
    with pytest.raises(InputError, match=message):
        drafted(source)


def test_dbt_utils_tests_and_constraints_are_enforced(warehouse):
    warehouse.table("a integer, b integer", [(1, None), (1, None), (2, 5)], "m")
    text = drafted("""
    models:
      - name: m
        constraints: [{type: unique, columns: [a, b]}]
        tests:
          - dbt_utils.unique_combination_of_columns: {combination_of_columns: [a, b]}
          - dbt_utils.expression_is_true: {expression: a < b}
          - dbt_utils.expression_is_true: {expression: a > b}
        columns:
          - name: a
            tests:
              - dbt_utils.accepted_range: {min_value: 1, max_value: 2}
              - dbt_utils.accepted_range: {min_value: 1, inclusive: false, config: {where: b IS NULL}}
    """)
    config = parse_config(json.dumps({"warehouses": {"w": {"url": warehouse.url}}}).encode(), "config", {})
    monitors = bind(unsaved(text), config).monitors
    verdicts = {
        monitor.monitor.name: monitor.result for monitor in run_checks(config.warehouses, monitors, at(12))
    }
    assert "error" not in {result.status for result in verdicts.values()}
    assert sorted(
        (name.split("_m")[0], result.value) for name, result in verdicts.items() if result.status == "fail"
    ) == [
        ("accepted_range", 2),
        ("expression_is_true", 1),
        ("unique_combination_of_columns", 1),
    ]


def test_a_relationship_is_written_as_the_standards_own():
    text = drafted(
        """
    models:
      - name: m
        columns:
          - name: c
            tests:
              - relationships: {to: "ref('p')", field: id, config: {severity: warn, where: c > 0}}
    """,
        schema="prod",
    )
    [rule] = [rule for rule in lint_contract(text, "draft").rules if rule.kind == "foreignKey"]
    assert (rule.severity, "where c > 0" in rule.reason, "parent prod.p" in rule.reason) == (
        "warn",
        True,
        True,
    )
    assert "airflow-dq" not in text


def test_a_parent_that_could_be_taken_for_another_table_is_named_in_sql():
    text = drafted("""
    sources: [{name: raw, tables: [{name: p}]}]
    models: [{name: m, columns: [{name: c, tests: [relationships: {to: "ref('p')", field: id}]}]}]
    """)
    assert ("FROM p)" in text, "relationships:" in text) == (True, False)


def test_values_are_read_as_dbt_reads_them():
    text = drafted("""
    models:
      - name: m
        description: first
        description: last
        columns: [{name: c, tests: [accepted_values: {values: [Y, n, yes, 1e3, 1.5]}]}]
    """)
    [table] = YAML(typ="safe").load(text)["schema"]
    assert table["description"] == "last"
    assert table["properties"][0]["quality"][0]["arguments"]["validValues"] == [
        "Y",
        "n",
        "True",
        "1e3",
        "1.5",
    ]
