import json
import time
from datetime import datetime
from typing import get_args
from zoneinfo import ZoneInfo

import pytest

from lineage.timestamps import as_datetime
from monitors.checks.periods import TimeColumn
from monitors.checks.runner import run_checks
from monitors.checks.views import is_view_of
from monitors.config.check_types import AnyCheck
from monitors.config.loader import parse_config
from monitors.config.settings import monitors_of
from monitors.warehouses.engine import WarehouseError
from monitors.warehouses.session import Session
from monitors.warehouses.standard import StandardEngine
from tests.monitors.warehouses.shop import CASES, IN_PERIOD, NOW, ODD_COLUMN, ODD_TABLE, TABLES
from tests.support.events import at


@pytest.fixture
def session(testbed):
    with testbed.session() as opened:
        yield opened


def test_every_type_of_check_has_a_case():
    checks = get_args(get_args(AnyCheck)[0])
    types = {name for check in checks for name in get_args(check.model_fields["type"].annotation)}
    assert types == {check["type"] for _, check, _, _ in CASES}


@pytest.mark.parametrize(
    ("table", "check", "status", "value"), CASES, ids=[case[1]["type"] for case in CASES]
)
def test_a_check_gives_the_exact_answer(testbed, table, check, status, value):
    result = testbed.evaluate(check, NOW, table=table)
    assert (result.status, result.value) == (status, value), result.message


def test_rules_with_different_scopes_share_one_scan(testbed, monkeypatch):
    checks = [
        {"type": "not_null", "column": "code", "window": "yesterday", "sample": 0},
        {"type": "pattern", "column": "code", "pattern": "AB", "sample": 0},
        {"type": "max", "column": "amount", "max": 11, "where": "id < 5"},
        {"type": "row_count", "where": "id > 5"},
    ]
    asked, rows = [], Session.rows
    monkeypatch.setattr(Session, "rows", lambda *given: asked.append(given) or rows(*given))
    config = parse_config(json.dumps(testbed.config(*checks)).encode(), "config", {})
    evaluations = run_checks(config.warehouses, monitors_of(config), at(NOW))
    assert ([evaluation.result.value for evaluation in evaluations], len(asked)) == ([1, 2, 10.5, 0], 1)


@pytest.mark.parametrize("sql", ["INSERT INTO customers VALUES (7, 'x')", "DROP TABLE customers"])
@pytest.mark.parametrize("form", ["{}", "SELECT 1; {}", "WITH x AS (SELECT 1) {}"])
def test_a_query_cannot_write(session, form, sql):
    with pytest.raises(WarehouseError):
        session.rows(form.format(sql))
    assert session.rows("SELECT count(*) FROM customers") == [(3,)]


def test_the_engine_itself_refuses_a_write(testbed, session, monkeypatch):
    if testbed.dialect == "snowflake":
        pytest.skip("Snowflake has no read-only session")
    monkeypatch.setattr(StandardEngine, "fetch", lambda self, *given: self.run(*given))
    with pytest.raises(WarehouseError, match=r"(?i)read.?only"):
        session.rows("INSERT INTO customers VALUES (7, 'x')")


def test_the_timeout_stops_a_query(testbed):
    if testbed.dialect == "snowflake":
        pytest.skip("fakesnow ignores timeouts")
    tables = ", ".join(f"events {letter}" for letter in "abcde")
    endless = (
        f"SELECT count(*) FROM {tables} WHERE length(coalesce(a.kind, b.kind, c.kind, d.kind, e.kind)) > 0"
    )
    with testbed.session(timeout="1s") as session:
        session.try_to_connect()
        with pytest.raises(WarehouseError, match=r"(?i)time"):
            session.rows(endless)
        assert session.rows("SELECT 1") == [(1,)]


def test_odd_names_are_quoted_and_case_is_forgiven(testbed):
    check = {"type": "not_null", "column": ODD_COLUMN.upper(), "window": "yesterday"}
    result = testbed.evaluate(check, NOW, table=ODD_TABLE.lower(), time_column="group")
    assert result.value == 1, result.message
    assert list(result.sample[0].values()) == [None, "2026-10-01"]


