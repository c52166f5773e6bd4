"""BigQuery. It has no read-only session: the account's roles are what protects the data."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Any

from lineage.text import first_line, shorten
from monitors.warehouses.engine import Parameters, Rows, TableColumn, TimeKind, Unit, WarehouseError
from monitors.warehouses.quoting import quote_name
from monitors.warehouses.standard import SignalsRefusedError, StandardEngine, kind_of

API_SECONDS = 30
DEFAULT_BYTE_CAP = 10 * 2**30
OPTIONS = ("location", "credentials_path", "maximum_bytes_billed", "billing_project")


class BigQuery(StandardEngine):
    dialect = "bigquery"
    spans_databases = True
    is_metered = True
    nan_equals_itself = False
    table_hides_column = True
    time_types = {"timestamp": TimeKind.AWARE, "datetime": TimeKind.NAIVE, "date": TimeKind.DATE}
    literal_types = {TimeKind.DATE: "DATE", TimeKind.NAIVE: "DATETIME", TimeKind.AWARE: "TIMESTAMP"}
    # Only a filter on these prunes a table that is partitioned by ingestion time.
    pseudo_columns = (TableColumn("_PARTITIONTIME", "TIMESTAMP"), TableColumn("_PARTITIONDATE", "DATE"))

    @property
    def byte_cap(self) -> int:
        """The most that one query may be billed for, or 0 for no cap."""
        given = str(self.url.query.get("maximum_bytes_billed", DEFAULT_BYTE_CAP))
        if not given.isdecimal():
            raise WarehouseError("maximum_bytes_billed in the url must be a number of bytes, or 0 for no cap")
        return int(given)

    def namespace(self) -> str:
        return "bigquery"

    def home(self) -> Sequence[str]:
        return [self.url.host or "", *self.path]

    def full_name(self, parts: Sequence[str]) -> Sequence[str]:
        # One pair of backticks may hold the whole name.
        return super().full_name(".".join(parts).split("."))

    def connect(self, timeout: timedelta) -> Any:
        bigquery, options = self.driver("google.cloud.bigquery"), self.options()
        # A misspelt limit on cost must not pass unnoticed.
        if unknown := set(options) - set(OPTIONS):
            raise WarehouseError(f"the url has {min(unknown)}; its options are: {', '.join(OPTIONS)}")
        self._timeout = timeout.total_seconds()
        place = {
            "project": options.get("billing_project", self.url.host),
            "location": options.get("location"),
        }
        client = (
            bigquery.Client.from_service_account_json(options["credentials_path"], **place)
            if "credentials_path" in options
            else bigquery.Client(**place)
        )
        # The client connects lazily, and an outage must show here to count as one. This query is free.
        self.run(client, "SELECT 1", None)
        return client

    def connect_seconds(self, timeout: timedelta) -> float:
        return API_SECONDS + super().connect_seconds(timeout)

    def run(self, connection: Any, sql: str, parameters: Parameters | None) -> Rows:
        bigquery = self.driver("google.cloud.bigquery")
        job = bigquery.QueryJobConfig(
            job_timeout_ms=round(self._timeout * 1000),
            labels={"application": "hopwatch"},
            query_parameters=[
                bigquery.ScalarQueryParameter(name, self.literal_types[kind_of(value)], value)
                for name, value in (parameters or {}).items()
            ],
        )
        if self.path:
            job.default_dataset = ".".join(self.home())
        if self.byte_cap:
            job.maximum_bytes_billed = self.byte_cap
        try:
            rows = connection.query_and_wait(
                sql,
                job_config=job,
                api_timeout=API_SECONDS,
                wait_timeout=self._timeout + API_SECONDS,
                # By default the client retries for many minutes. The next poll is our retry.
                retry=bigquery.DEFAULT_RETRY.with_timeout(API_SECONDS),
                job_retry=None,
            )
        except Exception as error:
            if refusal := _refusal(error, "bytesBilledLimitExceeded"):
                raise WarehouseError(
                    f"the query would be billed for more than the cap of {self.byte_cap:,} bytes. "
                    "Give the check a window, or raise maximum_bytes_billed in the warehouse's url "
                    f"(0 removes the cap). BigQuery said: {refusal}"
                ) from error
            raise
        return [tuple(row.values()) for row in rows]

    def placeholder(self, name: str, value: date | datetime) -> str:
        # Quoted, because `end` is a reserved word.
        return f"@`{name}`"

    def columns_source(self, name: Sequence[str] | None) -> str:
        place = quote_name(name[:2], self.dialect) if name else self._region
        # Pseudo-columns such as _PARTITIONTIME cannot be selected without an alias.
        return f"SELECT * FROM {place}.INFORMATION_SCHEMA.COLUMNS WHERE is_hidden = 'NO'"

    def views_source(self, name: Sequence[str]) -> str:
        return f"{quote_name(name[:2], self.dialect)}.INFORMATION_SCHEMA.VIEWS"

    def functions_query(self, parts: Sequence[str]) -> str | None:
        return (
            "SELECT routine_schema, routine_name, CASE WHEN routine_body = 'SQL' THEN routine_definition END "
            f"FROM {self._region}.INFORMATION_SCHEMA.ROUTINES"
        )

    def signals(self, connection: Any) -> Rows:
        try:
            return self.fetch(
                connection,
                "SELECT project_id, table_schema, table_name, total_rows, storage_last_modified_time, NULL "
                f"FROM {self._region}.INFORMATION_SCHEMA.TABLE_STORAGE WHERE NOT deleted",
            )
        except Exception as error:
            if refusal := _refusal(error, "invalid", "invalidQuery", "accessDenied", "notFound"):
                raise SignalsRefusedError(
                    "BigQuery refuses to read TABLE_STORAGE, so only columns are watched. Turn on the "
                    "project's option enable_info_schema_storage for this region, and give our account the "
                    f"role bigquery.metadataViewer on the project. BigQuery said: {refusal}"
                ) from error
            raise

    def is_among(self, key_sql: str, query: str) -> str:
        # The subquery of IN must have one column, so several become a struct.
        return f"({key_sql}) IN (SELECT ({key_sql}) FROM ({query}) AS hopwatch_keys)"

    def matches(self, column_sql: str, pattern: str) -> str:
        return f"REGEXP_CONTAINS(CAST({column_sql} AS STRING), {self.text(pattern)})"

    def as_float(self, sql: str) -> str:
        return f"CAST({sql} AS FLOAT64)"

    def time_literal(self, value: date | datetime, kind: TimeKind) -> str:
        return f"{self.literal_types[kind]} '{value}'"

    def truncated(self, column_sql: str, kind: TimeKind, unit: Unit, zone: str) -> str:
        local = (
            f"DATETIME({column_sql}, {self.text(zone)})"
            if kind is TimeKind.AWARE
            else f"CAST({column_sql} AS DATETIME)"
        )
        return f"DATETIME_TRUNC({local}, {unit.upper()})"

    @property
    def _region(self) -> str:
        return quote_name(
            [self.home()[0], f"region-{self.options().get('location', 'us').lower()}"], self.dialect
        )


def _refusal(error: Exception, *reasons: str) -> str | None:
    """BigQuery's own words, if it gave one of these reasons. The exception's text has the job's id too."""
    for detail in getattr(error, "errors", None) or ():
        if isinstance(detail, dict) and detail.get("reason") in reasons:
            return shorten(first_line(detail.get("message") or detail["reason"]), 300)
    return None
