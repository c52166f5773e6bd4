import pytest

from monitors.contracts.diff import changes_between
from monitors.contracts.lint import read_contract
from tests.support.events import dataset, run
from tests.support.facets import mapping, schema
from tests.support.registry import Shop, contract

KEY = {"primaryKey": True}


def kinds(old, new):
    changes = changes_between(read_contract(old, "old"), read_contract(new, "new"))
    return [(change.kind, change.column) for change in changes if change.breaking]


def nested(*names):
    return {"logicalType": "object", "properties": [{"name": name} for name in names]}


@pytest.mark.parametrize(
    ("old", "new", "breaking"),
    [
        ({"a": {}, "b": {}}, {"a": {}}, [("column_removed", "b")]),
        ({"a": {"logicalType": "integer"}}, {"a": {"logicalType": "string"}}, [("type_changed", "a")]),
        (
            {"a": {"physicalType": "varchar(9)"}},
            {"a": {"physicalType": "varchar(5)"}},
            [("type_changed", "a")],
        ),
        ({"a": {}}, {"a": {"required": True}}, [("newly_required", "a")]),
        ({"a": {}}, {"a": {}, "b": {"required": True}}, [("newly_required", "b")]),
        ({"a": {}}, {"a": {"quality": [{"metric": "nullValues", "mustBe": 0}]}}, [("newly_required", "a")]),
        ({"a": {}}, {"a": {"unique": True}}, [("newly_unique", "a")]),
        ({"a": {}}, {"a": KEY}, [("newly_required", "a"), ("newly_unique", "a")]),
        ({"a": KEY, "b": KEY}, {"a": KEY, "b": {}}, [("newly_unique", "a")]),
        ({"a": nested("x", "y")}, {"a": nested("x")}, [("column_removed", "a.y")]),
        ({"a": nested("x"), "b": {}}, {"b": {}}, [("column_removed", "a")]),
        ({"a": {}}, {"a": {"physicalName": "b"}}, [("column_removed", "a")]),
        ({"a": {}}, {"b": {"physicalName": "a"}}, []),
        ({"a": {}, "b": {}}, {"B": {}, "a": {}, "c": {}}, []),
        ({"a": {"physicalType": "int4"}}, {"a": {"physicalType": "INTEGER"}}, []),
        ({"a": {}}, {"a": {"logicalType": "string"}}, []),
        ({"a": {"required": True, "unique": True}}, {"a": {}}, []),
        ({"a": KEY, "b": {"required": True}}, {"a": KEY, "b": KEY}, []),
    ],
)
def test_only_what_can_break_a_user_is_breaking(old, new, breaking):
    assert kinds(contract(**old), contract(**new)) == breaking


@pytest.mark.parametrize(("table", "is_removed"), [("sales", True), ("b.orders", True), ("orders", False)])
def test_a_table_that_moves_is_removed(table, is_removed):
    assert kinds(contract(table="a.orders"), contract(table=table)) == [("table_removed", None)] * is_removed


def test_a_breaking_change_lists_only_the_columns_and_owners_downstream(deployment, tmp_path):
    shop = Shop(deployment, tmp_path)
    shop.start(datasets=[{"table": "revenue", "owner": "finance"}, {"table": "stock", "owner": "depot"}])
    shop.contracts.save(contract(sku={}, amount={}))
    name = shop.site.monitors[0].dataset.name
    deployment.send(
        run(1, "load", outputs=[dataset(name, schema=schema(sku="text", amount="int"))]),
        run(2, "sum", [name], [dataset("revenue", columnLineage=mapping(total=f"{name}.amount"))]),
        run(2, "count", [name], [dataset("stock", columnLineage=mapping(item=f"{name}.sku"))]),
    )
    diff = shop.contracts.diff(contract(sku={}))
    [change] = diff.changes
    assert [(dataset.dataset.name, dataset.columns) for dataset in change.downstream] == [
        ("revenue", ["total"])
    ]
    assert (diff.old, diff.breaking, diff.owners, diff.gaps) == ("orders@v1", True, ["finance"], [])


def test_no_lineage_is_not_taken_for_no_readers(deployment, tmp_path):
    diff = Shop(deployment, tmp_path).contracts.diff(contract(a={}), old_text=contract(b={}))
    assert diff.gaps == ["No event names orders, so what reads it is not known."]


def rule(**limit):
    return {"a": {"quality": [{"metric": "nullValues", **limit}]}}


def valid(*values):
    return {
        "a": {"quality": [{"metric": "invalidValues", "arguments": {"validValues": values}, "mustBe": 0}]}
    }


def length(most):
    return {"a": {"logicalType": "string", "logicalTypeOptions": {"maxLength": most}}}


def level(kind, value, unit):
    return {
        "more": {"slaProperties": [{"property": kind, "value": value, "unit": unit, "element": "orders.id"}]}
    }


@pytest.mark.parametrize(
    ("loose", "tight", "words"),
    [
        (rule(mustBeLessThan=10), rule(mustBeLessThan=5), "from mustBeLessThan 10 to 5"),
        (rule(mustBeLessOrEqualTo=5), rule(mustBeLessThan=5), "to mustBeLessThan 5"),
        (rule(mustBeBetween=[1, 9]), rule(mustBeBetween=[2, 9]), "from mustBeGreaterThan 1 to 2"),
        (valid("x", "y"), valid("x"), "validValues no longer has y"),
        (length(9), length(5), "from maxLength 9 to 5"),
        (level("latency", 1, "d"), level("latency", 4, "h"), "from 1d to 4h"),
        (level("retention", 1, "y"), level("retention", 400, "d"), "from 365d to 400d"),
    ],
)
def test_a_tightened_limit_is_flagged_but_breaks_nobody(loose, tight, words):
    loose, tight = (read_contract(contract(**limits), "c") for limits in (loose, tight))
    (change,) = changes_between(loose, tight)
    assert (change.kind, change.breaking, words in change.message) == ("tightened", False, True)
    assert [change.kind.endswith("_changed") for change in changes_between(tight, loose)] == [True]


def options(**limits):
    return {"a": {"logicalType": "integer", "logicalTypeOptions": limits}}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (options(minimum=0), options(), ["rule_removed"]),
        (options(minimum=0), options(minimum=-5), ["rule_changed"]),
        (options(minimum=0, maximum=9), options(exclusiveMinimum=0), ["tightened", "rule_removed"]),
        ({"a": {"relationships": [{"to": "people.id"}]}}, {"a": {}}, ["rule_removed"]),
        ({"a": {"logicalType": "string"}}, {"a": {}}, ["no_longer_typed"]),
        ({"a": {"classification": "pii"}}, {"a": {}}, ["setting_changed", "no_longer_classified"]),
        ({"a": {"tags": ["pii"]}}, {"a": {"tags": ["crm"]}}, ["setting_changed", "no_longer_classified"]),
        ({}, {"more": {"status": "retired"}}, ["retired"]),
        ({}, {"more": {"customProperties": [{"property": "every", "value": "7d"}]}}, ["setting_changed"]),
        ({"a": {"tags": ["crm"], "description": "x"}}, {"a": {}}, ["detail_changed"] * 2),
    ],
)
def test_only_what_changes_no_promise_is_a_detail(old, new, expected):
    changes = changes_between(*(read_contract(contract(**fields), "c") for fields in (old, new)))
    assert [change.kind for change in changes] == expected