@pytest.mark.parametrize("table", ["absent", "t' OR '1' = '1", "t\\"])
def test_a_missing_table_is_named(testbed, table):
    result = testbed.evaluate({"type": "row_count"}, NOW, table=table)
    assert (result.status, f"has no table {table}" in result.message) == ("error", True), result.message


@pytest.mark.parametrize(
    ("column", "zone", "unit", "starts"),
    [
        ("timestamp", "America/New_York", "hour", ["07 23:00", "08 01:00", "08 03:00"]),
        ("timestamp", "America/New_York", "day", ["07 00:00", "08 00:00", "08 00:00"]),
        ("timestamp", "Asia/Kolkata", "hour", ["08 10:00", "08 12:00", "08 13:00"]),
        ("wall", "Asia/Tokyo", "hour", ["08 04:00", "08 06:00", "08 07:00"]),
        ("dt", "America/New_York", "day", ["08 00:00"] * 3),
    ],
)
def test_buckets_follow_the_datasets_clock(testbed, session, column, zone, unit, starts):
    if (testbed.dialect, column) == ("clickhouse", "wall"):
        pytest.skip("ClickHouse has no time without a zone")
    table = session.table("times")
    found = table.column(column)
    clock = TimeColumn(session, found.name, session.time_kind(table, found), ZoneInfo(zone))
    rows = session.rows(f"SELECT {clock.truncated(unit)} FROM {table.sql}")
    assert sorted(f"{as_datetime(row):%d %H:%M}" for (row,) in rows) == starts


@pytest.mark.parametrize(("column", "minutes"), [("timestamp", 1710), ("wall", 2250), ("dt", 1260)])
def test_age_follows_the_kind_of_column(testbed, column, minutes):
    if (testbed.dialect, column) == ("clickhouse", "wall"):
        pytest.skip("ClickHouse has no time without a zone")
    check, place = {"type": "freshness", "max_age": "1h"}, {"table": "times", "timezone": "Asia/Tokyo"}
    result = testbed.evaluate(check, "2026-03-09T12:00:00Z", time_column=column, **place)
    assert result.value == minutes, result.message


def test_parameters_keep_their_zone(testbed, session):
    if testbed.dialect != "sqlite":
        assert testbed.evaluate({"type": "query", "query": IN_PERIOD}, NOW, timezone="Asia/Tokyo").value == 3
    moment = datetime.fromisoformat("2026-03-08 06:30")
    sql = "SELECT count(*) FROM times WHERE wall >= :local_start AND dt = :start_date"
    assert session.rows(sql, {"local_start": moment, "start_date": moment.date()}) == [(2,)]


def test_the_catalog_lists_tables_under_their_full_names(session):
    listed = {".".join(entry.parts).lower(): entry.columns for entry in session.catalog()}
    for name, (columns, _) in TABLES.items():
        found = listed[".".join(session.engine.full_name([name])).lower()]
        assert found == session.table(name).columns
        assert [row.name.lower() for row in found] == [column.lower() for column in columns]
    assert not [name for name in listed if "information_schema" in name]


def test_a_write_changes_the_tables_signal(testbed):
    def signal():
        with testbed.session() as session:
            (entry,) = (entry for entry in session.catalog() if entry.parts[-1].lower() == "growing")
        return entry.row_count, entry.modified_at, entry.write_signal

    if testbed.dialect not in ("duckdb", "mysql", "clickhouse"):
        pytest.skip("no signal that moves at once")
    testbed.load("growing", {"id": "int"}, [])
    before = signal()
    testbed.add("growing", [(1,), (2,)])
    after = signal()
    assert after != before
    assert after[0] == 2 or abs(after[1].timestamp() - time.time()) < 60


def test_a_view_is_traced_to_its_table(testbed, session):
    testbed.execute("CREATE VIEW inner_view AS SELECT * FROM customers")
    testbed.execute("CREATE VIEW outer_view AS SELECT * FROM inner_view")
    try:
        view, customers, other = map(session.table, ("outer_view", "customers", "t"))
        pairs = (view, customers), (view, other), (other, customers)
        assert [is_view_of(session, *pair) for pair in pairs] == [True, False, False]
    finally:
        testbed.execute("DROP VIEW outer_view")
        testbed.execute("DROP VIEW inner_view")
