"""Contracts as datacontract-cli and people write them."""

from datetime import timedelta

import pytest

from collector.operations.gates import Gates
from monitors.contracts.lint import lint_contract, read_contract
from monitors.gates.request import GateRequest
from sql.errors import InputError
from tests.support.contracts import DuckWarehouse, contract_text, judged
from tests.support.events import at
from tests.support.registry import Shop, contract
from tests.support.warehouses import Warehouse

ODD = 'a "b"; --'
QUERIES = [
    "SELECT count(*) FROM {model} WHERE {field} < 0",
    "SELECT count(*) FROM ${model} WHERE ${field} < 0",
    "SELECT count(*) FROM ${table} WHERE ${column} < 0",
    "SELECT count(*) FROM {object} WHERE {property} < 0",
    'SELECT count(*) FROM "{model}" WHERE "{field}" < 0',
    "SELECT count(*) FROM '{model}' WHERE '{field}' < 0",
    "SELECT count(*) FROM `{table}` WHERE `{column}` < 0",
    "SELECT count(*) FROM {schema}.{model} AS m WHERE m.{field} < 0",
    'SELECT count(*) FROM "${schema}"."${table}" WHERE {field} < 0',
    "SELECT count(*) FROM `{project}.{dataset}.{table}` WHERE {field} < 0",
    "SELECT count(*) FROM {catalog}.{schema}.{model} WHERE {field} < 0 -- {model}",
    "SELECT count(*) FROM {schema}.lookup WHERE name = '{model}'",
    "SELECT count(*) FROM `{dataset}.lookup` WHERE name = '{table}'",
]


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def engine(request, tmp_path):
    if request.param == "postgresql":
        return Warehouse(request.getfixturevalue("postgres_url"))
    path = tmp_path / "w.db"
    return DuckWarehouse(path) if request.param == "duckdb" else Warehouse(f"sqlite:///{path}")


def with_queries(queries):
    rules = [{"name": query, "type": "sql", "query": query, "mustBe": 0} for query in queries]
    return contract_text({"name": ODD, "quality": rules})


def test_placeholders_are_filled_as_names(engine):
    engine.table('"a ""b""; --" integer', [-1, 5])
    engine.table("name text", ["t", "other"], "lookup")
    qualified = [] if "sqlite" in engine.url else ["SELECT count(*) - 1 FROM {database}.{schema}.lookup"]
    found = judged(engine, with_queries(QUERIES + qualified), at(1))
    del found["t.schema"]
    assert {name: run.result.message for name, run in found.items() if run.result.value != 1} == {}


def test_in_a_gate_the_model_is_the_staging_table_and_the_schema_the_published_one(tmp_path):
    engine = DuckWarehouse(tmp_path / "w.db")
    engine.execute("CREATE SCHEMA staging")
    engine.table('"a ""b""; --" integer', [-1, -2, -3], "staging.t")
    engine.table("name text", ["t"], "lookup")
    query = "SELECT count(*) FROM {schema}.{model}, {schema}.lookup WHERE {field} < 0"
    assert (
        judged(engine, with_queries([query]), at(1), table="staging.t", stands_for="t")[query].result.value
        == 3
    )


@pytest.mark.parametrize(
    ("kind", "value", "unit", "length"),
    [
        ("latency", 500, "ms", {"seconds": 0.5}),
        ("latency", 90, "Seconds", {"seconds": 90}),
        ("latency", "5", "m", {"minutes": 5}),
        ("latency", 1.5, "hrs.", {"minutes": 90}),
        ("latency", 2, "day(s)", {"days": 2}),
        ("latency", 2, None, {"days": 2}),
        ("freshness", 2, "wks", {"days": 14}),
        ("latency", "25h", "d", {"hours": 25}),
        ("latency", "1h30m", None, {"minutes": 90}),
        ("latency", "1 day, 2 hours and 30 minutes", None, {"hours": 26.5}),
        ("latency", "01:30:00", None, {"minutes": 90}),
        ("latency", "PT15M", None, {"minutes": 15}),
        ("latency", "p1dt12h", None, {"hours": 36}),
        ("latency", "P0,5D", None, {"hours": 12}),
        ("retention", "P1Y2M3W", None, {"days": 446}),
        ("retention", "PT5M", None, {"minutes": 5}),
        ("retention", 6, "m", {"days": 180}),
        ("retention", 2, "quarters", {"days": 180}),
        ("retention", 7, "YEARS", {"days": 2555}),
        ("frequency", "annually", None, {"days": 365}),
        ("frequency", 1, "hourly", {"hours": 1}),
    ],
)
def test_any_unit_of_time_is_read(kind, value, unit, length):
    level = {"property": kind, "value": value, "element": "t.ts"} | ({"unit": unit} if unit else {})
    (plan,) = read_contract(contract_text(slaProperties=[level]), "c").plans
    (check,) = plan.checks
    assert (check.interval or check.max_age or check.min_oldest_age) == timedelta(**length)


