"""The one log from which every SLO is computed, and how each observation in it is taken."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import inf

from sqlalchemy import Connection, bindparam, case, delete, func, select

from lineage.environments import PRODUCTION
from lineage.graph.identity import datasets_declared_by, declarations_for, environment_of
from lineage.names import Name
from lineage.producers.event import prose
from lineage.snapshot import CLOCK_SKEW, Snapshot
from lineage.status.faults import CauseKind
from lineage.status.root_causes import RootCause, is_unseen, root_causes
from monitors.checks.base import CheckStatus
from monitors.checks.history import had_no_rows, latest_result
from monitors.checks.kinds.comparison import Completeness
from monitors.checks.monitor import Monitor, learned_by
from monitors.checks.open_buckets import backlog_of
from monitors.checks.scheduling import tick_of
from monitors.checks.target import AGAINST_LIMITS
from monitors.slos.objectives import Objective
from sql.columns import EPOCH
from sql.errors import InputError
from sql.schema import observations
from sql.store import Store
from sql.upserts import insert_new

_observed = observations.c
_OF_SLO = (_observed.dataset == bindparam("table")) & (_observed.indicator == bindparam("sli"))
_UP_TO = _OF_SLO & (_observed.observed_at <= bindparam("at"))
_FAILED = func.coalesce(func.sum(case((_observed.passed, 0), else_=1)), 0)
_TALLY = select(func.count(), _FAILED).where(_UP_TO, _observed.observed_at > bindparam("after"))
_LATEST = select(observations).where(_UP_TO).order_by(_observed.observed_at.desc()).limit(1)
_FIRST = select(func.min(_observed.observed_at)).where(_OF_SLO)

# Whether it passed, the value and the detail.
_Measurement = tuple[bool, float | None, str | None]


@dataclass(frozen=True)
class Observation:
    dataset: str
    indicator: str
    observed_at: datetime
    passed: bool
    value: float | None = None
    detail: str | None = None


@dataclass(frozen=True)
class WindowCount:
    observed: int
    failed: int


def tally(connection: Connection, objective: Objective, at: datetime, length: timedelta) -> WindowCount:
    """Windows are (at - length, at]."""
    observed, failed = connection.execute(_TALLY, _asked(objective) | {"at": at, "after": at - length}).one()
    return WindowCount(observed, int(failed))


def latest_observation(connection: Connection, objective: Objective, at: datetime) -> Observation | None:
    row = connection.execute(_LATEST, _asked(objective) | {"at": at}).first()
    return Observation(**row._asdict()) if row else None


def first_observed(connection: Connection, objective: Objective) -> datetime | None:
    first: datetime | None = connection.scalar(_FIRST, _asked(objective))
    return first


def append(connection: Connection, new: Sequence[Observation]) -> None:
    """An interval that already has its observation keeps it."""
    insert_new(
        connection,
        observations,
        [vars(observation) | {"detail": prose(observation.detail, 1000)} for observation in new],
    )


def take_external(
    store: Store, objectives: Sequence[Objective], sent: Sequence[Observation], now: datetime
) -> None:
    """All or none. Sending a timestamp again corrects it."""
    external = {objective.key for objective in objectives if objective.slo.source == "external"}
    for index, observation in enumerate(sent):
        if (observation.dataset, observation.indicator) not in external:
            known = ", ".join(f"{table} {indicator}" for table, indicator in sorted(external)) or "none"
            slo = f"{observation.dataset[:200]} has no {observation.indicator[:40]} SLO"
            raise InputError(
                f"[{index}]: {slo} with `source: external` (known: {known}). Nothing was stored."
            )
        if observation.observed_at > now + CLOCK_SKEW:
            raise InputError(
                f"[{index}]: observed_at is in the future; check its time zone. Nothing was stored."
            )
    latest = {
        (observation.dataset, observation.indicator, observation.observed_at): observation
        for observation in sent
    }
    replaced = [{"table": table, "sli": indicator, "at": at} for table, indicator, at in sorted(latest)]
    if latest:
        with store.write() as connection:
            connection.execute(
                delete(observations).where(_OF_SLO, _observed.observed_at == bindparam("at")), replaced
            )
            append(connection, [latest[key] for key in sorted(latest)])


def sample(
    snapshot: Snapshot, objectives: Sequence[Objective], *, events_awaited: bool = False
) -> list[Observation]:
    """Each SLO's observation for the current interval. What is not known leaves a gap, never a pass."""
    found = []
    for objective in (objective for objective in objectives if objective.slo.source != "external"):
        if objective.deadlines or (events_awaited and objective.slo.indicator == "lineage"):
            continue
        start = snapshot.now - (snapshot.now - EPOCH) % objective.every
        latest = latest_observation(snapshot.connection, objective, snapshot.now)
        if latest and latest.observed_at >= start:
            continue
        measurement = (
            _lineage(snapshot, objective)
            if objective.slo.indicator == "lineage"
            else _checks(snapshot, objective, start)
        )
        if measurement:
            found.append(Observation(objective.dataset, objective.slo.indicator, start, *measurement))
    return found


