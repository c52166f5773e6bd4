"""What is handed to the cloud drivers, against their real signatures. Nothing here connects."""

import inspect
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from unittest.mock import MagicMock, create_autospec

import pytest

from monitors.warehouses.registry import WarehouseConfig


def connect(url):
    engine = WarehouseConfig(url=url).engine
    return engine, engine.connect(timedelta(seconds=90))


def arguments(monkeypatch, driver, url):
    monkeypatch.setattr(driver, "connect", MagicMock())
    connect(url)
    return driver.connect.call_args.kwargs


def test_snowflake_logs_in_with_a_key_a_role_and_a_tag(monkeypatch):
    driver = pytest.importorskip("snowflake.connector")
    url = "snowflake://reader:phrase@acme-prod/shop?private_key_file=/key.p8&role=READER&query_tag=dq"
    given, known = arguments(monkeypatch, driver, url), driver.connection.DEFAULT_CONFIGURATION
    assert [name for name, value in given.items() if not isinstance(value, known[name][1])] == []
    assert (given["private_key_file_pwd"], given["role"], "password" in given) == ("phrase", "READER", False)
    assert given["session_parameters"].items() >= {("QUERY_TAG", "dq"), ("STATEMENT_TIMEOUT_IN_SECONDS", 90)}


def test_databricks_is_given_only_arguments_that_it_reads(monkeypatch):
    driver = pytest.importorskip("databricks.sql")
    named = inspect.signature(pytest.importorskip("databricks.sql.client").Connection).parameters
    source = "".join(path.read_text() for path in Path(driver.__file__).parent.glob("*.py"))
    given = arguments(monkeypatch, driver, "databricks://token:secret@host.invalid/shop?http_path=/sql/1")
    assert [name for name in given if name not in named and f'"{name}"' not in source] == []
    assert (given["enable_telemetry"], given["session_configuration"]["STATEMENT_TIMEOUT"]) == (False, "90")


def test_redshift_runs_each_query_in_a_read_only_transaction(monkeypatch):
    driver = pytest.importorskip("redshift_connector")
    monkeypatch.setattr(driver, "connect", create_autospec(driver.connect, return_value=MagicMock()))
    engine, connection = connect("redshift://reader:secret@cluster.invalid/shop?sslmode=verify-full")
    cursor = connection.cursor.return_value
    cursor.__enter__.return_value = cursor
    engine.fetch(connection, "SELECT 1")
    assert [each.args[0] for each in cursor.execute.mock_calls] == ["BEGIN READ ONLY", "SELECT 1", "ROLLBACK"]


def test_a_bigquery_job_has_its_limits_and_typed_parameters(monkeypatch):
    driver = pytest.importorskip("google.cloud.bigquery")
    monkeypatch.setattr(driver, "Client", create_autospec(driver.Client))
    engine, client = connect("bigquery://acme/shop?location=EU&maximum_bytes_billed=1000")
    moment = datetime(2026, 10, 1, tzinfo=UTC)
    engine.fetch(client, "SELECT 1", {"a": moment, "b": moment.replace(tzinfo=None), "c": date(2026, 10, 1)})
    job = client.query_and_wait.call_args.kwargs["job_config"]
    assert (int(job.job_timeout_ms), job.maximum_bytes_billed) == (90_000, 1000)
    assert [each.type_ for each in job.query_parameters] == ["TIMESTAMP", "DATETIME", "DATE"]
