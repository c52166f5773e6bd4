import json
from datetime import UTC, datetime, timedelta

from ruamel.yaml import YAML

from tests.support.contracts import DuckWarehouse, contract_text, custom
from tests.support.warehouses import Warehouse


def test_contract_test_answers_as_check_does_and_says_what_it_did_not_run(hopwatch, tmp_path):
    warehouse = DuckWarehouse(tmp_path / "shop.duckdb")
    warehouse.table("id integer, day date", [(None, "2026-03-01"), (2, "2026-03-02")])
    hopwatch.configure(warehouses={"w": {"url": warehouse.url}})
    rules = [
        {
            "name": "has id",
            "metric": "nullValues",
            "mustBe": 0,
            "customProperties": custom(where="day = {{ ds }}"),
        },
        {"name": "prose", "type": "text", "description": "Ids are never reused."},
    ]
    (tmp_path / "c.yaml").write_text(contract_text({"name": "id", "quality": rules}), "utf-16")

    failed = hopwatch.run(
        "contract", "test", "c.yaml", "--warehouse", "w", "--param", "ds=2026-03-01", "--json"
    )
    passed = hopwatch.run("contract", "test", "c.yaml", "--at", "2026-03-03T12:00Z")

    answer = json.loads(failed.stdout)
    assert [
        (result["dataset"], result["check"], result["status"], result["value"])
        for result in answer["results"]
    ] == [
        ("t", "t.schema", "pass", 0),
        ("t", "has id", "fail", 1),
    ]
    assert [rule["name"] for rule in answer["not_enforced"]] == ["prose"]
    assert (failed.returncode, passed.returncode) == (1, 0)
    assert "prose is not enforced" in passed.stderr


def test_a_contract_with_nothing_to_run_cannot_pass(hopwatch, tmp_path):
    hopwatch.configure(warehouses={"w": {"url": "sqlite:///w.db"}})
    (tmp_path / "c.yaml").write_text(contract_text())

    assert hopwatch.run("contract", "test", "c.yaml").returncode == 3


def test_lint_reports_every_file_and_exits_with_2_on_an_error(hopwatch, tmp_path):
    (tmp_path / "good.yaml").write_text(contract_text(quality=[{"metric": "rowCount", "mustBeLessThan": 1}]))
    (tmp_path / "typo.yaml").write_text(contract_text(quality=[{"metric": "rowCount", "mustBeLesThan": 1}]))

    done = hopwatch.run("contract", "lint", "typo.yaml", "absent.yaml", "good.yaml")

    assert done.returncode == 2
    assert (
        "typo.yaml:14: error: unknown operator 'mustBeLesThan'; did you mean 'mustBeLessThan'?" in done.stderr
    )
    assert "absent.yaml:1: error: cannot be read" in done.stderr
    assert "good.yaml: valid, 1 of 1 rule enforced" in done.stdout


def test_a_draft_of_a_live_table_passes_on_it_until_the_table_breaks_it(hopwatch, postgres):
    warehouse, now = Warehouse(postgres.new_database()), datetime.now(UTC)
    rows = [(n, 7, n or None, now - timedelta(days=n)) for n in range(14)]
    warehouse.table(
        'id bigint, shop_id int, "Net: amount" numeric(9, 2), created_at timestamptz', rows, "orders"
    )
    warehouse.execute("ALTER TABLE orders ADD tags text[], ADD body jsonb, ADD token uuid, ADD took interval")
    hopwatch.configure(warehouses={"dwh": {"url": warehouse.url}})
    assert hopwatch.run("contract", "import", "public.orders", "-o", "orders.yaml").returncode == 0
    draft = YAML(typ="safe").load((hopwatch.folder / "orders.yaml").read_text())
    columns = draft["schema"][0]["properties"]
    assert [column["name"] for column in columns if column.get("required")] == ["id", "shop_id", "created_at"]
    assert [column["name"] for column in columns if column.get("unique")] == ["id"]
    assert draft["slaProperties"][0]["element"] == "orders.created_at"
    assert {result["status"] for result in hopwatch.json("contract", "test", "orders.yaml")["results"]} == {
        "pass"
    }
    warehouse.insert([(1, 7, 1, now)], "orders")
    assert hopwatch.run("contract", "test", "orders.yaml").returncode == 1


def test_a_dbt_project_gives_a_file_for_each_table_and_replaces_none(hopwatch):
    files = {
        "dbt_project.yml": "profile: shop\nmodels: {shop: {+materialized: table}}",
        "models/schema.yml": "models: [{name: a, tests: [mine]}, {name: b}]",
        "dbt_packages/other/schema.yml": "models: [{name: theirs}]",
    }
    for name, text in files.items():
        (hopwatch.folder / "shop" / name).parent.mkdir(parents=True, exist_ok=True)
        (hopwatch.folder / "shop" / name).write_text(text)
    done = hopwatch.run("contract", "import", "shop", "--output", "contracts")
    assert (done.returncode, "Not imported: mine on a" in done.stderr) == (0, True)
    written = sorted((hopwatch.folder / "contracts").iterdir())
    assert [path.name for path in written] == ["a.odcs.yaml", "b.odcs.yaml"]
    written[1].write_text("edited")
    again = hopwatch.run("contract", "import", "shop", "--output", "contracts")
    assert (again.returncode, "--force" in again.stderr, written[1].read_text()) == (2, True, "edited")


def test_a_dropped_promise_is_not_called_safe(hopwatch):
    for name, is_required in (("old.yaml", True), ("new.yaml", False)):
        table = {"name": "t", "properties": [{"name": "id", "required": is_required}]}
        document = {
            "apiVersion": "v3.1.0",
            "kind": "DataContract",
            "id": "t",
            "version": "1",
            "status": "active",
        }
        (hopwatch.folder / name).write_text(json.dumps(document | {"schema": [table]}))
    done = hopwatch.run("contract", "diff", "old.yaml", "new.yaml")
    assert (done.returncode, "LOOSER    t.id may now be null." in done.stdout) == (0, True)
