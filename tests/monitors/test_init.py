from datetime import UTC, datetime, time, timedelta

import pytest

from collector.cli.server import init
from collector.clock import now
from monitors.checks.runner import run_checks
from monitors.config.loader import load_config
from monitors.config.settings import monitors_of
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
    assert {dataset.time_column for dataset in config.datasets} == {"ordered_at", "when: #"}
    judged = run_checks(config.warehouses, monitors_of(config), now())
    assert {result.result.status for result in judged} <= {"pass", "learning"}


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


@pytest.mark.parametrize("kind", ["date", "timestamp"])
@pytest.mark.parametrize("lag", [1, 2, 3])
def test_a_late_daily_load_raises_no_alarm_before_the_next(warehouse, tmp_path, kind, lag):
    today = datetime.combine(now().date(), time())
    days = [today - timedelta(days=n) for n in range(lag, 30)]
    warehouse.table(f"day {kind}", [day.date() if kind == "date" else day for day in days] * 50)
    init(warehouse.url, config=tmp_path / "h.yaml")
    config, before_next = (
        load_config(tmp_path / "h.yaml", {}),
        today.replace(tzinfo=UTC) + timedelta(hours=47),
    )

    def statuses(at):
        return [monitor.result.status for monitor in run_checks(config.warehouses, monitors_of(config), at)]

    assert statuses(before_next) == ["pass", "pass"]
    assert statuses(before_next + timedelta(hours=2)) == ["fail", "fail"]


def test_an_infinite_time_does_not_hide_a_table(postgres, tmp_path):
    warehouse = Warehouse(postgres.new_database())
    warehouse.table("ts timestamptz", ["infinity", *(now() - timedelta(days=n) for n in range(20))])
    init(warehouse.url, config=tmp_path / "h.yaml")
    assert load_config(tmp_path / "h.yaml", {}).datasets


def test_a_variable_that_overrides_the_given_url_is_pointed_out(tmp_path, monkeypatch, capsys):
    warehouse = Warehouse(f"sqlite:///{tmp_path}/w.db")
    warehouse.table("id int")
    monkeypatch.setenv("WAREHOUSE_URL", "sqlite:///other.db")
    init(warehouse.url, config=tmp_path / "h.yaml")
    assert "holds another URL" in capsys.readouterr().out


def test_a_duckdb_schema_may_be_named_like_its_file(tmp_path):
    with pytest.importorskip("duckdb").connect(tmp_path / "shop.duckdb") as connection:
        connection.execute(
            "CREATE SCHEMA shop; CREATE TABLE shop.shop.t AS SELECT now() - to_days(n) ts FROM range(20) r(n)"
        )
    init(f"duckdb:///{tmp_path}/shop.duckdb", config=tmp_path / "h.yaml")
    assert [dataset.table for dataset in load_config(tmp_path / "h.yaml", {}).datasets] == ["shop.t"]
