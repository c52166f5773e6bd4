"""Reduces what a walk saw to root causes."""

from dataclasses import dataclass, replace
from datetime import timedelta

import networkx as nx

from lineage.names import Name
from lineage.snapshot import Snapshot, cached
from lineage.status.examination import own_findings
from lineage.status.faults import Finding, job_root
from lineage.status.walk import Sighting, Stop, Walk, is_spotless, walk_upstream
from lineage.trace.answers import CauseKind

# How far a table's business time may run ahead of its loads. A date counts to the end of its day.
LONGEST_LAG = timedelta(days=1)


@dataclass(frozen=True)
class Root:
    finding: Finding
    # Whether it makes the dataset asked about broken, and not just at risk.
    breaks: bool
    fixed: bool
    # From the finding's dataset to the one asked about.
    path: list[Name]


@dataclass(frozen=True)
class Diagnosis:
    walk: Walk
    # The worst first.
    roots: list[Root]
    # Failing checks that a root explains, each with that root.
    symptoms: dict[Finding, str]


@cached
def diagnose(snapshot: Snapshot, dataset: Name) -> Diagnosis:
    walk = walk_upstream(snapshot, dataset)
    sightings = [
        each
        for each in walk.sightings
        if each.carried or each.finding.breaks or each.finding.scheduled_job_id or each.finding.guessed
    ]
    symptoms: dict[Finding, str] = {}
    proven: set[str] = set()
    groups: dict[tuple[str, Name | None], list[Sighting]] = {}
    for sighting in sightings:
        finding = sighting.finding
        if explanations := _explanations(walk, sighting, sightings):
            symptoms[finding] = min(
                explanations, key=lambda each: (each.quiet, each.check is not None, each.since, each.root)
            ).root
            # The symptom shows that the harm has arrived.
            proven.update(each.root for each in explanations if sighting.carried and finding.breaks)
        else:
            # The tasks of a missed DAG share a root, as do the models of a killed dbt.
            is_shared = finding.scheduled_job_id or finding.root != job_root(finding.subject)
            groups.setdefault((finding.root, finding.job if is_shared else None), []).append(sighting)
    # Two readers may have met one failure of a check, and only one of them its cause.
    explained = set(map(_episode, symptoms))
    roots = [
        _root(snapshot, walk, rest, proven=root in proven)
        for (root, _), group in groups.items()
        if (
            rest := [
                each for each in group if not each.finding.check or _episode(each.finding) not in explained
            ]
        )
    ]
    roots.sort(
        key=lambda each: (each.fixed, not each.breaks, each.finding.since, each.finding.root, each.path)
    )
    return Diagnosis(walk, roots, symptoms)


def roots_of(snapshot: Snapshot, dataset: Name) -> list[Root]:
    """For asking of many datasets, most of them sound."""
    return [] if is_spotless(snapshot, dataset) else diagnose(snapshot, dataset).roots


def standing(snapshot: Snapshot, finding: Finding) -> Finding | None:
    """The same fault as it is now, unless it has been fixed."""
    now = own_findings(snapshot, finding.dataset, snapshot.at) if finding.dataset else [finding]
    same = [
        each
        for each in now
        if each.root == finding.root and each.dataset == finding.dataset and not each.repaired
    ]
    return max(same, key=lambda each: (each.breaks, each.latest_at), default=None)


def _episode(finding: Finding) -> tuple[object, ...]:
    return finding.root, finding.since, finding.loaded_at, finding.excess


def _root(snapshot: Snapshot, walk: Walk, group: list[Sighting], *, proven: bool) -> Root:
    def weight(each: Sighting) -> tuple[bool, bool, bool]:
        return (
            standing(snapshot, each.finding) is not None,
            each.carried and each.finding.breaks,
            each.carried,
        )

    chosen = max(group, key=weight)
    finding, now = chosen.finding, standing(snapshot, chosen.finding)
    path = [*_held_up_path(walk, chosen), *walk.path_down(chosen.stop)]
    breaks = proven or any(each.carried and each.finding.breaks for each in group)
    if now and now.kind is CauseKind.MARKED_SUCCESS and finding.breaks:
        finding = replace(finding, message=now.message)
    elif now and now.breaks:
        finding = now
    return Root(finding, breaks, now is None, path)


def _held_up_path(walk: Walk, sighting: Sighting) -> list[Name]:
    """From the fault's own dataset to just above the one whose writer it held up."""
    finding = sighting.finding
    if not finding.via or finding.dataset is None:
        return []
    if finding.held_up:
        # Task order says who was held up; the data's own route is the better one to show.
        for stop, route in nx.single_source_shortest_path(walk.graph, sighting.stop).items():
            if stop.dataset == finding.dataset:
                return [each.dataset for each in reversed(route[1:])]
    return [finding.dataset, *finding.via[:-1]]


def _explanations(walk: Walk, sighting: Sighting, sightings: list[Sighting]) -> list[Finding]:
    """The faults at or above a late, short or swollen table that account for it."""
    symptom = sighting.finding
    if symptom.scheduled_job_id and not symptom.breaks:
        return _faults_awaited(walk, sighting, sightings)
    if symptom.check is None or (symptom.bad_content and not symptom.excess):
        return []
    above: set[Stop] = nx.descendants(walk.graph, sighting.stop)

    def explains(other: Sighting) -> bool:
        if not _could_cause(other.finding, symptom):
            return False
        if other.finding.check is None:
            return other.stop == sighting.stop or other.stop in above
        if other.finding.dataset == symptom.dataset:
            return other.stop == sighting.stop and symptom.guessed and not other.finding.guessed
        # Tables in a loop must not all explain each other away.
        return other.stop in above and all(
            each.dataset != symptom.dataset for each in nx.descendants(walk.graph, other.stop)
        )

    possible = list(filter(explains, sightings))
    # A fault that has not reached the table yet is the less likely one.
    read = nx.subgraph_view(walk.graph, filter_edge=lambda one, two: walk.graph[one][two]["carries"])
    reached = {sighting.stop, *nx.descendants(read, sighting.stop)}
    return [each.finding for each in [each for each in possible if each.stop in reached] or possible]


def _could_cause(fault: Finding, symptom: Finding) -> bool:
    if fault.excess != symptom.excess and not symptom.guessed:
        return False
    if fault.check is None and symptom.loaded_at and fault.since > symptom.loaded_at:
        return False
    is_old = symptom.sound_until is not None and fault.latest_at + LONGEST_LAG < symptom.sound_until
    if is_old and symptom.dataset not in (fault.dataset, *fault.via):
        return False
    # One guess of ours may explain another, but never a declared check.
    is_a_guess = fault.guessed or fault.scheduled_job_id is not None
    return fault.breaks or fault.kind is CauseKind.SKIPPED or (symptom.guessed and is_a_guess)


def _faults_awaited(walk: Walk, sighting: Sighting, sightings: list[Sighting]) -> list[Finding]:
    """A job whose cadence we only learned may be one that starts when its input is ready."""
    miss = sighting.finding
    above = {each.dataset for each in nx.descendants(walk.graph, sighting.stop)} - {miss.dataset}
    return [
        fault
        for each in sightings
        if (fault := each.finding).breaks
        and fault.check is None
        and fault.dataset in above
        and fault.since <= miss.latest_at
    ]
