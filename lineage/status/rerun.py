"""The rerun plan: the jobs that are still at fault, then what was built on their data, in order."""

from collections.abc import Callable, Container, Iterable, Sequence
from datetime import datetime

import msgspec
import networkx as nx

from lineage.attempts import JobRun, Step
from lineage.facts import Storage
from lineage.graph.lookup import job_name
from lineage.graph.parents import parent_jobs
from lineage.names import Name
from lineage.producers.registry import reconciler_of, rerun_step
from lineage.snapshot import Snapshot
from lineage.status.faults import CauseKind, Fault, Subject
from lineage.status.propagate import current_inputs, impact_on, own_faults, still_open, upstream_reads
from lineage.status.root_causes import root_causes
from lineage.status.versions import Read, latest_attempt, latest_build, storage_of, writer_records


class PlanStep(msgspec.Struct, array_like=True, frozen=True):
    job_id: int
    step: Step


class Fix(msgspec.Struct, omit_defaults=True):
    """Jobs to run one after the other, to close one fault."""

    steps: list[PlanStep]
    # The dataset that is right again after the job at fault has run, with that job.
    result: tuple[int, Name] | None = None
    # The datasets that must be right before the first step.
    needs: list[Name] = []
    # If the first step repeats a failed run of the dataset's own writer: when that failed.
    failed_at: datetime | None = None


class Repair(msgspec.Struct, omit_defaults=True):
    """One dataset's part of a plan. It holds no run, so it can be stored."""

    fixes: list[Fix] = []
    dataset: Name | None = None
    inputs: list[Name] = []
    # If it must be rebuilt: the jobs any of which would do that, and the step to take if none is in the plan.
    rebuilt_by: list[int] = []
    rebuild: PlanStep | None = None


def rerun_plan(snapshot: Snapshot, dataset: Name) -> list[Step]:
    exposures = impact_on(snapshot, Read(dataset, snapshot.at)).exposures.values()
    subjects = {cause.fault.subject for cause in root_causes(snapshot, dataset)}
    planned: set[Name] = set()
    repairs = []
    for read in upstream_reads(snapshot, dataset) if subjects else ():
        if read.at == snapshot.at:
            repairs.append(repair_of(snapshot, read, subjects, planned.__contains__))
            planned.update(step.step.job for fix in repairs[-1].fixes for step in fix.steps)
    # A fault may have come through an input that is no longer read.
    open_faults = (exposure.still_open for exposure in exposures if exposure.fault.subject in subjects)
    return ordered_steps([*repairs, repair_without_dataset(snapshot, filter(None, open_faults))])


def repair_of(
    snapshot: Snapshot, read: Read, subjects: Container[Subject], is_planned: Callable[[Name], bool]
) -> Repair:
    """`is_planned` names the jobs that another dataset's repair takes care of, with all that held them up."""
    dataset, impact = read.dataset, impact_on(snapshot, read)
    exposures = [exposure for exposure in impact.exposures.values() if exposure.fault.subject in subjects]
    own = own_faults(snapshot, dataset, read.at) if exposures else ()
    concerned = [
        fault for fault in own if fault.subject in subjects or impact.symptoms.get(fault) in subjects
    ]
    fixes = [_fix(snapshot, fault, is_planned) for fault in own if fault.subject in subjects]
    repair = Repair([fix for fix in fixes if fix.steps], dataset, current_inputs(snapshot, dataset))
    is_table = storage_of(snapshot, dataset, read.at) is Storage.TABLE
    is_stale = any(fault.kind is not CauseKind.TEST_FAILED or fault.via for fault in concerned)
    if is_stale or (is_table and any(exposure.is_inherited for exposure in exposures)):
        records, at_fault = writer_records(snapshot, dataset, read.at), {fault.culprit for fault in concerned}
        for record in [record for record in records if record.job_id in at_fault] or records:
            repair.rebuilt_by += [
                record.job_id,
                *(parent.job_id for parent in parent_jobs(snapshot, record.job_id, read.at)),
            ]
        if attempt := latest_attempt(snapshot, dataset, read.at):
            run = attempt.run
            repair.rebuild = PlanStep(
                run.job_id, rerun_step(JobRun(run), job_name(snapshot, run.job_id) or run.job)
            )
    return repair


