import json

from tests.support.contracts import DuckWarehouse, contract_text, custom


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
        (each["dataset"], each["check"], each["status"], each["value"]) for each in answer["results"]
    ] == [
        ("t", "t.schema", "pass", 0),
        ("t", "has id", "fail", 1),
    ]
    assert [each["name"] for each in answer["not_enforced"]] == ["prose"]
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
