"""Runs checks. A check that cannot measure answers `error`, and never stops another."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import datetime
from math import isfinite
from typing import Any
from zoneinfo import ZoneInfo

from lineage.names import key_of
from lineage.snapshot import Snapshot
from monitors.checks.base import CheckStatus, Result, Unmeasured
from monitors.checks.limits import NotANumberError
from monitors.checks.masking import MASK, masked_error, masked_row, secret_names
from monitors.checks.monitor import Memory, Monitor, located
from monitors.checks.periods import Parameters, Period, period_at, with_defaults
from monitors.checks.samples import EVERY_COLUMN, Sample, whole_rows
from monitors.checks.target import AGAINST_LIMITS, Aggregate, Target, scan_once
from monitors.checks.templates import HOLE
from monitors.checks.views import table_named, tables_in
from monitors.warehouses.engine import NotFiniteError, UnreachableError, WarehouseError
from monitors.warehouses.quoting import spelled_like
from monitors.warehouses.registry import WarehouseConfig
from monitors.warehouses.session import Session, Sessions

SnapshotOpener = Callable[[], AbstractContextManager[Snapshot]]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    monitor: Monitor
    result: Result
    evaluated_at: datetime
    # What the check has learned, if that changed.
    memory: dict[str, Any] | None = None
    # The failing rows, if they were asked for, or why they could not be had.
    rows: list[dict[str, Any]] | None = None
    rows_error: str | None = None


def run_checks(
    warehouses: Mapping[str, WarehouseConfig],
    monitors: Sequence[Monitor],
    at: datetime,
    memories: Mapping[Monitor, Memory] | None = None,
    parameters: Parameters | None = None,
    keep_rows: int = 0,
    events: SnapshotOpener | None = None,
) -> list[Evaluation]:
    """Gives an evaluation for each monitor, in order. Those that have no warehouse read `events`."""
    found: dict[Monitor, Evaluation] = {}
    with closing(Sessions(warehouses)) as sessions:
        for group in by_table(monitors):
            evaluations = evaluate_table(sessions, group, at, memories or {}, parameters, keep_rows, events)
            found.update(zip(group, evaluations, strict=True))
    return [found[monitor] for monitor in monitors]


def by_table(monitors: Sequence[Monitor]) -> list[list[Monitor]]:
    groups: dict[tuple[str | None, str], list[Monitor]] = {}
    for monitor in monitors:
        groups.setdefault((monitor.warehouse, monitor.table), []).append(monitor)
    return list(groups.values())


def evaluate_table(
    sessions: Sessions,
    monitors: Sequence[Monitor],
    at: datetime,
    memories: Mapping[Monitor, Memory],
    parameters: Parameters | None = None,
    keep_rows: int = 0,
    events: SnapshotOpener | None = None,
) -> list[Evaluation]:
    """The monitors are all on one table."""
    memories = {monitor: memories.get(monitor, Memory()) for monitor in monitors}
    if events and monitors[0].warehouse is None:
        with events() as snapshot:
            return [evaluate_events(snapshot, monitor, memories[monitor]) for monitor in monitors]
    targets: dict[Monitor, Target] = {}
    wanted: list[tuple[Target, Sequence[Aggregate]]] = []
    found: dict[Monitor, Evaluation] = {}
    for monitor in monitors:
        try:
            target = target_of(sessions, monitor, at, memories[monitor], parameters)
            if monitor.check.shares_scan:
                # Building the scope may fail too, and must do so here and not in the shared scan.
                _ = target.scope
                wanted.append((target, monitor.check.aggregates(target)))
            targets[monitor] = target
        except Exception as error:
            found[monitor] = Evaluation(monitor, error_result(error), at)
    scan_once(wanted)
    for monitor, target in targets.items():
        result = _evaluate(monitor, target, memories[monitor])
        learned = None if target.memory == memories[monitor].learned else target.memory
        found[monitor] = Evaluation(monitor, result, at, learned)
    # Last, so that a warehouse that is lost over the rows costs no check its result.
    for monitor, target in targets.items():
        found[monitor] = _with_rows(found[monitor], target, keep_rows)
    return [found[monitor] for monitor in monitors]


def evaluate_events(snapshot: Snapshot, monitor: Monitor, memory: Memory) -> Evaluation:
    learned = deepcopy(memory.learned)
    result = monitor.check.evaluate_events(
        snapshot, monitor.table, ZoneInfo(monitor.timezone), learned, memory.outstanding
    )
    changed = None if learned == memory.learned else learned
    return Evaluation(located(snapshot, monitor), _within_severity(monitor, result), snapshot.now, changed)


def target_of(
    sessions: Sessions, monitor: Monitor, at: datetime, memory: Memory, parameters: Parameters | None = None
) -> Target:
    zone, check, session = ZoneInfo(monitor.timezone), monitor.check, sessions[monitor.warehouse]
    period = monitor.period or check.period(at, zone)
    usual = period or period_at(check.interval or "yesterday", at, zone, check.settle) or Period(at, at)
    return Target(
        sessions=sessions,
        warehouse=session.name,
        table=session.table(monitor.table),
        at=at,
        zone=zone,
        time_column=monitor.time_column,
        where=check.where,
        period=period,
        memory=deepcopy(memory.learned),
        accepted_at=memory.accepted_at,
        outstanding=memory.outstanding,
        parameters=with_defaults({**check.parameters, **(parameters or {})}, usual, zone),
        partition=monitor.scope,
        stands_for=monitor.stands_for,
        is_period_imposed=monitor.period is not None,
        has_logical_date=any((parameters or {}).get(name) for name in ("ds", "logical_date")),
        samples=monitor.samples,
        sample_columns=monitor.sample_columns,
        masked=monitor.masked,
        slo_limits=monitor.slo_limits,
        hides_values=_hides_values(session, monitor),
    )


def error_result(error: Exception, harmless_words: str | None = None) -> Result:
    if isinstance(error.__cause__, NotFiniteError):
        return Result(CheckStatus.FAIL, None, f"{error}, as when a column holds NaN or infinity.")
    is_expected, message = isinstance(error, WarehouseError), str(error)
    if harmless_words is not None and _may_quote_data(error):
        message = masked_error(message, harmless_words)
    elif not is_expected:
        logger.debug("A check could not use its answer", exc_info=error)
    prefix = "" if is_expected else "the warehouse's answer cannot be used: "
    unmeasured = Unmeasured.UNREACHABLE if isinstance(error, UnreachableError) else None
    return Result(CheckStatus.ERROR, None, prefix + message, unmeasured=unmeasured)


def _hides_values(session: Session, monitor: Monitor) -> bool:
    """SQL such as `SELECT *` can return a password without naming it, so the catalog is asked for those."""
    dialect, tables = session.engine.dialect, [session.table(monitor.table)]
    # With a mask that no column has, only SQL that reads unnamed columns counts as quoting one.
    if replace(monitor, masked=frozenset([MASK])).quotes_masked(dialect):
        for sql in filter(None, monitor.check.quoted_sql()):
            names = tables_in(HOLE.sub("hopwatch_hole", sql), dialect) or ()
            tables += filter(
                None, (table_named(session, name) for name in names if "hopwatch_hole" not in name)
            )
    secrets = secret_names(column.name for table in tables for column in table.columns)
    return replace(monitor, masked=monitor.masked | secrets).quotes_masked(dialect)


def _with_rows(evaluation: Evaluation, target: Target, limit: int) -> Evaluation:
    result = evaluation.result
    if not (limit and result.failing_rows) or result.status is CheckStatus.PASS:
        return evaluation
    try:
        condition = evaluation.monitor.check.failing_condition(target)
        return replace(evaluation, rows=whole_rows(target, condition, limit)) if condition else evaluation
    except Exception as error:
        return replace(
            evaluation, rows_error=error_result(error, _harmless_words(evaluation.monitor, target)).message
        )


def _evaluate(monitor: Monitor, target: Target, memory: Memory) -> Result:
    target.memory.pop(AGAINST_LIMITS, None)
    try:
        result = _within_severity(monitor, monitor.check.evaluate(target))
        if target.doubts:
            status = CheckStatus.WARN if result.status is CheckStatus.PASS else result.status
            result = replace(result, status=status, message=" ".join([result.message, *target.doubts]))
        if not result.failing_rows or result.status is CheckStatus.PASS:
            return result
        sample = _sample(monitor, target, memory, result.status)
        return replace(result, sample=sample.rows, message=f"{result.message} {sample.note}".strip())
    except Exception as error:
        return _within_severity(monitor, error_result(error, _harmless_words(monitor, target)))


def _sample(monitor: Monitor, target: Target, memory: Memory, status: CheckStatus) -> Sample:
    """Engines bill a sample like a scan, so it is kept for as long as the status and its settings last."""
    settings = key_of(repr((monitor.samples, monitor.sample_columns, sorted(monitor.masked))))
    taken = target.memory.get("sample", {})
    is_current = memory.last_status == status and taken.get("settings") == settings
    # Retention may have removed the rows.
    if is_current and taken["has_rows"] == bool(memory.last_sample):
        return Sample(memory.last_sample, taken["note"])
    sample = monitor.check.take_sample(target)
    if sample is None:
        return Sample()
    rows = [masked_row(row, monitor.masked) for row in sample.rows or ()]
    names = [EVERY_COLUMN, *(column.name for column in target.table.columns)]
    unknown = [name for name in monitor.sample_columns if rows and not spelled_like(name, names)]
    note = sample.note + f" The table has no column {', '.join(unknown)} to sample." * bool(unknown)
    target.memory["sample"] = {"settings": settings, "has_rows": bool(rows), "note": note.strip()}
    return Sample(rows or None, note.strip())


def _within_severity(monitor: Monitor, result: Result) -> Result:
    is_lowered = result.status is CheckStatus.FAIL and monitor.check.severity == "warn"
    value = None if result.value is None or not isfinite(result.value) else float(result.value)
    status = CheckStatus.WARN if is_lowered else result.status
    return replace(result, status=status, value=value, is_lowered=is_lowered)


def _harmless_words(monitor: Monitor, target: Target) -> str | None:
    """What an error may quote. None if the table has nothing to hide."""
    names = [target.table.sql, monitor.check.own_text, *(column.name for column in target.table.columns)]
    return " ".join(names) if monitor.masked or target.hides_values else None


def _may_quote_data(error: BaseException) -> bool:
    """True unless the words are wholly our own."""
    if isinstance(error, UnreachableError):
        return False
    if isinstance(error, NotANumberError) or not isinstance(error, WarehouseError):
        return True
    return error.__cause__ is not None and _may_quote_data(error.__cause__)
