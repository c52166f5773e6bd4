"""The cloud engines' real drivers, against servers on loopback that speak their protocols."""

import gzip
import json
import os
import re
import threading
from contextlib import contextmanager
from datetime import UTC, date, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import psycopg
import pytest

from monitors.warehouses.engine import UnreachableError, WarehouseError
from monitors.warehouses.registry import ENGINES
from tests.monitors.anomaly.test_catalog_poll import check
from tests.monitors.warehouses.proxy import proxy_to
from tests.monitors.warehouses.shop import NOW
from tests.monitors.warehouses.test_session import assert_exits_after, session_on
from tests.monitors.warehouses.testbeds import ScratchWarehouse

MOMENT = datetime(2026, 10, 1, tzinfo=UTC)


@contextmanager
def serving(answer):
    """`answer` turns a path and a body into a status and a body. Nothing is sent while `awake` is clear."""
    awake, paths = threading.Event(), []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            paths.append(self.path.partition("?")[0])
            awake.wait()
            status, reply = answer(paths[-1], gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body)
            data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        awake.set()
        try:
            yield SimpleNamespace(port=server.server_port, awake=awake, paths=paths)
        finally:
            awake.set()
            server.shutdown()


@pytest.fixture
def bigquery(monkeypatch):
    """One table of 20 GiB, in a project that has not enabled TABLE_STORAGE."""
    pytest.importorskip("google.cloud.bigquery")
    from google.auth.credentials import AnonymousCredentials

    def refusal(reason, message):
        return 400, {
            "error": {"code": 400, "message": message, "errors": [{"reason": reason, "message": message}]}
        }

    def answer(_, body):
        jobs.append(job := json.loads(body))
        row, cap = [1], int(job.get("maximumBytesBilled", 2**63))
        if "TABLE_STORAGE" in job["query"]:
            return refusal(
                "invalid", "INFORMATION_SCHEMA.TABLE_STORAGE hasn't been enabled for project acme."
            )
        if "COLUMNS" in job["query"]:
            row = ["acme", "shop", "t", "id", "INT64"]
        elif "`t`" in job["query"] and cap < 20 * 2**30:
            return refusal("bytesBilledLimitExceeded", f"Query exceeded limit for bytes billed: {cap}.")
        fields = [
            {"name": f"f{n}", "type": "INTEGER" if value == 1 else "STRING"} for n, value in enumerate(row)
        ]
        rows = [{"f": [{"v": str(value)} for value in row]}]
        return 200, {"jobComplete": True, "schema": {"fields": fields}, "rows": rows, "totalRows": "1"}

    jobs = []
    monkeypatch.setattr("google.auth.default", lambda *_, **__: (AnonymousCredentials(), "acme"))
    with serving(answer) as server:
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", f"http://127.0.0.1:{server.port}")
        server.url, server.jobs = "bigquery://acme/shop?location=EU", jobs
        yield server


@pytest.mark.parametrize(
    ("cap", "status", "words"),
    [
        (
            None,
            "error",
            "cap of 10,737,418,240 bytes. Give the check a window, or raise maximum_bytes_billed",
        ),
        (30 * 2**30, "pass", ""),
        (0, "pass", ""),
        ("10GB", "error", "must be a number of bytes"),
    ],
)
def test_bigquery_refuses_a_costly_query_until_the_cap_is_raised(bigquery, cap, status, words):
    url = bigquery.url + ("" if cap is None else f"&maximum_bytes_billed={cap}")
    result = ScratchWarehouse(url, None).evaluate({"type": "row_count", "equals": 1}, NOW)
    assert (result.status, words in result.message) == (status, True), result.message


def test_bigquery_watches_columns_without_table_storage_and_names_the_option(deployment, bigquery):
    deployment.configure(warehouses={"w": {"url": bigquery.url, "watch": True}})
    results = {name: result for (_, name), result in check(deployment, 1).items()}
    assert set(results) == {"auto_freshness", "auto_volume", "auto_schema"}
    assert "error" not in {result.status for result in results.values()}
    assert "enable_info_schema_storage" in results["auto_freshness"].message


def test_bigquery_windows_may_use_ingestion_time(bigquery):
    testbed = ScratchWarehouse(f"{bigquery.url}&maximum_bytes_billed=0", None)
    result = testbed.evaluate({"type": "row_count", "window": "yesterday"}, NOW, time_column="_partitiontime")
    assert result.value == 1, result.message
    assert "`_PARTITIONTIME` >= TIMESTAMP '2026-10-01 00:00:00+00:00'" in bigquery.jobs[-1]["query"]


def test_bigquery_is_sent_the_timeout_and_typed_parameters(bigquery):
    with session_on(bigquery.url, timeout="90s") as session:
        session.rows(
            "SELECT :a, :b, :c", {"a": MOMENT, "b": MOMENT.replace(tzinfo=None), "c": date(2026, 1, 1)}
        )
    job = bigquery.jobs[-1]
    types = {given["name"]: given["parameterType"]["type"] for given in job["queryParameters"]}
    assert (int(job["jobTimeoutMs"]), types) == (90_000, {"a": "TIMESTAMP", "b": "DATETIME", "c": "DATE"})


