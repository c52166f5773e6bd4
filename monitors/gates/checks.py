"""Runs a gate's checks on a table, a staging table, a partition or a data interval.

It writes nothing, so a worker that dies leaves nothing to undo.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, ClassVar
from zoneinfo import ZoneInfo

from lineage.settings import Settings
from lineage.snapshot import open_snapshot
from lineage.text import storable
from monitors.checks.base import Check, CheckStatus, Result, WindowedCheck
from monitors.checks.kinds.metrics import OwnQuery
from monitors.checks.masking import masked_row
from monitors.checks.monitor import Memory, Monitor, recall
from monitors.checks.periods import BUILT_IN, Period
from monitors.checks.results import Masks, masked_late, missed_by
from monitors.checks.runner import Evaluation, error_result, run_checks
from monitors.checks.target import Target
from monitors.checks.templates import PARAMETER
from monitors.config.sample_policies import SamplePolicies
from monitors.gates.answers import GateResult
from monitors.gates.request import HAS_ROWS, GateRequest, Mode
from monitors.gates.staging_masks import with_staging_masks
from monitors.warehouses.engine import WarehouseError
from monitors.warehouses.registry import WarehouseConfig
from monitors.warehouses.session import Session, Sessions
from sql.errors import InputError
from sql.store import Store

PARTITION = "hopwatch_partition_"


@dataclass(frozen=True)
class Measured:
    result: GateResult
    # The rows to quarantine. None leaves an earlier try's copies alone.
    rows: list[dict[str, Any]] | None = None
    # Set where the result is also a fact about the whole published table.
    published: Evaluation | None = None
    # False for what is recorded only so that it ends an earlier failure.
    is_shown: bool = True
    # The check as it ran, with the masks that it knew of.
    monitor: Monitor | None = None

    def under(self, masks: Masks) -> "Measured":
        """With the columns masked that were classified while it ran."""
        monitor, result = self.monitor, self.result
        if monitor is None or not (missed := missed_by(monitor, masks)):
            return self
        outcome = Result(result.status, result.value, result.message, sample=result.sample)
        outcome = masked_late(outcome, monitor, missed)
        result = replace(result, value=outcome.value, message=outcome.message, sample=outcome.sample)
        return replace(self, result=result, rows=self.rows and [masked_row(row, missed) for row in self.rows])


def measure(
    store: Store,
    settings: Settings,
    warehouses: Mapping[str, WarehouseConfig],
    monitors: list[Monitor],
    request: GateRequest,
    now: datetime,
    policies: SamplePolicies,
) -> list[Measured]:
    with open_snapshot(store, settings, now) as snapshot:
        memories = recall(snapshot, monitors)
    evaluated: dict[Monitor, Evaluation] = {}
    scoped: dict[Monitor, Monitor] = {}
    row_checks = _has_rows_checks(monitors)
    wanted = monitors if _may_be_empty(monitors, request) else monitors + row_checks
    with closing(Sessions(warehouses)) as sessions:
        for monitor in wanted:
            try:
                scoped[monitor] = _scoped(sessions, monitor, request, policies)
            except WarehouseError as error:
                evaluated[monitor] = Evaluation(monitor, error_result(error), now)
        scoped = with_staging_masks(sessions, scoped)
    # A staging table is held to what was learned from the published one.
    learned = {to_run: memories.get(monitor, Memory()) for monitor, to_run in scoped.items()}
    keep = request.quarantine_limit if request.mode is Mode.QUARANTINE else 0
    ran = run_checks(
        warehouses,
        list(scoped.values()),
        now,
        learned,
        parameters=_parameters_of(request),
        keep_rows=keep,
        events=lambda: open_snapshot(store, settings, now),
    )
    evaluated.update(zip(scoped, ran, strict=True))
    measured = [_measured(warehouses, monitor, evaluated[monitor], request) for monitor in monitors]
    unmeasured = {
        measurement.result.dataset
        for measurement in measured
        if measurement.result.status is CheckStatus.ERROR
    }
    for row_check in row_checks:
        found = evaluated.get(row_check) or Evaluation(
            row_check, Result(CheckStatus.PASS, None, "It may be empty."), now
        )
        # A table that cannot be read needs saying only once.
        if not (found.result.status is CheckStatus.ERROR and row_check.table in unmeasured):
            result = _measured(warehouses, row_check, found, request).result
            measured.append(Measured(result, is_shown=result.status is not CheckStatus.PASS))
    return measured


def _measured(
    warehouses: Mapping[str, WarehouseConfig], monitor: Monitor, evaluated: Evaluation, request: GateRequest
) -> Measured:
    # To stop today's load over an earlier day would only leave another day short.
    outcome, check = evaluated.result.latest_bucket or evaluated.result, monitor.check
    is_error = outcome.status is CheckStatus.ERROR
    message = outcome.message
    if request.scope and not check.takes_scope and not is_error:
        message += " This check covers the whole table."
    if evaluated.rows_error:
        message += f" Its rows could not be quarantined: {evaluated.rows_error}"
    name = monitor.dataset
    if request.table and monitor.warehouse is not None:
        name = warehouses[monitor.warehouse].dataset_name(request.table)
    result = GateResult(
        dataset=monitor.table,
        check=monitor.name,
        type=check.type,
        status=outcome.status,
        value=outcome.value,
        message=storable(message),
        failing_rows=outcome.failing_rows,
        quarantined=len(evaluated.rows or ()),
        severity=check.severity,
        column=getattr(check, "column", None),
        namespace=name.namespace or None,
        name=name.name,
        judges_content=check.is_about_content,
        sample=outcome.sample,
        failed_as_warning=outcome.status is CheckStatus.WARN
        and (outcome.is_lowered or bool(outcome.failing_rows)),
    )
    # A parameter may narrow a rule to one day, as a partition does.
    is_whole = not (request.table or request.scope or _parameters_in(check) or is_error)
    rows = None if is_error or evaluated.rows_error else evaluated.rows or []
    if request.mode is not Mode.QUARANTINE and outcome.status is not CheckStatus.PASS:
        rows = None
    return Measured(
        result, rows, replace(evaluated, monitor=monitor) if is_whole else None, monitor=evaluated.monitor
    )


def refuse_unscopable(monitors: Sequence[Monitor], request: GateRequest) -> None:
    tables = sorted({monitor.table for monitor in monitors})
    if request.table and tables[1:]:
        raise InputError(
            f"A staging table stands in for one table, and these checks are on {', '.join(tables)}. "
            "Name the checks of one of them."
        )
    for monitor in monitors if request.interval and not request.interval_column else ():
        if monitor.check.takes_scope and not monitor.time_column:
            raise InputError(f"{monitor.table} has no time_column to apply the interval to. Name the column.")


def _parameters_of(request: GateRequest) -> dict[str, Any]:
    logical = request.logical_date or request.data_interval_start
    dates = {
        "ds": logical and logical.astimezone(UTC).date(),
        "logical_date": logical,
        "data_interval_start": request.data_interval_start,
        "data_interval_end": request.data_interval_end,
    }
    values = {f"{PARTITION}{index}": value for index, value in enumerate(request.partition.values())}
    return {name: value for name, value in dates.items() if value} | dict(request.parameters) | values


def _scoped(sessions: Sessions, monitor: Monitor, request: GateRequest, policies: SamplePolicies) -> Monitor:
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
        start, end = (bound.astimezone(ZoneInfo(monitor.timezone)) for bound in request.interval)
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


def _parameters_in(check: Check | None) -> set[str]:
    return {match["parameter"] for match in PARAMETER.finditer(repr(check))}


def slice_of(request: GateRequest, check: Check | None) -> object:
    """Equal for two requests under which the check looks at the same partition, interval and day."""
    named = _parameters_in(check)
    if named & set(BUILT_IN):
        # Each of them that is not given follows from the others.
        named.update(BUILT_IN)
    partition = {column.lower(): str(value) for column, value in request.partition.items()}
    return (
        partition,
        request.interval,
        {name: value for name, value in _parameters_of(request).items() if name in named},
    )


class HasRows(WindowedCheck):
    """No rule on rows fails where there are none, so a gate asks for rows itself."""

    is_about_content: ClassVar[bool] = False

    def evaluate(self, target: Target) -> Result:
        if target.select("1", rest="LIMIT 1"):
            return Result(CheckStatus.PASS, None, "There are rows.")
        where = " in this partition" * bool(target.partition) + target.in_period
        return Result(
            CheckStatus.FAIL,
            0,
            f"There are no rows{where}. If that can be right, pass --allow-empty (allow_empty in Airflow).",
        )


class WholeTableHasRows(HasRows):
    takes_scope: ClassVar[bool] = False


def _has_rows_checks(monitors: Sequence[Monitor]) -> list[Monitor]:
    """One for each table. It sees the gate's slice, if any of the table's checks does."""
    found = {}
    for monitor in sorted(monitors, key=lambda monitor: monitor.check.takes_scope):
        if monitor.warehouse is not None:
            kind = HasRows if monitor.check.takes_scope else WholeTableHasRows
            found[monitor.table] = replace(monitor, name=HAS_ROWS, check=kind(type=HAS_ROWS))
    return list(found.values())


def _may_be_empty(monitors: Sequence[Monitor], request: GateRequest) -> bool:
    """Only the config's word counts: airflow-dq's rules have `allow_empty` without anyone having said so."""
    is_said = all(getattr(monitor.check, "allow_empty", False) for monitor in monitors)
    return request.allow_empty or (request.dataset is not None and is_said)