def repair_without_dataset(snapshot: Snapshot, faults: Iterable[Fault]) -> Repair:
    return Repair([fix for fault in faults if (fix := _fix(snapshot, fault, None)).steps])


def ordered_steps(repairs: Sequence[Repair]) -> list[Step]:
    """Jobs and datasets go into one graph, so that a job comes after all that feeds it."""
    steps: dict[int, Step] = {}
    order: nx.DiGraph[int | Name] = nx.DiGraph()
    for fix in (fix for repair in repairs for fix in repair.fixes):
        for planned in fix.steps:
            steps.setdefault(planned.job_id, planned.step)
        nx.add_path(order, [planned.job_id for planned in fix.steps])
        order.add_edges_from([fix.result] if fix.result else [])
        order.add_edges_from((source, fix.steps[0].job_id) for source in fix.needs)
    by_name = sorted(
        ((repair.dataset, repair) for repair in repairs if repair.dataset), key=lambda pair: pair[0]
    )
    writers: dict[Name, int] = {}
    for dataset, repair in by_name:
        job_id = next((job_id for job_id in repair.rebuilt_by if job_id in steps), None)
        if job_id is None and repair.rebuild:
            job_id, steps[repair.rebuild.job_id] = repair.rebuild.job_id, repair.rebuild.step
        if job_id is not None:
            writers[dataset] = job_id
            order.add_edge(job_id, dataset)
    for dataset, repair in by_name:
        order.add_edges_from((source, writers.get(dataset, dataset)) for source in repair.inputs)
    rank = {node: index for index, node in enumerate(order)}
    loops = nx.condensation(order)
    members = {loop: sorted(loops.nodes[loop]["members"], key=rank.__getitem__) for loop in loops}
    in_order = nx.lexicographical_topological_sort(loops, key=lambda loop: rank[members[loop][0]])
    jobs = (node for loop in in_order for node in members[loop] if isinstance(node, int))
    failed_runs = _failed_runs(repairs)
    return [step for job_id in jobs for step in failed_runs.get(job_id) or [steps[job_id]]]


def _failed_runs(repairs: Sequence[Repair]) -> dict[int, list[Step]]:
    """For each job that failed on different tables in different runs, a step for each run, oldest first."""
    commands: dict[int, dict[str | None, Step]] = {}
    dated = ((fix.failed_at, fix.steps[0]) for repair in repairs for fix in repair.fixes if fix.failed_at)
    for _, planned in sorted(dated, key=lambda pair: (pair[0], pair[1].step.command or "")):
        commands.setdefault(planned.job_id, {}).setdefault(planned.step.command, planned.step)
    return {job_id: list(steps.values()) for job_id, steps in commands.items() if len(steps) > 1}


def _fix(snapshot: Snapshot, seen: Fault, is_planned: Callable[[Name], bool] | None) -> Fix:
    """The job at fault, if it still is, and with `is_planned` the jobs that it holds up."""
    fault, fix = still_open(snapshot, seen), Fix([])
    if fault and (planned := _step_for(snapshot, fault)):
        fix.steps.append(planned)
        fix.result = (planned.job_id, fault.dataset) if fault.dataset and fault.place else None
        if fault.kind is CauseKind.FAILED and fault.breaks and not (seen.via or seen.held_up):
            fix.failed_at = fault.latest_at
    if seen.held_up and is_planned:
        closing, writer = seen.held_up
        jobs = reconciler_of(closing.run).held_up(closing, writer, is_planned)
        fix.steps += [PlanStep(job.key, rerun_step(JobRun(closing.run, job), job)) for job in jobs]
    if fault and fault.dataset and fault.kind is CauseKind.TEST_FAILED:
        fix.needs = current_inputs(snapshot, fault.dataset)
        # A loader may append, so rerunning it is left to a person.
        if (build := latest_build(snapshot, fault.dataset, snapshot.at)) and build.run.traits.is_idempotent:
            fix.steps.insert(0, PlanStep(build.run.job_id, rerun_step(JobRun(build.run), build.run.job)))
    return fix


def _step_for(snapshot: Snapshot, fault: Fault) -> PlanStep | None:
    place, job_id = fault.place, fault.scheduled_job_id
    if job_id is not None and (job := job_name(snapshot, job_id)):
        return PlanStep(job_id, rerun_step(place, job, never_started=True) if place else Step(job, None))
    return PlanStep(place.job_id, rerun_step(place, place.job)) if place else None
