"""Decides a status: the faults that reach a dataset are reduced to root causes, and the worst one counts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from lineage.facts import DataInterval
from lineage.names import Name
from lineage.snapshot import Snapshot, cached, is_beyond_horizon
from lineage.status.assertion_faults import was_tested
from lineage.status.check_faults import checks_of
from lineage.status.dataset_faults import own_faults, still_open
from lineage.status.explains import may_be_symptom
from lineage.status.faults import CauseKind, Fault, Route, Status, Subject
from lineage.status.job_faults import faults_without_datasets
from lineage.status.propagate import (
    Exposure,
    cause_key,
    episode_of,
    impact_on,
    puts_readers_at_risk,
    upstream_graph,
)
from lineage.status.removed_writers import is_left_behind
from lineage.status.versions import Read
from lineage.status.writers import is_dropped, latest_build
from lineage.timestamps import EARLIEST

# The route of a fault that has reached no dataset.
NOWHERE = Route(Name("", ""))


@dataclass(frozen=True)
class RootCause:
    fault: Fault
    # Whether it makes the dataset broken, and not just at risk.
    breaks: bool
    fixed: bool
    route: Route | None = None
    has_blocked: bool = False
    # Those that are missing from the dataset, or that it has yet to be rebuilt for.
    intervals: tuple[DataInterval, ...] = ()


def status_of(snapshot: Snapshot, dataset: Name) -> Status:
    causes = [] if is_beyond_horizon(snapshot) else root_causes(snapshot, dataset)
    if any(cause.breaks for cause in causes):
        return Status.BROKEN
    if is_unseen(snapshot, dataset):
        return Status.UNKNOWN
    if causes:
        return Status.AT_RISK
    is_unchecked = any(
        check.cannot_run(snapshot.connection, snapshot.at) for check in checks_of(snapshot, dataset)
    )
    if is_unchecked:
        return Status.UNKNOWN
    return Status.AT_RISK if impact_on(snapshot, Read(dataset, snapshot.at)).is_delayed else Status.HEALTHY


def is_unseen(snapshot: Snapshot, dataset: Name) -> bool:
    """Whether it has been dropped, or nothing has built, failed to build, tested or checked it."""
    connection, at = snapshot.connection, snapshot.at
    if is_beyond_horizon(snapshot) or is_dropped(snapshot, dataset, at) or is_left_behind(snapshot, dataset):
        return True
    if (
        latest_build(snapshot, dataset, at)
        or own_faults(snapshot, dataset, at)
        or was_tested(snapshot, dataset)
    ):
        return False
    checks = checks_of(snapshot, dataset)
    return not any(
        check.state(connection, at) and not check.why_no_result(connection, at) for check in checks
    )


@cached
def root_causes(snapshot: Snapshot, dataset: Name) -> list[RootCause]:
    """The worst first."""
    exposures = impact_on(snapshot, Read(dataset, snapshot.at)).exposures.values()
    # Two readers may have met one failure of a check, and only one of them its cause.
    explained = {episode_of(symptom) for exposure in exposures for symptom in exposure.symptoms}
    groups: dict[object, list[Exposure]] = {}
    for exposure in exposures:
        if not (exposure.fault.check and episode_of(exposure.fault) in explained):
            groups.setdefault(cause_key(exposure.fault), []).append(exposure)
    return worst_first(map(_root_cause, groups.values()))


def worst_first(causes: Iterable[RootCause]) -> list[RootCause]:
    return sorted(
        causes,
        key=lambda cause: (
            cause.fixed,
            not cause.breaks,
            cause.fault.since,
            cause.fault.subject,
            str(cause.fault.job),
        ),
    )


def job_causes(snapshot: Snapshot, job_id: int) -> list[RootCause]:
    """The job's faults that no dataset shows."""
    return as_causes(snapshot, faults_without_datasets(snapshot, job_id))


def as_causes(snapshot: Snapshot, faults: Iterable[Fault]) -> list[RootCause]:
    groups: dict[object, list[Exposure]] = {}
    for fault in faults:
        exposure = Exposure(
            fault, still_open(snapshot, fault), NOWHERE, breaks=fault.breaks or fault.kind is CauseKind.MISSED
        )
        groups.setdefault(cause_key(fault), []).append(exposure)
    return [replace(_root_cause(group), route=None) for group in groups.values()]


def symptoms_upstream(snapshot: Snapshot, dataset: Name) -> dict[Fault, Subject]:
    """The failing checks at or upstream of the dataset that one of its causes explains."""
    graph = upstream_graph(snapshot, Read(dataset, snapshot.at))
    return {
        symptom: cause
        for node in graph
        if isinstance(node, Read) and any(map(may_be_symptom, own_faults(snapshot, node.dataset, node.at)))
        for symptom, cause in impact_on(snapshot, node).symptoms.items()
        if graph.nodes[node]["is_carried"] or puts_readers_at_risk(symptom)
    }


def _root_cause(group: list[Exposure]) -> RootCause:
    def weight(exposure: Exposure) -> tuple[bool, bool, bool, bool, int, datetime]:
        is_carried = exposure.is_carried
        return (
            exposure.still_open is not None,
            is_carried and exposure.fault.breaks,
            is_carried,
            not exposure.fault.is_quiet,
            -exposure.route.length,
            exposure.fault.latest_at if exposure.fault.is_partition else EARLIEST,
        )

    chosen = max(group, key=weight)
    fault, now = chosen.fault, chosen.still_open
    if now and now.kind is CauseKind.MARKED_SUCCESS and fault.breaks:
        fault = replace(fault, message=now.message)
    elif now and now.breaks:
        fault = now
    breaks, has_blocked = (
        any(exposure.breaks for exposure in group),
        any(exposure.has_blocked for exposure in group),
    )
    of_partitions = [
        exposure
        for exposure in group
        if exposure.fault.is_partition or exposure.fault.is_bucket or exposure.is_owed
    ]
    faults = [exposure.still_open or exposure.fault for exposure in of_partitions]
    # A scheduler that is silent now may also have left intervals out before.
    faults += [
        exposure.still_open
        for exposure in (group if faults else [chosen])
        if exposure.still_open and (not faults or exposure.fault.kind is CauseKind.MISSED)
    ]
    # A sensor knows only the start of the one that it waited for.
    by_start = {
        interval.start: interval
        for interval in sorted(interval for owed in faults for interval in owed.intervals)
    }
    intervals = tuple(by_start.values())
    if of_partitions:
        fault = replace(fault, since=min(owed.since for owed in faults))
    return RootCause(fault, breaks, now is None, chosen.route, has_blocked, intervals)
