"""Runs checks. A check that cannot measure answers `error`, and never stops another."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import datetime
from math import isfinite
from typing import Any
from zoneinfo import ZoneInfo

from lineage.names import key_of
from monitors.checks.base import CheckStatus, Verdict
from monitors.checks.fusing import scan_once
from monitors.checks.masking import masked_error, masked_row
from monitors.checks.memory import Memory
from monitors.checks.monitor import Monitor
from monitors.checks.numbers import NotANumberError
from monitors.checks.parameters import Parameters, with_defaults
from monitors.checks.periods import Period, period_at
from monitors.checks.samples import EVERY_COLUMN, Sample, whole_rows
from monitors.checks.target import AGAINST_LIMITS, Aggregate, Target
from monitors.warehouses.engine import UnreachableError, WarehouseError
from monitors.warehouses.quoting import spelled_like
from monitors.warehouses.registry import WarehouseConfig
from monitors.warehouses.session import Sessions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Judged:
    monitor: Monitor
    verdict: Verdict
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
) -> list[Judged]:
    with closing(Sessions(warehouses)) as sessions:
        judged = {
            each.monitor: each
            for group in by_table(monitors)
            for each in judge_table(sessions, group, at, memories or {}, parameters, keep_rows)
        }
    return [judged[monitor] for monitor in monitors]


def by_table(monitors: Sequence[Monitor]) -> list[list[Monitor]]:
    groups: dict[tuple[str, str], list[Monitor]] = {}
    for monitor in monitors:
        groups.setdefault((monitor.warehouse, monitor.table), []).append(monitor)
    return list(groups.values())


def judge_table(
    sessions: Sessions,
    monitors: Sequence[Monitor],
    at: datetime,
    memories: Mapping[Monitor, Memory],
    parameters: Parameters | None = None,
    keep_rows: int = 0,
) -> list[Judged]:
    """The monitors are all on one table."""
    targets: dict[Monitor, Target] = {}
    wanted: list[tuple[Target, Sequence[Aggregate]]] = []
    verdicts: dict[Monitor, Verdict] = {}
    for monitor in monitors:
        try:
            target = target_of(sessions, monitor, at, memories.get(monitor, Memory()), parameters)
            if monitor.check.shares_scan:
                # Building the scope may fail too, and must do so here and not in the shared scan.
                _ = target.scope
                wanted.append((target, monitor.check.aggregates(target)))
            targets[monitor] = target
        except Exception as error:
            verdicts[monitor] = _error(error)
    scan_once(wanted)
    verdicts |= {
        monitor: _judge(monitor, target, memories.get(monitor, Memory()))
        for monitor, target in targets.items()
    }
    learned = {
        each: target.memory
        for each, target in targets.items()
        if target.memory != memories.get(each, Memory()).learned
    }
    judged = [Judged(monitor, verdicts[monitor], at, learned.get(monitor)) for monitor in monitors]
    return [_with_rows(each, targets.get(each.monitor), keep_rows) for each in judged]


def _with_rows(judged: Judged, target: Target | None, limit: int) -> Judged:
    verdict = judged.verdict
    if not (limit and target and verdict.failing_rows) or verdict.status is CheckStatus.PASS:
        return judged
    try:
        condition = judged.monitor.check.failing_condition(target)
        return replace(judged, rows=whole_rows(target, condition, limit)) if condition else judged
    except Exception as error:
        return replace(judged, rows_error=_error(error, _harmless_words(judged.monitor, target)).message)


def target_of(
    sessions: Sessions, monitor: Monitor, at: datetime, memory: Memory, parameters: Parameters | None = None
) -> Target:
    zone, check = ZoneInfo(monitor.timezone), monitor.check
    period = monitor.period or check.period(at, zone)
    usual = period or period_at(check.interval or "yesterday", at, zone, check.settle) or Period(at, at)
    return Target(
        sessions=sessions,
        warehouse=monitor.warehouse,
        table=sessions[monitor.warehouse].table(monitor.table),
        at=at,
        zone=zone,
        time_column=monitor.time_column,
        where=check.where,
        period=period,
        memory=deepcopy(memory.learned),
        accepted_at=memory.accepted_at,
        parameters=with_defaults({**check.parameters, **(parameters or {})}, usual, zone),
        partition=monitor.scope,
        stands_for=monitor.stands_for,
        is_period_imposed=monitor.period is not None,
        has_logical_date=any((parameters or {}).get(name) for name in ("ds", "logical_date")),
        samples=monitor.samples,
        sample_columns=monitor.sample_columns,
        masked=monitor.masked,
        slo_limits=monitor.slo_limits,
        hides_values=monitor.quotes_masked(sessions[monitor.warehouse].engine.dialect),
    )


def _judge(monitor: Monitor, target: Target, memory: Memory) -> Verdict:
    target.memory.pop(AGAINST_LIMITS, None)
    try:
        verdict = within_severity(monitor, monitor.check.judge(target))
        if not verdict.failing_rows or verdict.status is CheckStatus.PASS:
            return verdict
        sample = _sample(monitor, target, memory, verdict.status)
        return replace(verdict, sample=sample.rows, message=f"{verdict.message} {sample.note}".strip())
    except Exception as error:
        return _error(error, _harmless_words(monitor, target))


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


def within_severity(monitor: Monitor, verdict: Verdict) -> Verdict:
    is_lowered = verdict.status is CheckStatus.FAIL and monitor.check.severity == "warn"
    value = None if verdict.value is None or not isfinite(verdict.value) else float(verdict.value)
    status = CheckStatus.WARN if is_lowered else verdict.status
    return replace(verdict, status=status, value=value, is_lowered=is_lowered)


def _harmless_words(monitor: Monitor, target: Target) -> str | None:
    """What an error may quote. None if the table has nothing to hide."""
    names = [target.table.sql, monitor.check.own_text, *(column.name for column in target.table.columns)]
    return " ".join(names) if monitor.masked else None


def _error(error: Exception, harmless_words: str | None = None) -> Verdict:
    is_expected, message = isinstance(error, WarehouseError), str(error)
    if harmless_words is not None and _may_quote_data(error):
        message = masked_error(message, harmless_words)
    elif not is_expected:
        logger.debug("A check could not use its answer", exc_info=error)
    prefix = "" if is_expected else "the warehouse's answer cannot be used: "
    return Verdict(CheckStatus.ERROR, None, prefix + message)


def _may_quote_data(error: BaseException) -> bool:
    """True unless the words are wholly our own."""
    if isinstance(error, UnreachableError):
        return False
    if isinstance(error, NotANumberError) or not isinstance(error, WarehouseError):
        return True
    return error.__cause__ is not None and _may_quote_data(error.__cause__)
