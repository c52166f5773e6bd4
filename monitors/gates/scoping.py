"""Points a subject's checks at a staging table, a partition or a data interval."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC
from typing import Any
from zoneinfo import ZoneInfo

from monitors.checks.base import Check
from monitors.checks.kinds.query import OwnQuery
from monitors.checks.monitor import Monitor
from monitors.checks.parameters import BUILT_IN
from monitors.checks.periods import Period
from monitors.checks.templates import PARAMETER
from monitors.config.sampling import SamplePolicies
from monitors.gates.request import GateRequest
from monitors.warehouses.engine import WarehouseError
from monitors.warehouses.session import Session, Sessions
from sql.errors import InputError

PARTITION = "hopwatch_partition_"


def refuse_unscopable(monitors: Sequence[Monitor], request: GateRequest) -> None:
    tables = sorted({each.table for each in monitors})
    if request.table and tables[1:]:
        raise InputError(
            f"A staging table stands in for one table, and these checks are on {', '.join(tables)}. "
            "Name the checks of one of them."
        )
    for each in monitors if request.interval and not request.interval_column else ():
        if each.check.takes_scope and not each.time_column:
            raise InputError(f"{each.table} has no time_column to apply the interval to. Name the column.")


def parameters_of(request: GateRequest) -> dict[str, Any]:
    logical = request.logical_date or request.data_interval_start
    dates = {
        "ds": logical and logical.astimezone(UTC).date(),
        "logical_date": logical,
        "data_interval_start": request.data_interval_start,
        "data_interval_end": request.data_interval_end,
    }
    values = {f"{PARTITION}{index}": each for index, each in enumerate(request.partition.values())}
    return {name: each for name, each in dates.items() if each} | dict(request.parameters) | values


def aimed(sessions: Sessions, monitor: Monitor, request: GateRequest, policies: SamplePolicies) -> Monitor:
    """Raises WarehouseError if the staging table or a partition's column cannot be found."""
    if request.table:
        _refuse_the_published_table(sessions[monitor.warehouse], request.table, monitor.table)
        # The warehouse may take spellings that we would not know for the same table.
        names = (request.table, sessions[monitor.warehouse].table(request.table).sql)
        monitor = replace(
            monitor,
            table=request.table,
            stands_for=monitor.table,
            masked=monitor.masked.union(*map(policies.masked_in, names)),
            samples=monitor.samples and all(map(policies.allows_samples, names)),
        )
    if not monitor.check.takes_scope:
        return monitor
    if request.interval:
        start, end = (each.astimezone(ZoneInfo(monitor.timezone)) for each in request.interval)
        column = request.interval_column or monitor.time_column
        monitor = replace(monitor, period=Period(start, end), time_column=column)
    return _in_partition(sessions, monitor, request) if request.partition else monitor


def _refuse_the_published_table(session: Session, staging: str, published: str) -> None:
    """SQLite has no schemas, so `staging.orders` would be `orders`, and pass on rows that it never saw."""
    found, is_published = session.table(staging), False
    # Before its first load there is no published table.
    with suppress(WarehouseError):
        is_published = found.sql == session.table(published).sql
    if is_published and staging != published:
        raise WarehouseError(
            f"in this warehouse {staging} is {published} itself; name a staging table that exists, or none"
        )


def _in_partition(sessions: Sessions, monitor: Monitor, request: GateRequest) -> Monitor:
    session, check = sessions[monitor.warehouse], monitor.check
    table = session.table(monitor.table)
    scope = " AND ".join(
        f"{session.quote(table.column(name).name)} = {{{{ {PARTITION}{index} }}}}"
        for index, name in enumerate(request.partition)
    )
    # Under its own window of "yesterday", a check would find no rows in an older partition, and pass it.
    changes: dict[str, Any] = {} if isinstance(check, OwnQuery) else {"window": "all"}
    return replace(monitor, scope=scope, check=check.model_copy(update=changes))


def slice_of(request: GateRequest, check: Check | None) -> object:
    """Equal for two requests under which the check looks at the same partition, interval and day."""
    named = {each["parameter"] for each in PARAMETER.finditer(repr(check))}
    if named & set(BUILT_IN):
        # Each of them that is not given follows from the others.
        named.update(BUILT_IN)
    partition = {column.lower(): str(value) for column, value in request.partition.items()}
    return (
        partition,
        request.interval,
        {name: each for name, each in parameters_of(request).items() if name in named},
    )