def quality(**rule):
    return {"quality": [{"mustBe": 0} | rule]}, {}


def service_level(**entry):
    return {}, {"slaProperties": [{"property": "latency", "value": 1, "element": "orders.sku"} | entry]}


MISTAKES = {
    "type": quality(type="sequel"),
    "metric": quality(metric="entropy"),
    "operator": quality(metric="nullValues", mustBee=1),
    "arguments": quality(metric="invalidValues", arguments=["a"]),
    "pattern": quality(metric="invalidValues", arguments={"pattern": "("}),
    "write": quality(type="sql", query="DELETE FROM {model}"),
    "not a rule": ({"quality": ["never null"]}, {}),
    "option": ({"logicalType": "string", "logicalTypeOptions": {"maxLength": "long"}}, {}),
    "date": ({"logicalType": "date", "logicalTypeOptions": {"minimum": "2026-13-45"}}, {}),
    "logical type": ({"logicalType": "strng"}, {}),
    "flag": ({"uniqe": True}, {}),
    "unit": service_level(unit="moons"),
    "value": service_level(value="soon"),
    "property": service_level(property="latancy"),
}
# Only the warehouse can tell.
UNRUNNABLE = {
    "sql": quality(type="sql", query="SELECT count(*) FROM {model} WHERE"),
    "placeholder": quality(type="sql", query="SELECT count(*) FROM {modle}"),
    "column": service_level(element="orders.absent"),
}


def beside_a_required_amount(mistake):
    column, top = (MISTAKES | UNRUNNABLE)[mistake]
    return contract(amount={"required": True}, sku=column, more=top)


@pytest.mark.parametrize("mistake", [*MISTAKES, *UNRUNNABLE])
def test_a_rule_that_cannot_be_enforced_stops_no_other_and_never_passes(deployment, tmp_path, mistake):
    shop, text = Shop(deployment, tmp_path), beside_a_required_amount(mistake)
    assert lint_contract(text, "c").ok == (mistake in UNRUNNABLE)
    shop.write("orders.yaml", text)
    shop.tick(1)
    statuses = [rule.status for rule in shop.contracts.status("orders").rules]
    assert (statuses.count("error"), deployment.status("orders", 1)) == (
        1,
        ("broken", "check_failed orders.amount.required"),
    )

    shop.warehouse.execute("UPDATE orders SET amount = 1")
    shop.tick(3)
    assert deployment.status("orders", 3) == ("unknown",)
    gate = Gates(shop.site).run(GateRequest(contract="orders", lineage=False))
    assert (gate.status, gate.stop) == ("error", True)
    assert {result.check: result.status for result in gate.results}["orders.amount.required"] == "pass"


def test_a_mistake_is_refused_when_it_is_published(deployment, tmp_path):
    with pytest.raises(InputError, match="unknown unit 'moons'"):
        Shop(deployment, tmp_path).contracts.save(beside_a_required_amount("unit"))


@pytest.mark.parametrize("key", ["physicalNme", "proprties"])
def test_a_mistake_that_could_unmask_a_column_stops_the_contract(key):
    with pytest.raises(InputError, match=key):
        read_contract(contract(sku={key: "x"}), "c")


@pytest.mark.parametrize(("amount", "code"), [(None, 1), (1, 3)])
def test_testing_a_file_runs_its_other_rules(hopwatch, amount, code):
    warehouse = Warehouse(f"sqlite:///{hopwatch.folder}/w.db")
    warehouse.table("sku text, amount int", [("a", amount)], name="orders")
    hopwatch.configure(warehouses={"dwh": {"url": warehouse.url}})
    (file := hopwatch.folder / "orders.yaml").write_text(beside_a_required_amount("unit"))
    done = hopwatch.run("contract", "test", str(file))
    assert (done.returncode, "unknown unit 'moons'" in done.stdout) == (code, True)


def test_validating_a_folder_names_the_mistake(hopwatch):
    (folder := hopwatch.folder / "contracts").mkdir()
    (folder / "orders.yaml").write_text(beside_a_required_amount("unit"))
    hopwatch.configure(warehouses={"dwh": {"url": "sqlite:///w.db"}}, contracts={"folder": str(folder)})
    done = hopwatch.run("validate")
    assert (done.returncode, "unknown unit 'moons'" in done.stderr) == (2, True)
