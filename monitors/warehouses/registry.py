"""The engines that can be polled, and a warehouse's entry in the config."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator
from sqlalchemy import exc, make_url

from lineage.names import Name
from monitors.validation import Cadence, OneOrMore, Section, Text
from monitors.warehouses.bigquery import BigQuery
from monitors.warehouses.clickhouse import ClickHouse
from monitors.warehouses.databricks import Databricks
from monitors.warehouses.duckdb import DuckDb
from monitors.warehouses.engine import Engine
from monitors.warehouses.mysql import MySql
from monitors.warehouses.postgres import Postgres
from monitors.warehouses.redshift import Redshift
from monitors.warehouses.snowflake import Snowflake
from monitors.warehouses.sqlite import Sqlite
from monitors.warehouses.trino import Trino
from sql.store import SPLIT_PASSWORD, splits_password

ENGINES: dict[str, type[Engine]] = {
    "postgresql": Postgres,
    "postgres": Postgres,
    "sqlite": Sqlite,
    "duckdb": DuckDb,
    "mysql": MySql,
    "mariadb": MySql,
    "clickhouse": ClickHouse,
    "trino": Trino,
    "snowflake": Snowflake,
    "bigquery": BigQuery,
    "databricks": Databricks,
    "redshift": Redshift,
}

_PART = re.compile(r'"([^"]+)"|`([^`]+)`|([^.]+)')


class WatchConfig(Section):
    """Which of a warehouse's tables get automatic monitors."""

    tables: OneOrMore | None = None
    exclude: OneOrMore | None = None
    lineage: bool = True
    # Whether a table is counted after each write.
    loads: bool = True
    every: Cadence = timedelta(minutes=15)

    @property
    def is_on(self) -> bool:
        return bool(self.tables) or self.lineage

    @property
    def reads_per_day(self) -> float:
        return timedelta(days=1) / self.every

    def lists(self, parts: Sequence[str]) -> bool:
        return any(matches_pattern(pattern, parts) for pattern in self.tables or ())

    def allows(self, parts: Sequence[str]) -> bool:
        is_excluded = any(matches_pattern(pattern, parts) for pattern in self.exclude or ())
        return not is_excluded and (self.lineage or self.lists(parts))


def matches_pattern(pattern: str, parts: Sequence[str]) -> bool:
    """A pattern of two steps is held against the last two steps of the name, in any letter case."""
    tail = parts[-(pattern.count(".") + 1) :]
    return fnmatchcase(".".join(tail).lower(), pattern.lower())


def _spelled_out(value: object) -> object:
    if isinstance(value, bool):
        return {"tables": "*"} if value else {"lineage": False}
    if not isinstance(value, str | list):
        return value
    patterns = [value] if isinstance(value, str) else value
    barred = [pattern for pattern in patterns if isinstance(pattern, str) and pattern.startswith("!")]
    return {
        "tables": [pattern for pattern in patterns if pattern not in barred] or None,
        "exclude": [pattern[1:] for pattern in barred] or None,
    }


Watch = Annotated[WatchConfig, BeforeValidator(_spelled_out)]


def table_parts(table: str) -> list[str]:
    return ["".join(groups) for groups in _PART.findall(table)] or [table]


def engine_at(address: SecretStr) -> Engine:
    try:
        url = make_url(address.get_secret_value())
    except (exc.ArgumentError, ValueError):
        raise ValueError(
            "url is not a database URL such as postgresql://user:password@host/database"
        ) from None
    if splits_password(url):
        raise ValueError(f"url {SPLIT_PASSWORD}")
    if url.get_backend_name() not in ENGINES:
        raise ValueError(f"{url.get_backend_name()} cannot be polled; use one of: {', '.join(ENGINES)}")
    return ENGINES[url.get_backend_name()](url)


class WarehouseConfig(Section):
    url: SecretStr
    namespace: Text | None = None
    timeout: Cadence = timedelta(seconds=300)
    concurrency: Annotated[int, Field(ge=1, le=32)] = 2
    watch: Watch = WatchConfig()
    dbt_freshness: bool = True

    @cached_property
    def engine(self) -> Engine:
        return engine_at(self.url)

    def dataset_name(self, table: str) -> Name:
        return Name(
            self.namespace or self.engine.namespace(), ".".join(self.engine.full_name(table_parts(table)))
        )

    @model_validator(mode="before")
    @classmethod
    def _is_left_alone_where_polls_harm(cls, entry: object) -> object:
        if not isinstance(entry, dict):
            return entry
        url = entry.get("url")
        # A bad URL is reported by the checks that follow.
        with suppress(ValueError):
            engine = engine_at(url if isinstance(url, SecretStr) else SecretStr(str(url)))
            if engine.cost_of_watching:
                unwatched = {"lineage": False, "loads": False}
                return {"watch": unwatched, "dbt_freshness": not engine.locks_out_writers} | entry
        return entry

    @model_validator(mode="after")
    def _has_an_engine(self) -> Self:
        _ = self.engine
        return self