@pytest.fixture
def snowflake():
    """A database so large that its information schema answers only for one schema at a time."""
    pytest.importorskip("snowflake.connector")

    def rows_for(sql):
        if "schemata" in sql:
            return [["INFORMATION_SCHEMA"], ["RAW"], ["MARTS"]]
        if "information_schema" not in sql:
            return [["1"]]
        for schema in ("RAW", "MARTS"):
            if f"'{schema}'" in sql and "lower(" not in sql:
                return [
                    ["SHOP", schema, "T", *(["ID", "TEXT"] if "column_name" in sql else ["7", None, None])]
                ]
        return None if "lower(" in sql else []

    def answer(path, body):
        data = {}
        if path.endswith("login-request"):
            logins.append(json.loads(body)["data"])
            data = {"token": "t", "masterToken": "m", "sessionId": 1, "parameters": [], "sessionInfo": {}}
            data |= {"validityInSeconds": 3600, "masterValidityInSeconds": 14400}
        elif path.endswith("query-request"):
            if (rows := rows_for(json.loads(body)["sqlText"])) is None:
                message = "Information schema query returned too much data."
                return 200, {
                    "success": False,
                    "code": "090030",
                    "message": message,
                    "data": {"sqlState": "22000"},
                }
            column = {
                "type": "text",
                "nullable": True,
                "length": 99,
                "byteLength": 99,
                "precision": None,
                "scale": None,
            }
            data = {
                "rowtype": [column | {"name": f"C{n}"} for n in range(len(rows[0]) if rows else 5)],
                "rowset": rows,
            }
            data |= {"queryResultFormat": "json", "queryId": "q", "total": len(rows), "returned": len(rows)}
        return 200, {"success": True, "data": data}

    logins = []
    with serving(answer) as server:
        server.url = (
            f"snowflake://reader:phrase@acme-prod/shop?host=127.0.0.1&port={server.port}&protocol=http"
        )
        server.logins = logins
        yield server


def test_snowflake_logs_in_with_a_key_and_sends_no_telemetry(snowflake, tmp_path):
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    key, path = rsa.generate_private_key(65537, 2048), tmp_path / "key.p8"
    locked = forms.BestAvailableEncryption(b"phrase")
    path.write_bytes(key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, locked))
    path.chmod(0o600)
    with session_on(f"{snowflake.url}&private_key_file={path}&query_tag=dq", timeout="90s") as session:
        assert session.rows("SELECT 1") == [("1",)]
    (login,) = snowflake.logins
    settings = login["SESSION_PARAMETERS"]
    assert (login["AUTHENTICATOR"], "phrase" in json.dumps(login)) == ("SNOWFLAKE_JWT", False)
    assert (settings["QUERY_TAG"], int(settings["STATEMENT_TIMEOUT_IN_SECONDS"])) == ("dq", 90)
    assert os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] == "true"
    assert not [path for path in snowflake.paths if "telemetry" in path]


def test_snowflake_reads_a_large_database_by_schema(snowflake):
    with session_on(snowflake.url) as session:
        assert {entry.parts[1]: entry.row_count for entry in session.catalog()} == {"RAW": 7, "MARTS": 7}
        assert session.table("raw.t").sql == '"SHOP"."RAW"."T"'
        with pytest.raises(WarehouseError, match="has no table"):
            session.table("other.t")


@pytest.fixture
def databricks():
    pytest.importorskip("databricks.sql")
    from databricks.sql.thrift_api.TCLIService import TCLIService, ttypes
    from thrift.protocol.TBinaryProtocol import TBinaryProtocol
    from thrift.transport.TTransport import TMemoryBuffer

    fine, handle = ttypes.TStatus(0), ttypes.THandleIdentifier(bytes(16), bytes(16))
    requests = []

    def open_session(request):
        requests.append(request)
        version = ttypes.TProtocolVersion.SPARK_CLI_SERVICE_PROTOCOL_V8
        return ttypes.TOpenSessionResp(
            fine, version, ttypes.TSessionHandle(handle), canUseMultipleCatalogs=True
        )

    def execute(request):
        requests.append(request)
        kind = ttypes.TTypeEntry(ttypes.TPrimitiveTypeEntry(ttypes.TTypeId.INT_TYPE))
        schema = ttypes.TTableSchema([ttypes.TColumnDesc("n", ttypes.TTypeDesc([kind]), 1)])
        rows = ttypes.TRowSet(0, [], [ttypes.TColumn(i32Val=ttypes.TI32Column([1], b"\0"))])
        results = ttypes.TSparkDirectResults(
            ttypes.TGetOperationStatusResp(fine, ttypes.TOperationState.FINISHED_STATE),
            ttypes.TGetResultSetMetadataResp(fine, schema, ttypes.TSparkRowSetType.COLUMN_BASED_SET),
            ttypes.TFetchResultsResp(fine, False, rows),
            ttypes.TCloseOperationResp(fine),
        )
        return ttypes.TExecuteStatementResp(fine, ttypes.TOperationHandle(handle, 0, True), results)

    service = SimpleNamespace(
        OpenSession=open_session,
        ExecuteStatement=execute,
        CloseSession=lambda _: ttypes.TCloseSessionResp(fine),
    )

    def answer(path, body):
        if path != "/sql/1":
            return 404, {}
        reply = TMemoryBuffer()
        TCLIService.Processor(service).process(TBinaryProtocol(TMemoryBuffer(body)), TBinaryProtocol(reply))
        return 200, reply.getvalue()

    with serving(answer) as server:
        place = f"http://127.0.0.1:{server.port}"
        options = f"http_path=/sql/1&server_hostname={place}&_connection_uri={place}/sql/1"
        server.url, server.requests = f"databricks://token:secret@127.0.0.1/shop?{options}", requests
        yield server


