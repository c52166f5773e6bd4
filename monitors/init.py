"""Inspects a warehouse for `hopwatch init`, and writes a first config from what it finds."""

import glob
import json
import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice

from pydantic import SecretStr, ValidationError
from sqlalchemy import URL

from lineage.forecast.suggestions import UsualTime, usual_times
from lineage.settings import Settings
from lineage.snapshot import open_snapshot
from monitors.anomaly.automatic import table_name
from monitors.contracts.importers.table import Suggestion, suggest, time_columns
from monitors.validation import reason_of
from monitors.warehouses.engine import CatalogEntry, WarehouseError
from monitors.warehouses.registry import WarehouseConfig
from monitors.warehouses.session import Session
from sql.errors import InputError
from sql.store import Store, open_store

INSPECTION_TIMEOUT = timedelta(seconds=20)

MAX_SCHEMAS = 30
_SECRET = re.compile(r"pass|pwd|secret|token|key|credential|auth|conn|dsn", re.IGNORECASE)
_PLAIN = re.compile(r"(?!(null|true|false)$)[a-z_][a-z0-9_.]*")

TEMPLATE = """\
# Written by `hopwatch init`. After editing it, run `hopwatch validate`.

warehouses:
  dwh:
    # Read from the variable {variable}, so that no password is kept here.
    url: {url}
    # Set this if Airflow and dbt know the warehouse by another address.
    # namespace: {namespace}
    # Watched tables learn their freshness, volume and schema from the catalog, and are counted after loads.
    # They warn, and never page. Tables that lineage names are watched too.
{watch}
# Declared checks query the table, replace its automatic ones, and mark it broken when they fail.
# Each time_column is inferred from names and types. It should be business time, not load time.
datasets:
{datasets}
{deadlines}# alerts:
#   routes:
#     - to: https://hooks.example.com/data
"""
WATCH = """\
    {off}watch:
    {off}  tables: [{patterns}]
    {off}  exclude: ["tmp_*", "*_tmp", "*__dbt_backup"]
"""
UNWATCHED = """\
    # It is off here, because {cost}.
{watch}    #   every: 6h
"""


@dataclass(frozen=True)
class Inspection:
    tables: list[CatalogEntry]
    suggestions: list[Suggestion]


def warehouse_at(url: str) -> WarehouseConfig:
    try:
        return WarehouseConfig(url=SecretStr(url), timeout=INSPECTION_TIMEOUT)
    except ValidationError as error:
        raise InputError(reason_of(error.errors()[0])) from None


def inspect(warehouse: WarehouseConfig, limit: int, now: datetime) -> Inspection:
    with closing(Session("given", warehouse)) as session:
        try:
            tables = session.catalog()
        except WarehouseError as error:
            raise InputError(f"Nothing was written: {error}") from None
        largest = sorted(tables, key=lambda table: (-(table.row_count or 0), table.parts))
        dated = [(table, columns) for table in largest if (columns := time_columns(table.columns))][:limit]
        suggestions = [
            suggest(session, table_name(warehouse, table.parts), columns, now) for table, columns in dated
        ]
    return Inspection(tables, suggestions)


def usual_times_in(store_url: str, limit: int, now: datetime) -> list[UsualTime]:
    """None without a store, which a first config is often written before."""
    if (path := Store(store_url).path) and not path.exists():
        return []
    with closing(open_store(store_url)) as store, open_snapshot(store, Settings(), now) as snapshot:
        return list(islice(usual_times(snapshot), limit))


def starter_config(
    warehouse: WarehouseConfig,
    found: Inspection,
    variable: str,
    deadlines: Sequence[UsualTime] = (),
    *,
    is_from_variable: bool,
) -> str:
    fallback = "" if is_from_variable else f":-{_public(warehouse.engine.url)}"
    schemas = sorted({table.parts[-2] for table in found.tables if table.parts[1:]})
    patterns = (
        [f"{glob.escape(schema)}.*" for schema in schemas] if 0 < len(schemas) <= MAX_SCHEMAS else ["*"]
    )
    is_metered, cost = warehouse.engine.is_metered, warehouse.engine.cost_of_watching
    watch = WATCH.format(off="# " * bool(cost), patterns=", ".join(map(_scalar, patterns)))
    datasets = (_dataset(suggestion, "1d" if is_metered else "1h") for suggestion in found.suggestions)
    return TEMPLATE.format(
        variable=variable,
        deadlines="".join(map(_deadline, deadlines)),
        url=json.dumps(f"${{{variable}{fallback}}}", ensure_ascii=False),
        namespace=_scalar(warehouse.engine.namespace()),
        watch=UNWATCHED.format(watch=watch, cost=cost) if cost else watch,
        datasets="\n".join(datasets) or "  # No checks to suggest.\n",
    )


def has_secret(url: URL) -> bool:
    return bool(url.password) or any(map(_is_secret, url.query))


def _is_secret(option: str) -> bool:
    return bool(_SECRET.search(option)) and not option.endswith("timeout")


def _public(url: URL) -> str:
    query = {key: value for key, value in url.query.items() if not _is_secret(key)}
    bare = URL.create(url.drivername, url.username, None, url.host, url.port, url.database, query)
    return bare.render_as_string().replace("}", "%7D")


def _dataset(suggestion: Suggestion, every: str) -> str:
    best, *others = map(_scalar, suggestion.time_columns)
    lines = [
        f"- table: {_scalar(suggestion.table)}",
        "  warehouse: dwh",
        f"  time_column: {best}" + (f"  # or {', '.join(others[:4])}" if others else ""),
        f"  every: {every}",
        "  checks:",
        f"    - {{type: freshness, max_age: {suggestion.max_age_days or 2}d}}  # tighten it to your need",
        f"    - {{type: volume, settle: {suggestion.settle_days}d}}  # how late a day's rows may arrive",
    ]
    prefix = "  " if suggestion.max_age_days else "  # "
    evidence = "".join(character if character.isprintable() else " " for character in suggestion.evidence)
    return f"  # {evidence}\n" + "".join(f"{prefix}{line}\n" for line in lines)


def _deadline(usual: UsualTime) -> str:
    days = "*" if len(usual.weekdays) == 7 else ",".join(str((day + 1) % 7) for day in sorted(usual.weekdays))
    cron = f"{usual.deadline.minute} {usual.deadline.hour} * * {days}"
    return (
        f"  # It was ready by {usual.ready_at:%H:%M} UTC in nine of ten runs. Set the time that you need.\n"
        f'  # - {{table: {_scalar(usual.dataset.name)}, ready_by: "{cron}"}}\n\n'
    )


def _scalar(text: str) -> str:
    """A name from the catalog must be read neither as YAML nor as a variable."""
    if _PLAIN.fullmatch(text):
        return text
    return json.dumps(text.replace("${", "$${"), ensure_ascii=not text.isprintable())