def datasets_of(snapshot: Snapshot, objective: Objective) -> list[Name]:
    found = sorted(datasets_declared_by(snapshot, objective.declared))
    return [dataset for dataset in found if environment_of(snapshot, dataset) == PRODUCTION] or found


def lineage_breaches(snapshot: Snapshot, dataset: Name) -> list[RootCause]:
    """The causes that break it, but for a failed test upstream that has no SLO and blocked nothing."""

    def counts(cause: RootCause) -> bool:
        tested = cause.fault.dataset
        if cause.fault.kind is not CauseKind.TEST_FAILED or tested is None or tested == dataset:
            return True
        return cause.has_blocked or any(declared.slos for declared in declarations_for(snapshot, tested))

    return [cause for cause in root_causes(snapshot, dataset) if cause.breaks and counts(cause)]


def _lineage(snapshot: Snapshot, objective: Objective) -> _Measurement | None:
    datasets = datasets_of(snapshot, objective)
    breaches = [root.fault for dataset in datasets for root in lineage_breaches(snapshot, dataset)]
    if breaches and all(fault.is_quiet and fault.kind is not CauseKind.SKIPPED for fault in breaches):
        # A retry or a late event may yet show that nothing is wrong.
        return None
    if breaches:
        named = (f"{fault.job.name if fault.job else fault.check}: {fault.kind}" for fault in breaches)
        return False, 0, "; ".join(named)
    return (True, 1, None) if not all(is_unseen(snapshot, dataset) for dataset in datasets) else None


def _checks(snapshot: Snapshot, objective: Objective, start: datetime) -> _Measurement | None:
    measurements = [_check(snapshot, objective, monitor, start) for monitor in objective.monitors]
    failed = [measurement for measurement in measurements if measurement and not measurement[0]]
    return failed[0] if failed else measurements[0] if measurements and all(measurements) else None


def _check(
    snapshot: Snapshot, objective: Objective, monitor: Monitor, start: datetime
) -> _Measurement | None:
    result = latest_result(snapshot.connection, monitor, snapshot.at)
    if result is None or not _is_current(objective, monitor, result.evaluated_at, start):
        return None
    # A bucket that stays open spends the budget once, while it is the latest.
    status = backlog.latest_status if (backlog := backlog_of(result)) else result.status
    if status in (CheckStatus.ERROR, CheckStatus.LEARNING) or had_no_rows(result):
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
    elif status == CheckStatus.WARN and monitor.check.severity != "warn":
        # Merely odd, or with nothing to measure.
        return None if result.value is None else (True, result.value, result.message)
    else:
        passed = status == CheckStatus.PASS
    return passed, result.value, result.message


def _is_current(objective: Objective, monitor: Monitor, evaluated_at: datetime, start: datetime) -> bool:
    if evaluated_at >= start or monitor.check.after_write:
        return True
    # A check that runs less often than the dataset's cadence speaks until its next run is due.
    return monitor.every > objective.every and tick_of(monitor, evaluated_at) == tick_of(monitor, start)


def _asked(objective: Objective) -> dict[str, object]:
    return {"table": objective.dataset, "sli": objective.slo.indicator}


def failures_of(
    connection: Connection, objective: Objective, at: datetime, length: timedelta, limit: int
) -> list[Observation]:
    """Newest first."""
    query = select(observations).where(_UP_TO, _observed.observed_at > at - length, ~_observed.passed)
    rows = connection.execute(
        query.order_by(_observed.observed_at.desc()).limit(limit), _asked(objective) | {"at": at}
    )
    return [Observation(**row._asdict()) for row in rows]
