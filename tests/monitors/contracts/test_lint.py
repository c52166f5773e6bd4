import json
import os
from pathlib import Path

import pytest

from monitors.contracts.binding import compile_contract
from monitors.contracts.lint import lint_contract, read_contract, read_valid_contract
from monitors.contracts.yaml_text import dump_tree, load_tree
from monitors.warehouses.registry import WarehouseConfig
from sql.errors import InputError
from tests.support.contracts import contract_text, custom

HEAD = "apiVersion: v3.1.0\nkind: DataContract\nid: orders\nversion: 1.0.0\nstatus: active\n"
# A rule that is added to it starts on line 11.
COLUMN = HEAD + "schema:\n  - name: orders\n    properties:\n      - name: id\n        quality:\n"
FULL = (
    COLUMN
    + """\
          - {name: filled, metric: nullValues, mustBe: 0}  # a comment
          - {name: few, type: sql, query: "SELECT count(*) FROM {object}", mustBeLessThan: 9}
          - {name: prose, type: text, description: Größe matters}
          - {name: theirs, type: custom, engine: soda, implementation: anything}
        examples: [2026-03-01, 10:30, 2026-03-01T10:30:00Z, NO]
        requiredBy: {team: crm}
slaProperties:
  - {id: quick, property: latency, value: 5, unit: minutes, element: orders.at}
  - {id: up, property: availability, value: 99.9%}
costCentre: 7
"""
)


def errors(text):
    return [
        (problem.line, problem.message)
        for problem in lint_contract(text, "c").problems
        if problem.level == "error"
    ]


def test_every_rule_is_listed_as_enforced_or_not_with_its_reason():
    lint = lint_contract(FULL, "c")

    assert lint.ok
    assert [(rule.name, rule.line, rule.enforced) for rule in lint.rules] == [
        ("orders.schema", 8, True),
        ("filled", 11, True),
        ("few", 12, True),
        ("prose", 13, False),
        ("theirs", 14, False),
        ("quick", 18, True),
        ("up", 19, False),
    ]
    assert "soda" in lint.rules[4].reason
    assert [problem.line for problem in lint.problems] == [13, 14, 16, 18, 19, 20]


@pytest.mark.parametrize("text", [FULL, "# Ours\n---\n" + HEAD + "tags:\n- a\n"])
def test_unknown_fields_comments_and_dates_survive_a_round_trip(text):
    assert dump_tree(load_tree(text, "c"), like=text).replace("'10:30'", "10:30") == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_from_windows_reads_the_same(encoding):
    contract = read_contract(FULL.replace("\n", "\r\n").encode(encoding), "c")

    assert contract.text == FULL
    examples = contract.document["schema"][0]["properties"][0]["examples"]
    assert examples == ["2026-03-01", "10:30", "2026-03-01T10:30:00Z", "NO"]


