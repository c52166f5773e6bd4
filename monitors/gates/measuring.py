"""Runs a gate's checks. It writes nothing, so a worker that dies leaves nothing to undo."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from lineage.settings import Settings
from lineage.snapshot import open_snapshot
from lineage.text import storable
from monitors.checks.base import CheckStatus, Verdict
from monitors.checks.masking import masked_row
from monitors.checks.masks_in_force import Masks, masked_late, missed_by
from monitors.checks.memory import Memory, recall
from monitors.checks.monitor import EVENTS, Monitor
from monitors.checks.runner import Judged, run_checks
from monitors.config.sampling import SamplePolicies
from monitors.gates.answers import GateResult
from monitors.gates.emptiness import is_allowed, probes
from monitors.gates.request import GateRequest, Mode
from monitors.gates.scoping import aimed, parameters_of
from monitors.volume.reported import judge_reported
from monitors.warehouses.engine import WarehouseError
from monitors.warehouses.registry import WarehouseConfig
from monitors.warehouses.session import Sessions
from sql.store import Store

NO_WAREHOUSE = "it reads what events report of the published table, so it cannot judge a staging table"


@dataclass(frozen=True)
class Measured:
    result: GateResult
    # The rows to quarantine. None leaves an earlier try's copies alone.
    rows: list[dict[str, Any]] | None = None
    # Set where the result is also a fact about the whole published table.
    published: Judged | None = None
    # False for what is recorded only so that it ends an earlier failure.
    is_shown: bool = True
    # The check as it ran, with the masks that it knew of.
    monitor: Monitor | None = None

    def under(self, masks: Masks) -> "Measured":
        """With the columns masked that were classified while it ran."""
        monitor, result = self.monitor, self.result
        if monitor is None or not (missed := missed_by(monitor, masks)):
            return self
        verdict = Verdict(result.status, result.value, result.message, sample=result.sample)
        verdict = masked_late(verdict, monitor, missed)
        result = replace(result, value=verdict.value, message=verdict.message, sample=verdict.sample)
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
        judged = {
            each: _error(each, NO_WAREHOUSE, now)
            if request.table
            else judge_reported(snapshot, each, memories.get(each, Memory()))
            for each in monitors
            if each.warehouse == EVENTS
        }
    aims: dict[Monitor, Monitor] = {}
    extra = probes(monitors)
    is_asked = not is_allowed(monitors, request)
    with closing(Sessions(warehouses)) as sessions:
        for monitor in [each for each in monitors if each.warehouse != EVENTS] + extra * is_asked:
            try:
                aims[monitor] = aimed(sessions, monitor, request, policies)
            except WarehouseError as error:
                judged[monitor] = _error(monitor, str(error), now)
    # A staging table is held to what was learned from the published one.
    learned = {aim: memories.get(monitor, Memory()) for monitor, aim in aims.items()}
    keep = request.quarantine_limit if request.mode is Mode.QUARANTINE else 0
    ran = run_checks(
        warehouses, list(aims.values()), now, learned, parameters=parameters_of(request), keep_rows=keep
    )
    judged.update(zip(aims, ran, strict=True))
    measured = [_measured(warehouses, each, judged[each], request) for each in monitors]
    blind = {each.result.dataset for each in measured if each.result.status is CheckStatus.ERROR}
    for probe in extra:
        found = judged.get(probe) or Judged(probe, Verdict(CheckStatus.PASS, None, "It may be empty."), now)
        # A table that cannot be read needs saying only once.
        if not (found.verdict.status is CheckStatus.ERROR and probe.table in blind):
            result = _measured(warehouses, probe, found, request).result
            measured.append(Measured(result, is_shown=result.status is not CheckStatus.PASS))
    return measured


def _error(monitor: Monitor, reason: str, now: datetime) -> Judged:
    return Judged(monitor, Verdict(CheckStatus.ERROR, None, reason), now)


def _measured(
    warehouses: Mapping[str, WarehouseConfig], monitor: Monitor, judged: Judged, request: GateRequest
) -> Measured:
    verdict, check = judged.verdict, monitor.check
    is_error = verdict.status is CheckStatus.ERROR
    message = verdict.message
    if request.scope and not check.takes_scope and not is_error:
        message += " This check judges the whole table."
    if judged.rows_error:
        message += f" Its rows could not be quarantined: {judged.rows_error}"
    name = monitor.dataset
    if request.table and monitor.warehouse != EVENTS:
        name = warehouses[monitor.warehouse].dataset_name(request.table)
    result = GateResult(
        dataset=monitor.table,
        check=monitor.name,
        type=check.type,
        status=verdict.status,
        value=verdict.value,
        message=storable(message),
        failing_rows=verdict.failing_rows,
        quarantined=len(judged.rows or ()),
        severity=check.severity,
        column=getattr(check, "column", None),
        namespace=name.namespace or None,
        name=name.name,
        judges_content=check.judges_content,
        sample=verdict.sample,
        failed_as_warning=verdict.status is CheckStatus.WARN
        and (verdict.is_lowered or bool(verdict.failing_rows)),
    )
    # A parameter may narrow a rule to one day, as a partition does.
    is_whole = not (request.table or request.scope or "{{" in repr(check) or is_error)
    rows = None if is_error or judged.rows_error else judged.rows or []
    if request.mode is not Mode.QUARANTINE and verdict.status is not CheckStatus.PASS:
        rows = None
    return Measured(
        result, rows, replace(judged, monitor=monitor) if is_whole else None, monitor=judged.monitor
    )
