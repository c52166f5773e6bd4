"""Contracts, gates and quarantine in a real Chromium, against the real server."""

import subprocess
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.support.events import NAMESPACE, dataset, run
from tests.support.facets import mapping
from tests.support.ports import wait_for
from tests.support.warehouses import Warehouse

expect.set_options(timeout=20_000)

MARKUP = "<img src=x onerror=alert(1)>{{7*7}}"
LOG_URL = "http://127.0.0.1:1/dags/shop/runs/r1/tasks/gate"
ORDERS = """\
# Agreed with finance.
apiVersion: v3.1.0
kind: DataContract
id: orders
version: 1.0.0
status: active
x-cost-centre: 42
schema:
  - name: orders
    properties:
      - name: id
      - name: amount
      - name: status
        quality:
          - name: known_status
            metric: invalidValues
            arguments:
              validValues: [paid]
            mustBe: 0
"""


@pytest.fixture
def settings(hopwatch):
    warehouse = Warehouse(f"sqlite:///{hopwatch.folder}/warehouse.db")
    rows = [(1, 5, "paid"), (2, None, MARKUP), (3, 7, "lost"), (4, 8, "lost")]
    warehouse.table("id integer, amount real, status text", rows, "orders")
    return {
        "warehouses": {"dwh": {"url": warehouse.url, "namespace": NAMESPACE}},
        "datasets": [{"table": "revenue", "owner": "finance"}],
    }


@pytest.fixture
def shop(hopwatch, settings):
    hopwatch.configure(**settings)
    hopwatch.serve()
    assert save(hopwatch, ORDERS).status_code == 303
    return hopwatch


def save(hopwatch, text, base=0, **options):
    form = {"text": text, "began": "orders", "base": base, "action": "save"}
    return hopwatch.http.post("/contract-editor", data=form, **options)


