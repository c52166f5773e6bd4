"""Takes each SLO's observation for the current slot. What cannot be told leaves a gap, never a pass."""

from collections.abc import Sequence
from datetime import datetime
from math import inf

from lineage.graph.identity import datasets_declared_by, declarations_for, environment_of
from lineage.names import Name
from lineage.settings import PRODUCTION
from lineage.snapshot import Snapshot
from lineage.status.faults import CauseKind
from lineage.status.root_causes import RootCause, is_unseen, root_causes
from monitors.checks.base import CheckStatus
from monitors.checks.due import slot_of
from monitors.checks.kinds.completeness import Completeness
from monitors.checks.memory import learned_by
from monitors.checks.monitor import Monitor
from monitors.checks.results import had_no_rows, latest_result
from monitors.checks.target import AGAINST_LIMITS
from monitors.slos.definitions import Objective
from monitors.slos.observations import Observation, latest_observation
from sql.columns import EPOCH

Reading = tuple[bool, float | None, str | None]


def sample(
    snapshot: Snapshot, objectives: Sequence[Objective], *, events_awaited: bool = False
) -> list[Observation]:
    found = []
    for objective in (each for each in objectives if each.slo.source != "external"):
        if events_awaited and objective.slo.indicator == "lineage":
            continue
        slot = snapshot.now - (snapshot.now - EPOCH) % objective.every
        latest = latest_observation(snapshot.connection, objective, snapshot.now)
        if latest and latest.observed_at >= slot:
            continue
        reading = (
            _lineage(snapshot, objective)
            if objective.slo.indicator == "lineage"
            else _checks(snapshot, objective, slot)
        )
        found += [Observation(objective.dataset, objective.slo.indicator, slot, *reading)] if reading else []
    return found


def datasets_of(snapshot: Snapshot, objective: Objective) -> list[Name]:
    found = sorted(datasets_declared_by(snapshot, objective.declared))
    return [each for each in found if environment_of(snapshot, each) == PRODUCTION] or found


def lineage_breaches(snapshot: Snapshot, dataset: Name) -> list[RootCause]:
    """The causes that break it, but for a failed test above it that has no SLO and blocked nothing."""

    def counts(cause: RootCause) -> bool:
        tested = cause.fault.dataset
        if cause.fault.kind is not CauseKind.TEST_FAILED or tested is None or tested == dataset:
            return True
        return cause.has_blocked or any(declared.promises for declared in declarations_for(snapshot, tested))

    return [cause for cause in root_causes(snapshot, dataset) if cause.breaks and counts(cause)]


def _lineage(snapshot: Snapshot, objective: Objective) -> Reading | None:
    datasets = datasets_of(snapshot, objective)
    breaches = [root.fault for dataset in datasets for root in lineage_breaches(snapshot, dataset)]
    if breaches and all(each.is_quiet and each.kind is not CauseKind.SKIPPED for each in breaches):
        # A retry or a late event may yet show that nothing is wrong.
        return None
    if breaches:
        return (
            False,
            0,
            "; ".join(f"{each.job.name if each.job else each.check}: {each.kind}" for each in breaches),
        )
    return (True, 1, None) if not all(is_unseen(snapshot, dataset) for dataset in datasets) else None


def _checks(snapshot: Snapshot, objective: Objective, slot: datetime) -> Reading | None:
    readings = [_check(snapshot, objective, monitor, slot) for monitor in objective.monitors]
    failed = [each for each in readings if each and not each[0]]
    return failed[0] if failed else readings[0] if readings and all(readings) else None


def _check(snapshot: Snapshot, objective: Objective, monitor: Monitor, slot: datetime) -> Reading | None:
    result = latest_result(snapshot.connection, monitor, snapshot.at)
    if result is None or not _is_current(objective, monitor, result.evaluated_at, slot):
        return None
    if result.status in (CheckStatus.ERROR, CheckStatus.LEARNING) or had_no_rows(result):
        return None
    limit = objective.slo.limit
    is_withheld = limit is not None and result.value is None and monitor.masked
    sides = learned_by(snapshot.connection, monitor).get(AGAINST_LIMITS) if is_withheld else None
    if limit is not None and sides is not None and limit != monitor.check.limit:
        if (side := sides.get(repr(float(limit)))) is None:
            return None
        passed = side >= 0 if objective.slo.indicator == "completeness" else side <= 0
    elif limit is not None and result.value is not None:
        most = monitor.check.max_ratio if isinstance(monitor.check, Completeness) else inf
        is_floor = objective.slo.indicator == "completeness"
        passed = limit <= result.value <= most if is_floor else result.value <= limit
    elif result.status == CheckStatus.WARN and monitor.check.severity != "warn":
        # Merely odd, or with nothing to measure.
        return None if result.value is None else (True, result.value, result.message)
    else:
        passed = result.status == CheckStatus.PASS
    return passed, result.value, result.message


def _is_current(objective: Objective, monitor: Monitor, evaluated_at: datetime, slot: datetime) -> bool:
    if evaluated_at >= slot or monitor.check.after_write:
        return True
    # A check that runs less often than the dataset's cadence speaks until its next run is due.
    return monitor.every > objective.every and slot_of(monitor, evaluated_at) == slot_of(monitor, slot)
