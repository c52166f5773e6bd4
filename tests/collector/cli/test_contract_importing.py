from datetime import UTC, datetime, timedelta

import yaml

from tests.support.warehouses import Warehouse


def test_a_draft_of_a_live_table_passes_on_it_until_the_table_breaks_it(hopwatch, postgres):
    warehouse, now = Warehouse(postgres.new_database()), datetime.now(UTC)
    rows = [(n, 7, n or None, now - timedelta(days=n)) for n in range(14)]
    warehouse.table(
        'id bigint, shop_id int, "Net: amount" numeric(9, 2), created_at timestamptz', rows, "orders"
    )
    warehouse.execute("ALTER TABLE orders ADD tags text[], ADD body jsonb, ADD token uuid, ADD took interval")
    hopwatch.configure(warehouses={"dwh": {"url": warehouse.url}})
    assert hopwatch.run("contract", "import", "public.orders", "-o", "orders.yaml").returncode == 0
    draft = yaml.safe_load((hopwatch.folder / "orders.yaml").read_text())
    columns = draft["schema"][0]["properties"]
    assert [each["name"] for each in columns if each.get("required")] == ["id", "shop_id", "created_at"]
    assert [each["name"] for each in columns if each.get("unique")] == ["id"]
    assert draft["slaProperties"][0]["element"] == "orders.created_at"
    assert {each["status"] for each in hopwatch.json("contract", "test", "orders.yaml")["results"]} == {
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
    assert [each.name for each in written] == ["a.odcs.yaml", "b.odcs.yaml"]
    written[1].write_text("edited")
    again = hopwatch.run("contract", "import", "shop", "--output", "contracts")
    assert (again.returncode, "--force" in again.stderr, written[1].read_text()) == (2, True, "edited")
