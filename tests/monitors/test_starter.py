from datetime import timedelta

import pytest

from collector.cli.starting import init
from collector.clock import now
from monitors.checks.runner import run_checks
from monitors.config.loading import load_config
from monitors.config.wiring import monitors_of
from sql.errors import InputError
from tests.support.warehouses import Warehouse


def test_the_starter_checks_live_tables_by_business_time_and_passes(warehouse, tmp_path):
    days = [(now() - timedelta(days=n)).replace(tzinfo=None) for n in range(1, 30)]
    columns = "updated_at timestamp, _loaded_at timestamp, ordered_at timestamp"
    warehouse.table(columns, [(day, day, day) for day in days], "orders")
    warehouse.table("created_at timestamp", ["2020-01-01 00:00:00"], "countries")
    warehouse.table("birth_date date", name="people")
    warehouse.table('"when: #" timestamp', days, '"Odd: ${NAME}.x"')
    init(warehouse.url, config=tmp_path / "h.yaml")
    config = load_config(tmp_path / "h.yaml", {})
    assert {each.time_column for each in config.datasets} == {"ordered_at", "when: #"}
    judged = run_checks(config.warehouses, monitors_of(config), now())
    assert {each.verdict.status for each in judged} <= {"pass", "learning"}


@pytest.mark.parametrize("is_from_variable", [False, True])
def test_no_password_is_written(postgres, tmp_path, monkeypatch, is_from_variable):
    url = postgres.new_database().replace("postgres@", "postgres:hunter2@") + "?sslpassword=hunter2"
    monkeypatch.setenv("WAREHOUSE_URL", url)
    init(None if is_from_variable else url, config=tmp_path / "h.yaml")
    assert "hunter2" not in (tmp_path / "h.yaml").read_text()
    assert load_config(tmp_path / "h.yaml", {"WAREHOUSE_URL": url} if is_from_variable else {}).warehouses


def test_a_file_is_replaced_only_when_asked(tmp_path):
    warehouse, path = Warehouse(f"sqlite:///{tmp_path}/w.db"), tmp_path / "h.yaml"
    warehouse.table("id int")
    path.write_text("mine")
    with pytest.raises(InputError, match="--force"):
        init(warehouse.url, config=path)
    with pytest.raises(InputError, match="Nothing was written"):
        init(f"sqlite:///{tmp_path}/none.db", config=path, force=True)
    assert path.read_text() == "mine"
    init(warehouse.url, config=path, force=True)
    assert load_config(path, {}).warehouses["dwh"].watch.tables == ("*",)