DQ = "type: custom, engine: airflow-dq, implementation"


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("metric: nullValues, mustBeLesThan: 1", "did you mean 'mustBeLessThan'"),
        ("metric: nullValues, mustBe: 0, must_not_be: 1", "did you mean 'mustNotBe'"),
        ("metric: nullValues, shouldBe: 0", "has no operator"),
        ("metric: nullValue, mustBe: 0", "did you mean 'nullValues'"),
        ("metrc: nullValues, mustBe: 0", "did you mean 'metric'"),
        ("type: sequel, mustBe: 0", "did you mean 'sql'"),
        ("metric: nullValues, mustBe: none", "must be a number"),
        ("metric: nullValues, mustBe: ", "must be a number"),
        ("metric: nullValues, mustBeLessThan: .nan", "must be a number"),
        ("metric: nullValues, mustBeBetween: [5, 1]", "smaller number first"),
        ("metric: nullValues, mustBe: 0, unit: kg", "rows or percent"),
        ("metric: invalidValues, mustBe: 0, arguments: {validValue: [a]}", "did you mean 'validValues'"),
        ("metric: invalidValues, mustBe: 0, arguments: {pattern: '('}", "not a regular expression"),
        ("metric: nullValues, mustBe: 0, scheduler: cron, schedule: 0 30 * * *", "0 30 * * *"),
        ("type: sql, query: DELETE FROM orders, mustBe: 0", "read-only"),
        ("type: sql, query: SELECT 1; DROP TABLE orders, mustBe: 0", "read-only"),
        ("query: SELECT 1, mustBe: 0", "type: sql"),
        (DQ + ": {rule: notnul}", "did you mean 'notNull'"),
        (DQ + ": {rule: valueRange, params: {mustBeGreterThan: 0}}", "did you mean 'mustBeGreaterThan'"),
        (DQ + ": {rule: notNull, params: {failIfPercentGreaterThan: 101}}", "100"),
        (DQ + ": {rule: notNull, params: {where: 'a) OR (b'}}", "parentheses"),
        (DQ + ": {rule: notNull, params: {where: 'd = {{ macros.ds_add(ds, 1) }}'}}", "macros"),
    ],
)
def test_a_mistake_in_a_rule_is_one_error_with_its_line(rule, message):
    ((line, found),) = errors(f"{COLUMN}          - {{{rule}}}\n")

    assert line == 11
    assert message in found


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("", 1, "a contract is a mapping"),
        (HEAD.replace("id: orders\n", ""), 1, "'id' is missing"),
        (HEAD.replace("v3.1.0", "v2.2.2"), 1, "convert it"),
        (HEAD + "id: again\n", 6, "keep one"),
        (HEAD + "---\n" + HEAD, 6, "file of its own"),
        (HEAD + "schema: {name: t}\n", 6, "schema must be a list"),
        (HEAD + "slaPropertes: []\n", 6, "did you mean 'slaProperties'"),
        (HEAD + "team:\n  - role: owner\n", 7, "'username' is missing"),
        (
            HEAD + "slaProperties:\n  - {property: latency, value: 1, unit: huors, element: t.c}\n",
            7,
            "'hours'",
        ),
        (COLUMN + "        requried: true\n", 11, "did you mean 'required'"),
        (COLUMN + "        logicalType: strng\n", 11, "did you mean 'string'"),
        (COLUMN + "customProperties: [{property: timezone, value: Mars}]\n", 11, "Mars"),
        ((HEAD + "name: Größe\n").encode("latin-1"), 6, "save it as UTF-8"),
        (HEAD + BOMB, 1, "aliases expand too far"),
        (HEAD + "tags: &a [*a]\n", 1, "aliases expand too far"),
        (HEAD + "tags: " + "[" * 5000, 6, "nested"),
        (HEAD + "#" * 2**20, 1, "larger than 1 MiB"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_bad_file_is_refused_with_the_line_and_the_fix(text, line, message):
    with pytest.raises(InputError, match=f"^c:{line}: ") as refusal:
        read_valid_contract(text, "c")

    assert message in str(refusal.value)


def test_no_value_in_the_wrong_place_crashes_lint():
    def variants(node):
        yield from (None, [[]], {"a": {}}, -1.5)
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            for changed in variants(node[key]):
                yield (
                    {**node, key: changed}
                    if isinstance(node, dict)
                    else [*node[:key], changed, *node[key + 1 :]]
                )

    rules = [
        {"metric": "invalidValues", "arguments": {"validValues": ["a"]}, "mustBeBetween": [1, 2]},
        {"rule": "freshness", "property": "a", "params": {"unit": "h", "where": "b"}},
    ]
    document = {"id": "c", "dataset": "t", "quality": rules}

    outcomes = {lint_contract(json.dumps(variant), "c").ok for variant in variants(document)}

    assert outcomes == {True, False}


@pytest.mark.parametrize(
    "team",
    [[{"username": "a"}, {"username": "b", "role": "Owner"}], {"name": "b", "members": [{"username": "a"}]}],
)
def test_both_forms_of_team_give_the_owner(team):
    assert read_contract(contract_text(team=team), "c").owner == "b"


def test_an_older_file_of_the_plugin_is_read():
    text = """\
id: orders
version: 3
dataset: silver.orders
owner: data@example.com
schema: [{name: orders, properties: [{name: amount, logicalType: decimal, required: true}]}]
quality: [{rule: valueRange, property: amount, severity: blocking, params: {mustBeGreaterThan: 0}}]
"""
    contract = read_contract(text, "c")

    assert (contract.version, contract.owner) == ("3", "data@example.com")
    assert {rule.name: rule.severity for rule in contract.rules} == {
        "silver.orders.schema": "error",
        "silver.orders.amount.notNull": "warn",
        "silver.orders.amount.valueRange": "error",
    }


def server(name, host, schema):
    return {"server": name, "type": "postgres", "host": host, "port": 5432, "database": "d", "schema": schema}


@pytest.mark.parametrize(
    ("top", "asked", "placed"),
    [
        ({}, "a", ("a", "t")),
        ({"customProperties": custom(warehouse="b", dataset="x.y")}, None, ("b", "x.y")),
        ({"servers": [server("b", "elsewhere", "s"), server("c", "other", "z")]}, None, ("b", "s.t")),
        ({"servers": [server("prod", "host-a", "s"), server("dev", "other", "z")]}, None, ("a", "s.t")),
        ({"servers": [server("prod", "host-a", "s")]}, "b", ("b", "s.t")),
        ({}, None, "does not say which warehouse"),
        ({}, "c", "known: a, b"),
    ],
)
def test_a_contract_finds_its_warehouse_and_schema(top, asked, placed):
    warehouses = {name: WarehouseConfig(url=f"postgresql://host-{name}/d") for name in "ab"}
    contract = read_contract(contract_text({"name": "id"}, **top), "c")

    if isinstance(placed, str):
        with pytest.raises(InputError, match=placed):
            compile_contract(contract, warehouses, asked)
    else:
        (dataset,) = compile_contract(contract, warehouses, asked).datasets
        assert (dataset.warehouse, dataset.table) == placed


def test_the_standards_own_examples_are_valid():
    folder = Path(os.environ.get("ODCS_EXAMPLES") or Path(__file__).parents[4] / "shared/data/odcs")
    examples = sorted(folder.rglob("*.odcs.yaml"))
    if not examples:
        pytest.skip("set ODCS_EXAMPLES to the docs/examples folder of the standard's repository")

    assert {example.name: found for example in examples if (found := errors(example.read_bytes()))} == {}


def test_a_no_break_space_is_named():
    [problem] = lint_contract("apiVersion:\xa0v3.1.0\nkind: DataContract\n", "c").problems
    assert (problem.line, "no-break space" in problem.message) == (1, True)


def test_an_unclear_schema_does_not_send_a_contract_to_the_default_warehouse():
    warehouses = {"a": WarehouseConfig(url="postgresql://host-a/d"), "b": WarehouseConfig(url="sqlite:///b")}
    servers = [server("prod", "host-a", "s"), server("dev", "host-a", "z")]
    contract = read_contract(contract_text({"name": "id"}, servers=servers), "c")
    with pytest.raises(InputError, match="differ in their schema"):
        compile_contract(contract, warehouses, None, "b")