def test_databricks_is_sent_the_timeout_and_parameters_and_no_telemetry(databricks):
    with session_on(databricks.url, timeout="90s") as session:
        assert session.rows("SELECT :start", {"start": MOMENT}) == [(1,)]
    opening, query = databricks.requests
    assert (opening.configuration["STATEMENT_TIMEOUT"], opening.initialNamespace.catalogName) == (
        "90",
        "shop",
    )
    assert [given.value.stringValue for given in query.parameters] == ["2026-10-01 00:00:00+00:00"]
    assert not [path for path in databricks.paths if "telemetry" in path]


@pytest.mark.parametrize("engine", ["bigquery", "databricks", "snowflake"])
def test_a_service_that_stops_answering_is_an_outage(request, monkeypatch, engine):
    server = request.getfixturevalue(engine)
    with session_on(server.url) as session:
        session.rows("SELECT 1")
        server.awake.clear()
        monkeypatch.setattr(ENGINES[engine], "connect_seconds", lambda *_: 1)
        monkeypatch.setattr(ENGINES[engine], "answer_seconds", lambda *_: 1)
        with pytest.raises(UnreachableError):
            session.rows("SELECT 2")


def test_a_process_exits_while_databricks_is_silent(databricks):
    assert_exits_after(databricks.url, databricks.awake.clear)


@pytest.fixture
def redshift(postgres_url):
    """PostgreSQL, whose protocol Redshift speaks, behind a proxy that drops Redshift's own login options."""
    pytest.importorskip("redshift_connector")

    def plain_login(message):
        if b"client_protocol_version" not in message:
            # The driver cannot read a packager's note after the server's version.
            return re.sub(
                rb"(?<=server_version\0)([\d.]+)[^\0]*", lambda found: found[1].ljust(len(found[0])), message
            )
        words = message[8:].split(b"\0")
        pairs = zip(words[::2], words[1::2], strict=False)
        kept = b"".join(b"%s\0%s\0" % pair for pair in pairs if pair[0] in (b"user", b"database"))
        return (len(kept) + 9).to_bytes(4) + message[4:8] + kept + b"\0"

    with (
        psycopg.connect(postgres_url, autocommit=True) as admin,
        proxy_to(postgres_url, plain_login) as proxy,
    ):
        proxy.url = proxy.url.replace("postgresql://postgres", "redshift://postgres:unused") + "?ssl=false"
        proxy.execute = admin.execute
        yield proxy


def test_redshift_refuses_a_write_that_a_function_hides(redshift):
    redshift.execute("CREATE SEQUENCE ids")
    with session_on(redshift.url) as session, pytest.raises(WarehouseError, match="read-only transaction"):
        session.rows("SELECT nextval('ids')")


def test_redshift_reads_a_data_share_and_keeps_no_write(redshift):
    redshift.execute("""
        CREATE TABLE written (n int);
        CREATE VIEW svv_all_columns (database_name, schema_name, table_name, column_name, data_type,
            ordinal_position) AS VALUES ('shared', 'raw', 't', 'id', 'integer', 1);
        CREATE FUNCTION shared() RETURNS int LANGUAGE plpgsql AS $$ BEGIN
            IF current_setting('transaction_read_only')::bool THEN
                RAISE 'Failed to incorporate external table "raw"."t" into local catalog.';
            END IF;
            INSERT INTO written VALUES (1);
            RETURN 7;
        END $$""")
    with session_on(redshift.url) as session:
        assert session.table("shared.raw.t").sql == '"shared"."raw"."t"'
        assert session.rows("SELECT shared()") == [(7,)]
    assert redshift.execute("SELECT count(*) FROM written").fetchone() == (0,)


def test_redshift_stops_a_slow_query_and_drops_a_lost_connection(redshift):
    redshift.lose_at = b"4242"
    with session_on(redshift.url, timeout="1s") as session:
        with pytest.raises(WarehouseError, match="statement timeout"):
            session.rows("SELECT 1 FROM pg_sleep(60)")
        with pytest.raises(WarehouseError, match="no answer"):
            session.rows("SELECT 4242")
        assert session.rows("SELECT 1") == [(1,)]
