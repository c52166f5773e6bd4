"""Decides a status: the faults that reach a dataset are reduced to root causes, and the worst one counts."""

from dataclasses import dataclass, replace

from lineage.names import Name
from lineage.snapshot import Snapshot, cached, is_beyond_horizon
from lineage.status.assertion_faults import was_tested
from lineage.status.check_faults import checks_of
from lineage.status.explains import may_be_symptom
from lineage.status.faults import CauseKind, Fault, Route, Status, Subject
from lineage.status.missed_faults import misses_without_datasets
from lineage.status.propagate import (
    Exposure,
    cause_key,
    episode_of,
    impact_on,
    own_faults,
    puts_readers_at_risk,
    upstream_graph,
)
from lineage.status.removed_writers import is_left_behind
from lineage.status.versions import (
    Read,
    is_dropped,
    latest_build,
)


@dataclass(frozen=True)
class RootCause:
    fault: Fault
    # Whether it makes the dataset broken, and not just at risk.
    breaks: bool
    fixed: bool
    route: Route | None = None
    has_blocked: bool = False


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
    causes = map(_root_cause, groups.values())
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
    return [RootCause(fault, breaks=True, fixed=False) for fault in misses_without_datasets(snapshot, job_id)]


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
    def weight(exposure: Exposure) -> tuple[bool, bool, bool, int]:
        is_carried = exposure.is_carried
        return (
            exposure.still_open is not None,
            is_carried and exposure.fault.breaks,
            is_carried,
            -exposure.route.length,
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
    return RootCause(fault, breaks, now is None, chosen.route, has_blocked)
