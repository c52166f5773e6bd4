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


def run_checks(
    warehouses: Mapping[str, WarehouseConfig],
    monitors: Sequence[Monitor],
    at: datetime,
    memories: Mapping[Monitor, Memory] | None = None,
) -> list[Judged]:
    with closing(Sessions(warehouses)) as sessions:
        judged = {
            each.monitor: each
            for group in by_table(monitors)
            for each in judge_table(sessions, group, at, memories or {})
        }
    return [judged[monitor] for monitor in monitors]


def by_table(monitors: Sequence[Monitor]) -> list[list[Monitor]]:
    groups: dict[tuple[str, str], list[Monitor]] = {}
    for monitor in monitors:
        groups.setdefault((monitor.warehouse, monitor.table), []).append(monitor)
    return list(groups.values())


def judge_table(
    sessions: Sessions, monitors: Sequence[Monitor], at: datetime, memories: Mapping[Monitor, Memory]
) -> list[Judged]:
    """The monitors are all on one table."""
    targets: dict[Monitor, Target] = {}
    wanted: list[tuple[Target, Sequence[Aggregate]]] = []
    verdicts: dict[Monitor, Verdict] = {}
    for monitor in monitors:
        try:
            target = target_of(sessions, monitor, at, memories.get(monitor, Memory()))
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
    return [Judged(monitor, verdicts[monitor], at, learned.get(monitor)) for monitor in monitors]


def target_of(sessions: Sessions, monitor: Monitor, at: datetime, memory: Memory) -> Target:
    zone, check = ZoneInfo(monitor.timezone), monitor.check
    return Target(
        sessions=sessions,
        warehouse=monitor.warehouse,
        table=sessions[monitor.warehouse].table(monitor.table),
        at=at,
        zone=zone,
        time_column=monitor.time_column,
        where=check.where,
        period=check.period(at, zone),
        memory=deepcopy(memory.learned),
        accepted_at=memory.accepted_at,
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
