"""The jobs to run again, in order: the causes that still stand, then what was built on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import networkx as nx
from msgspec.structs import replace

from lineage.facts import JobKind, Storage
from lineage.graph.lookup import job_name
from lineage.graph.parents import parent_jobs
from lineage.names import Name
from lineage.producers.airflow_runs import task_order
from lineage.producers.base import RerunRequest
from lineage.producers.dbt import merge_builds
from lineage.producers.registry import rerun_command
from lineage.runs.history import ancestors, firsthand
from lineage.snapshot import Snapshot
from lineage.status.diagnosis import Diagnosis, Root, standing
from lineage.status.examination import current_inputs, own_findings
from lineage.status.faults import Finding, Turn
from lineage.status.versions import latest_build, storage_of, writer_records
from lineage.trace.answers import CauseKind, Step


@dataclass(frozen=True)
class Chore:
    job: Name
    turn: Turn | None
    never_started: bool = False


class Plan:
    """Chores and datasets in one graph, so that a chore comes after all that feeds it."""

    def __init__(self) -> None:
        self.chores: dict[int, Chore] = {}
        self.order: nx.DiGraph[int | Name] = nx.DiGraph()

    def add(self, job_id: int, chore: Chore, *, before: int | Name | None = None) -> None:
        self.chores.setdefault(job_id, chore)
        self.order.add_node(job_id)
        if before is not None:
            self.order.add_edge(job_id, before)

    def in_order(self) -> list[Chore]:
        rank = {node: index for index, node in enumerate(self.order)}
        loops = nx.condensation(self.order)
        members = {group: sorted(loops.nodes[group]["members"], key=rank.__getitem__) for group in loops}
        groups = nx.lexicographical_topological_sort(loops, key=lambda group: rank[members[group][0]])
        return [self.chores[node] for group in groups for node in members[group] if isinstance(node, int)]


def rerun_steps(
    snapshot: Snapshot, cases: Sequence[tuple[Diagnosis, Sequence[Root]]], extra: Sequence[Finding] = ()
) -> list[Step]:
    """One plan that mends these roots in each diagnosed dataset."""
    plan = Plan()
    roots = {root.finding.root for _, each in cases for root in each}
    sighted = [
        each.finding
        for diagnosis, _ in cases
        for each in diagnosis.walk.sightings
        if each.finding.root in roots
    ]
    for finding in [*extra, *sighted]:
        _add_cause(snapshot, plan, finding)
    stale = sorted({dataset for diagnosis, _ in cases for dataset in _to_rebuild(snapshot, diagnosis, roots)})
    upstream = sorted(
        {stop.dataset for diagnosis, _ in cases for stop in diagnosis.walk.graph if stop.at == snapshot.at}
    )
    feeds = {dataset: _add_rebuild(snapshot, plan, dataset) for dataset in stale}
    for dataset in upstream:
        job_id = feeds.get(dataset)
        for source in current_inputs(snapshot, dataset):
            plan.order.add_edge(source, dataset if job_id is None else job_id)
    return [_step(snapshot, chore) for chore in plan.in_order()]


def merged_steps(steps: Sequence[Step]) -> list[Step]:
    """For people to read: consecutive dbt steps become one command."""
    merged: list[Step] = []
    for step in steps:
        last = merged[-1].command if merged else None
        if last and step.command and (both := merge_builds(last, step.command)):
            merged[-1] = Step(step.job, both)
        else:
            merged.append(step)
    return merged


def _add_cause(snapshot: Snapshot, plan: Plan, sighted: Finding) -> None:
    finding = standing(snapshot, sighted)
    is_held_now = bool(sighted.held_up) and sighted in own_findings(snapshot, _examined(sighted), snapshot.at)
    line = [(turn.job_id, Chore(turn.job, turn)) for turn in sighted.held_up if is_held_now]
    if (
        finding
        and finding.scheduled_job_id is not None
        and (job := job_name(snapshot, finding.scheduled_job_id))
    ):
        line.insert(0, (finding.scheduled_job_id, Chore(job, finding.turn, never_started=True)))
    elif finding and finding.turn:
        line.insert(0, (finding.turn.job_id, Chore(finding.turn.job, finding.turn)))
    for (job_id, chore), following in zip(line, [*(each for each, _ in line[1:]), None], strict=False):
        plan.add(job_id, chore, before=following)
    if not (finding and finding.dataset and finding.turn and line):
        return
    mender, dataset = line[0][0], finding.dataset
    plan.order.add_edge(mender, dataset)
    if finding.kind is CauseKind.TEST_FAILED:
        first = mender
        # A dbt model is safe to build twice. A loader may append, so rerunning it is left to a person.
        if (build := latest_build(snapshot, dataset, snapshot.at)) and build.run.kind is JobKind.MODEL:
            first = build.run.job_id
            plan.add(first, Chore(build.run.job, Turn(build.run)), before=mender)
        plan.order.add_edges_from((source, first) for source in current_inputs(snapshot, dataset))


def _examined(finding: Finding) -> Name:
    dataset = finding.via[-1] if finding.via else finding.dataset
    assert dataset is not None
    return dataset


def _to_rebuild(snapshot: Snapshot, diagnosis: Diagnosis, roots: set[str]) -> set[Name]:
    """The datasets whose rows carry one of the faults now, or whose writer it held up."""
    walk = diagnosis.walk
    flows = nx.subgraph_view(walk.graph, filter_edge=lambda a, b: walk.graph.edges[a, b]["carries"]).reverse(
        copy=False
    )
    own, sources = set(), set()
    for sighting in walk.sightings:
        finding = sighting.finding
        if finding.root in roots or diagnosis.symptoms.get(finding) in roots:
            sources.add(sighting.stop)
            if sighting.stop.at == snapshot.at and (finding.kind is not CauseKind.TEST_FAILED or finding.via):
                own.add(sighting.stop.dataset)
    reached = {stop for layer in nx.bfs_layers(flows, list(sources)) for stop in layer}
    tainted = {stop for stop in reached if any(True for each in flows.predecessors(stop) if each in reached)}
    tables = {stop.dataset for stop in tainted if stop.at == snapshot.at}
    return own | {
        dataset for dataset in tables if storage_of(snapshot, dataset, snapshot.at) is Storage.TABLE
    }


def _add_rebuild(snapshot: Snapshot, plan: Plan, dataset: Name) -> int | None:
    """Returns the job whose chore writes the dataset."""
    records = writer_records(snapshot, dataset, snapshot.at)
    for record in records:
        around = [each.job_id for each in parent_jobs(snapshot, record.job_id, snapshot.at)]
        if covering := next((each for each in (record.job_id, *around) if each in plan.chores), None):
            plan.order.add_edge(covering, dataset)
            return covering
    attempt = latest_build(snapshot, dataset, snapshot.at) or next(
        (each.troubles[0] for each in records if each.troubles), None
    )
    if attempt is None:
        return None
    run = attempt.run
    plan.add(run.job_id, Chore(job_name(snapshot, run.job_id) or run.job, Turn(run)), before=dataset)
    return run.job_id


def _step(snapshot: Snapshot, chore: Chore) -> Step:
    """A job that has no command of its own is rerun through the nearest job around it that has one."""
    family = [chore.turn.run, *ancestors(snapshot, chore.turn.run)] if chore.turn else []
    dag_run = next((each for each in family if each.kind is JobKind.DAG), None)
    siblings = list(task_order(snapshot, dag_run)) if dag_run else []
    child = chore.turn.child.name if chore.turn and chore.turn.child else None
    for run in family:
        period = run.period or (dag_run.period if dag_run else None)
        spec = run.spec
        if spec.secondhand and any(firsthand(snapshot, each) is not each for each in family):
            # The invocation sent events too, so its rerun can.
            spec = replace(spec, secondhand=False)
        if command := rerun_command(RerunRequest(spec, period, chore.never_started, child, siblings)):
            return Step(chore.job, command.line, command.note)
    return Step(chore.job, None)