def text_of(hopwatch):
    return hopwatch.get("contracts/orders")["text"]


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    expect(page.locator("form[aria-busy]")).to_have_count(0)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_contract_is_edited_its_breaking_change_is_seen_and_a_row_is_triaged(shop, page):
    revenue = dataset("revenue", columnLineage=mapping(total="orders.amount"))
    shop.post(run(datetime.now(UTC), "sum", ["orders"], [revenue]))
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{shop.url}/contracts")
    page.get_by_role("link", name="orders").click()
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Required: id").check()
    press(page, "Remove the column amount")
    press(page, "Preview")
    expect(page.locator("#preview")).to_contain_text(MARKUP)
    press(page, "Save")
    expect(page.locator("#changes")).to_contain_text("breaking")
    expect(page.locator("#changes")).to_contain_text("revenue: total · finance")
    assert fits(page)
    assert text_of(shop) == ORDERS
    page.faults.clear()
    page.get_by_label("I accept these breaking changes").check()
    press(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("Saved as version 2")
    assert text_of(shop) == ORDERS.replace("- name: amount", "  required: true")

    task = {"dag_id": "shop", "run_id": "r1", "task_id": "gate", "log_url": LOG_URL}
    shop.http.post("/api/v1/gates", json={"contract": "orders", "mode": "quarantine", "run": task})
    wait_for(lambda: shop.get("quarantine")["total"])
    page.goto(f"{shop.url}/contracts/orders")
    expect(page.get_by_role("link", name="Open in Airflow")).to_have_attribute("href", LOG_URL)
    assert fits(page)
    page.get_by_role("link", name="3 rows quarantined").click()
    page.get_by_label("State").select_option("open")
    press(page, "Filter")
    page.get_by_role("row").filter(has_text=MARKUP).get_by_role("checkbox").check()
    assert fits(page)
    page.get_by_label("Note").fill("A test order")
    press(page, "Resolve selected")
    expect(page.get_by_role("status")).to_contain_text("Resolved 1 row.")
    (resolved,) = shop.get("quarantine", state="resolved")["rows"]
    assert (resolved["row"]["id"], resolved["note"]) == (2, "A test order")

    stale = page.locator("[name=seen]").input_value()
    page.goto(f"{shop.url}/quarantine/{resolved['id']}")
    expect(page.locator("dl.values")).to_contain_text(MARKUP)
    press(page, "Reopen")
    unseen = shop.http.post("/quarantine?dataset=orders", data={"action": "resolve-all", "seen": stale})
    assert (unseen.status_code, shop.get("quarantine")["total"]) == (400, 3)
    press(page, "Resolve all 3")
    expect(page.locator("main")).to_contain_text("No open row matches")


def test_an_edit_survives_bad_yaml_a_conflict_and_a_server_that_is_down(shop, page):
    ours, theirs = ORDERS.replace("[paid]", "[paid, lost]"), ORDERS.replace("42", "43")
    page.goto(f"{shop.url}/contract-editor?id=orders")
    press(page, "YAML")
    source = page.get_by_label("Contract YAML")
    source.fill(broken := f"\n{ORDERS}</textarea>: [")
    press(page, "Form")
    expect(page.locator("#validation")).to_contain_text("not valid YAML")
    expect(source).to_have_value(broken)

    source.fill(ours)
    assert save(shop, theirs, 1).status_code == 303
    assert save(shop, ours, 1).status_code == 409
    press(page, "Save")
    expect(page.locator("#conflict")).to_contain_text("+x-cost-centre: 43")
    expect(source).to_have_value(ours)
    press(page, "Merge theirs into mine")
    press(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("Saved as version 3")
    assert text_of(shop) == ours.replace("42", "43")
    assert save(shop, ORDERS, 3, headers={"Origin": "http://127.0.0.1:1"}).status_code == 403

    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Owner").fill("sales")
    page.wait_for_load_state()  # Its script must be there before the server goes.
    shop.kill()
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Your text is still here")
    expect(page.get_by_label("Owner")).to_have_value("sales")
    page.faults[:] = [fault for fault in page.faults if "Failed to load resource" not in fault]


def test_a_new_contract_is_drafted_from_a_table_and_proposed(hopwatch, settings, page):
    def git(*arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.run(command, cwd=hopwatch.folder, check=True, capture_output=True, text=True).stdout

    (hopwatch.folder / "contracts").mkdir()
    git("init", "-b", "main")
    git("commit", "--allow-empty", "-m", "Start")
    hopwatch.configure(**settings, contracts={"folder": "contracts"})
    page.goto(f"{hopwatch.serve().url}/contracts")
    page.get_by_role("link", name="New contract").click()
    page.get_by_label("Table to draft from").fill("orders")
    page.get_by_label("Table to draft from").press("Enter")
    page.get_by_label("Kind of new rule").select_option("valueRange")
    page.get_by_label("Column of new rule").select_option(label="amount")
    press(page, "Add rule")
    page.get_by_label("Greater than").last.fill("0.5")
    press(page, "Propose")
    branch, path = page.get_by_role("status").locator("code").all_inner_texts()
    assert "mustBeGreaterThan: 0.5" in git("show", f"{branch}:{path}")


def test_a_new_id_renames_the_contract_and_its_checks_keep_their_names(shop, page):
    page.goto(f"{shop.url}/contract-editor?id=orders")
    page.get_by_label("Id", exact=True).fill("shop_orders")
    press(page, "Check changes")
    expect(page.locator("#renamed")).to_contain_text("Saving renames it")
    press(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("Saved as version 1")
    checks = {
        contract["id"]: [rule["check"] for rule in contract["rules"]]
        for contract in shop.get("contracts")["contracts"]
    }
    assert (checks["orders"], "known_status" in checks["shop_orders"]) == ([], True)


def dbt_file(*models):
    column = "    columns:\n      - {name: id, tests: [not_null]}\n"
    return "models:\n" + "".join(f"  - name: {model}\n{column}" for model in models)


def test_dbt_tests_are_imported_in_the_browser_and_a_missing_table_fails_a_preview(shop, page):
    page.goto(f"{shop.url}/contract-editor")
    page.get_by_text("Start from dbt's tests").click()
    chosen = {"name": "schema.yml", "mimeType": "text/yaml", "buffer": dbt_file("a", "b").encode("utf-16")}
    page.get_by_label("A schema.yml").set_input_files(chosen)
    expect(page.get_by_label("Or its text")).to_have_value(dbt_file("a", "b"))
    press(page, "Import")
    expect(page.get_by_label("Id", exact=True)).to_have_value("a_b")
    bare = ORDERS[: ORDERS.index("    properties")].replace("- name: orders", "- name: nowhere")
    (result,) = shop.http.post("/api/v1/contracts/preview", json={"text": bare}).json()["results"]
    assert (result["dataset"], result["status"]) == ("nowhere", "error")


def test_two_files_named_schema_yml_make_two_contracts_and_none_replaces_another_by_chance(shop):
    for folder, models in (("one", "ab"), ("two", "cd")):
        (shop.folder / folder).mkdir()
        (shop.folder / folder / "schema.yml").write_text(dbt_file(*models))
        shop.run("contract", "import", f"{folder}/schema.yml", "-o", f"{folder}.yaml")
        assert shop.run("contract", "publish", f"{folder}.yaml").returncode == 0
    assert [contract["id"] for contract in shop.get("contracts")["contracts"]] == ["a_b", "c_d", "orders"]
    (shop.folder / "two.yaml").write_text(
        (shop.folder / "two.yaml").read_text().replace("id: c_d", "id: orders")
    )
    assert "would stop monitoring" in shop.run("contract", "publish", "two.yaml").stderr
