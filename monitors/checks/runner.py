"""Runs checks. A check that cannot measure answers `error`, and never stops another."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime
from zoneinfo import ZoneInfo

from monitors.checks.base import CheckStatus, Verdict
from monitors.checks.monitor import Monitor
from monitors.checks.target import Target
from monitors.warehouses.engine import WarehouseError
from monitors.warehouses.registry import WarehouseConfig
from monitors.warehouses.session import Session

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Judged:
    monitor: Monitor
    verdict: Verdict
    evaluated_at: datetime


def run_checks(
    warehouses: Mapping[str, WarehouseConfig], monitors: Sequence[Monitor], at: datetime
) -> list[Judged]:
    verdicts: dict[Monitor, Verdict] = {}
    for name in dict.fromkeys(monitor.warehouse for monitor in monitors):
        with closing(Session(name, warehouses[name])) as session:
            verdicts |= {each: _judge(session, each, at) for each in monitors if each.warehouse == name}
    return [Judged(monitor, verdicts[monitor], at) for monitor in monitors]


def _judge(session: Session, monitor: Monitor, at: datetime) -> Verdict:
    check = monitor.check
    try:
        table = session.table(monitor.table)
        verdict = check.judge(
            Target(session, table, at, ZoneInfo(monitor.timezone), monitor.time_column, check.where)
        )
    except WarehouseError as error:
        return Verdict(CheckStatus.ERROR, None, str(error))
    except (ValueError, TypeError, OverflowError) as error:
        logger.debug("Check %s on %s could not use its answer", monitor.name, monitor.table, exc_info=True)
        return Verdict(CheckStatus.ERROR, None, f"the warehouse's answer cannot be used: {error}")
    is_lowered = verdict.status is CheckStatus.FAIL and check.severity == "warn"
    return replace(verdict, status=CheckStatus.WARN) if is_lowered else verdict
