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

from monitors.checks.base import CheckStatus, Verdict
from monitors.checks.fusing import scan_once
from monitors.checks.memory import Memory
from monitors.checks.monitor import Monitor
from monitors.checks.parameters import Parameters, with_defaults
from monitors.checks.periods import Period, period_at
from monitors.checks.samples import whole_rows
from monitors.checks.target import Aggregate, Target
from monitors.warehouses.engine import WarehouseError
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
    verdicts |= {monitor: _judge(monitor, target) for monitor, target in targets.items()}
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
        return replace(judged, rows_error=_error(error).message)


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
    )


def _judge(monitor: Monitor, target: Target) -> Verdict:
    try:
        return within_severity(monitor, monitor.check.judge(target))
    except Exception as error:
        return _error(error)


def within_severity(monitor: Monitor, verdict: Verdict) -> Verdict:
    is_lowered = verdict.status is CheckStatus.FAIL and monitor.check.severity == "warn"
    value = None if verdict.value is None or not isfinite(verdict.value) else float(verdict.value)
    return replace(verdict, status=CheckStatus.WARN if is_lowered else verdict.status, value=value)


def _error(error: Exception) -> Verdict:
    if not isinstance(error, WarehouseError):
        logger.debug("A check could not use its answer", exc_info=error)
    prefix = "" if isinstance(error, WarehouseError) else "the warehouse's answer cannot be used: "
    return Verdict(CheckStatus.ERROR, None, f"{prefix}{error}")
