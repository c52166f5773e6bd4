"""The rerun plan: the jobs that are still at fault, then what was built on their data, in order."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Sequence
from datetime import datetime

import msgspec
import networkx as nx

from lineage.attempts import FAILURES, Action, JobRun, Run, SchedulerStep, Step
from lineage.facts import DataInterval, Outcome, State, Storage
from lineage.graph.edges import is_repeatable, only_appends, outputs_of, overwrites
from lineage.graph.identity import shown
from lineage.graph.lookup import job_name
from lineage.graph.parents import is_removed, parent_jobs
from lineage.names import Name
from lineage.producers.registry import backfill_step, own_step, reconciler_of, rerun_step, scheduler_run
from lineage.schedules.partitions import partitioning_of
from lineage.schedules.states import current_state
from lineage.snapshot import Snapshot
from lineage.status.dataset_faults import current_inputs, own_faults, still_open
from lineage.status.faults import CauseKind, Fault, Subject, data_intervals_of
from lineage.status.interval_faults import blocked_runs
from lineage.status.partition_loads import PartitionedTable
from lineage.status.propagate import impact_on, upstream_reads
from lineage.status.running_totals import reads_own_table
from lineage.status.staging import refills
from lineage.status.versions import Read, reads_by, version_of
from lineage.status.writers import latest_attempt, latest_build, storage_of, writer_records

APPENDS = "{}, so a rerun would add rows twice. Delete those that the run added, then: {}"
DOUBLED = "It loaded too many rows, and a rerun may add more. Delete those that the run added, then: {}"

# One command is one step, however many jobs it is for.
StepKey = str


class PlanStep(msgspec.Struct, array_like=True, frozen=True):
    job_id: int
    step: Step
    # How a scheduler can take it. Empty for a step that a person must take.
    actions: tuple[Action, ...] = ()

    @classmethod
    def of(cls, job_id: int, step: Step) -> "PlanStep":
        actions = step.actions if isinstance(step, SchedulerStep) else ()
        return cls(job_id, Step(step.job, step.command, step.note), actions)

    @property
    def key(self) -> StepKey:
        return self.step.command or f"{self.job_id} {self.step.note}"


class Fix(msgspec.Struct, omit_defaults=True):
    """Steps to take one after the other, to close one fault."""

    steps: list[PlanStep]
    at: datetime | None = None
    # The dataset that is right again after the job at fault has run, with that step.
    result: tuple[StepKey, Name] | None = None
    # The datasets that must be right before the first step.
    needs: list[Name] = []
    # The job that was held up, which the last step gives its turn.
    frees: int | None = None
    # It is for one interval, so no other run can take its place.
    is_partition: bool = False
    # The step that must be over first, since it reads a staging table that this fix overwrites.
    after: StepKey | None = None


class Repair(msgspec.Struct, omit_defaults=True):
    """One dataset's part of a plan. It holds no run, so it can be stored."""

    fixes: list[Fix] = []
    dataset: Name | None = None
    inputs: list[Name] = []
    # If it must be rebuilt: the jobs any of which would do that, and the step to take if none is in the plan.
    rebuilt_by: list[int] = []
    rebuild: PlanStep | None = None
    # The loads of single partitions that must be repeated.
    reloads: list[PlanStep] = []


def rerun_plan(
    snapshot: Snapshot,
    subjects: Collection[Subject],
    datasets: Collection[Name],
    others: Iterable[Fault] = (),
) -> list[Step]:
    """Repairs what these subjects have done to the datasets, and the other faults."""
    upstream = (read for dataset in datasets if subjects for read in upstream_reads(snapshot, dataset))
    repairs = [
        repair_of(snapshot, read, subjects) for read in dict.fromkeys(upstream) if read.at == snapshot.at
    ]
    # A fault may have come through an input that is no longer read.
    open_faults = (
        exposure.still_open
        for dataset in datasets
        for exposure in impact_on(snapshot, Read(dataset, snapshot.at)).exposures.values()
        if exposure.still_open and exposure.fault.subject in subjects
    )
    plan = ordered_steps([*repairs, repair_without_dataset(snapshot, [*open_faults, *others])])
    return [planned.step for planned in plan]


def repair_of(snapshot: Snapshot, read: Read, subjects: Container[Subject]) -> Repair:
    dataset, impact = read.dataset, impact_on(snapshot, read)
    exposures = [exposure for exposure in impact.exposures.values() if exposure.fault.subject in subjects]
    own = own_faults(snapshot, dataset, read.at) if exposures else []
    concerned = [
        fault
        for fault in own
        if not fault.is_upstream and (fault.subject in subjects or impact.symptoms.get(fault) in subjects)
    ]
    fixes = _fixes(snapshot, dataset, [fault for fault in own if fault.subject in subjects])
    repair = Repair(fixes, dataset, current_inputs(snapshot, dataset))
    is_table = storage_of(snapshot, dataset, read.at) is Storage.TABLE
    is_inherited = is_table and any(exposure.is_inherited for exposure in exposures)
    build = latest_build(snapshot, dataset, read.at)
    if exposures and build and (partitioning := partitioning_of(snapshot, build.run.job_id, dataset)):
        runs, is_inherited = _spoiled_runs(snapshot, read, subjects) if is_inherited else [], False
        failed = [
            fault.own_run
            for fault in concerned
            if fault.is_partition and fault.own_run and fault.own_run.job_id == partitioning.job_id
        ]
        # They have their steps already, but a running total must take all of them in order.
        runs += (
            failed if failed and reads_own_table(PartitionedTable(snapshot, partitioning, dataset)) else []
        )
        for fault in (fault for fault in concerned if fault.is_partition):
            runs += blocked_runs(snapshot, partitioning, fault, read.at)
        repair.reloads = _reloads(snapshot, dataset, runs)
    is_stale = any(
        not (fault.is_partition and fault.place) and (fault.kind is not CauseKind.TEST_FAILED or fault.via)
        for fault in concerned
        # A second run could add the same rows again.
        if not fault.awaits_check
    )
    if is_stale or is_inherited:
        records, at_fault = writer_records(snapshot, dataset, read.at), {fault.culprit for fault in concerned}
        for record in [record for record in records if record.job_id in at_fault] or records:
            repair.rebuilt_by += [
                # Otherwise a step for its job repeats another run, on another table.
                *([record.job_id] if is_stale else []),
                *(parent.job_id for parent in parent_jobs(snapshot, record.job_id, read.at)),
            ]
        if attempt := latest_attempt(snapshot, dataset, read.at):
            repair.rebuild = _repeat(snapshot, attempt.run)
    return repair


def repair_without_dataset(snapshot: Snapshot, faults: Iterable[Fault]) -> Repair:
    return Repair([fix for fault in faults if (fix := _fix(snapshot, fault)).steps])


def ordered_steps(repairs: Sequence[Repair]) -> list[PlanStep]:
    """Steps and datasets go into one graph, so that a step comes after all that feeds it."""
    steps: dict[StepKey, PlanStep] = {}
    order: nx.DiGraph[StepKey | Name] = nx.DiGraph()
    # The steps that run each job for its latest interval.
    running: dict[int, list[StepKey]] = defaultdict(list)
    for fix, dataset in _needed_fixes(repairs):
        for planned in fix.steps:
            steps.setdefault(planned.key, planned)
            for job_id in () if fix.is_partition else {planned.job_id, planned.step.job.key}:
                running[job_id].append(planned.key)
        if fix.frees and not fix.is_partition:
            running[fix.frees].append(fix.steps[-1].key)
        nx.add_path(order, [*filter(None, [fix.after]), *(planned.key for planned in fix.steps)])
        if dataset:
            order.add_edge(fix.steps[-1].key, dataset)
        if fix.result:
            order.add_edge(*fix.result)
        order.add_edges_from((source, fix.steps[0].key) for source in fix.needs)
    for dataset, repair in sorted(
        ((repair.dataset, repair) for repair in repairs if repair.dataset), key=lambda pair: pair[0]
    ):
        writers = next(filter(None, map(running.get, repair.rebuilt_by)), [])
        added = [*repair.reloads, *([repair.rebuild] if repair.rebuild and not writers else [])]
        for planned in added:
            steps.setdefault(planned.key, planned)
        nx.add_path(order, [planned.key for planned in repair.reloads])
        own = [fix.steps[-1].key for fix in repair.fixes if fix.is_partition and fix.steps[-1].key in steps]
        writers = [*writers, *own, *(planned.key for planned in added)]
        order.add_edges_from((writer, dataset) for writer in writers)
        targets: Sequence[StepKey | Name] = writers if writers else (dataset,)
        order.add_edges_from((source, target) for source in repair.inputs for target in targets)
    rank = {node: index for index, node in enumerate(order)}
    loops = nx.condensation(order)
    members = {loop: sorted(loops.nodes[loop]["members"], key=rank.__getitem__) for loop in loops}
    in_order = nx.lexicographical_topological_sort(loops, key=lambda loop: rank[members[loop][0]])
    return [
        steps[node]
        for loop in in_order
        for node in members[loop]
        if not isinstance(node, Name) and node in steps
    ]


def _needed_fixes(repairs: Sequence[Repair]) -> list[tuple[Fix, Name | None]]:
    """Oldest first. A job that gets its turn in a later run needs no rerun of an earlier one."""
    fixes = [(fix, repair.dataset) for repair in repairs for fix in repair.fixes]
    freed_at: dict[int | None, datetime] = {}
    for fix, _ in fixes:
        if fix.frees and fix.at and not fix.is_partition:
            freed_at[fix.frees] = max(fix.at, freed_at.get(fix.frees, fix.at))

    def is_overtaken(fix: Fix) -> bool:
        later = (freed_at.get(job_id) for job_id in (fix.frees, fix.steps[0].job_id))
        return not fix.is_partition and any(fix.at and at and at > fix.at for at in later)

    needed = [(fix, dataset) for fix, dataset in fixes if not is_overtaken(fix)]
    return sorted(needed, key=lambda pair: (pair[0].at is None, pair[0].at))


def _fixes(snapshot: Snapshot, dataset: Name, faults: list[Fault]) -> list[Fix]:
    fixes = [(fix, fault) for fault in faults if (fix := _fix(snapshot, fault)).steps]
    holes = [
        (fix, fault) for fix, fault in fixes if fault.is_partition and fault.kind is not CauseKind.MISSED
    ]
    planned, previous = {interval for _, fault in holes for interval in fault.intervals}, None
    for fix, fault in sorted(holes, key=lambda hole: hole[1].intervals):
        if staged := _refills(snapshot, dataset, fault.intervals, planned):
            fix.steps[:0], fix.after = staged, previous
            previous = fix.steps[-1].key
    return [fix for fix, _ in fixes]


def _fix(snapshot: Snapshot, seen: Fault) -> Fix:
    """The job at fault, if it still is, and what gives the jobs that it held up their turn."""
    fault, fix = still_open(snapshot, seen), Fix([], is_partition=seen.is_partition)
    closing, held_up = seen.held_up or (None, None)
    # A run that was stopped has nothing to clear but the children that it did not get to.
    is_stopped = fault and fault.own_run and fault.own_run.final_attempt.child_outcomes
    if fault and not is_stopped and (planned := _step_for(snapshot, fault)):
        fix.steps.append(planned)
        fix.at = _scheduled_start(fault.place) if fault.place else None
        fix.result = (planned.key, fault.dataset) if fault.dataset and fault.place else None
    if closing and held_up:
        first = reconciler_of(closing.run).first_to_rerun(closing, held_up)
        first = [held_up if is_removed(snapshot, job.key) else job for job in first]
        freeing = [_rerun(snapshot, JobRun(closing.run, job), job) for job in first]
        # The job at fault may have a step without a command, which must not come back with one.
        fix.steps += [step for step in freeing if not (fix.steps and fix.steps[0].job_id == step.job_id)]
        fix.frees, fix.at = held_up.key, closing.run.started_at
    # One that blocked an interval is placed on the blocked table, which it did not test.
    if fault and fault.dataset and fault.kind is CauseKind.TEST_FAILED and not fault.is_partition:
        fix.needs = current_inputs(snapshot, fault.dataset)
        # A loader may append, so rerunning it is left to a person.
        if (build := latest_build(snapshot, fault.dataset, snapshot.at)) and build.run.traits.is_idempotent:
            rebuild = _rerun(snapshot, JobRun(build.run), build.run.job)
            if (
                fix.steps
                and fault.own_run
                and _includes_test(rebuild, build.run, fix.steps[0], fault.own_run)
            ):
                fix.steps[0], fix.result = rebuild, (rebuild.key, fault.dataset)
            else:
                fix.steps.insert(0, rebuild)
    return fix


def _includes_test(rebuild: PlanStep, build: Run, retest: PlanStep, test: Run) -> bool:
    """Not where either step repeats a scheduler's task, which may do more or less than the job's command."""
    are_own = (rebuild.step.job, retest.step.job) == (build.job, test.job) and bool(rebuild.step.command)
    has_own_task = not set(retest.actions) <= set(rebuild.actions)
    return are_own and not has_own_task and reconciler_of(build).rerun_includes(build, test)


def _scheduled_start(place: JobRun) -> datetime:
    runs = (place.run, *place.run.ancestors)
    return next((run for run in runs if run.traits.schedules_children), place.run).started_at


def _step_for(snapshot: Snapshot, fault: Fault) -> PlanStep | None:
    place, job_id = fault.place, fault.scheduled_job_id
    if job_id is not None and (job := job_name(snapshot, job_id)):
        if place and fault.is_partition:
            span = DataInterval(fault.intervals[0].start, fault.intervals[-1].start)
            return PlanStep.of(job_id, backfill_step(place.run, job, span))
        if advised := _advised(snapshot, fault, job):
            return advised
        return PlanStep.of(job_id, rerun_step(place, job, never_started=True) if place else Step(job, None))
    if place and fault.excess and fault.dataset and not overwrites(snapshot, place.run, fault.dataset):
        step = _repeat(snapshot, place.run).step
        note = step.note if step.note and not step.command else DOUBLED.format(step.command or "run it again")
        return PlanStep(place.job_id, Step(step.job, None, note))
    if fault.reason and fault.job and (advised := _advised(snapshot, fault, fault.job)):
        return advised
    if (run := fault.own_run) and fault.is_partition and run.final_attempt.event.detail.batches:
        # A rerun of the task around it would load only the latest batches.
        return PlanStep.of(run.job_id, own_step(JobRun(run), run.job))
    if run and fault.dataset and fault.kind in (CauseKind.FAILED, CauseKind.LOST):
        return _repeat(snapshot, run)
    return _rerun(snapshot, place, place.job) if place else None


def _advised(snapshot: Snapshot, fault: Fault, job: Name) -> PlanStep | None:
    """The step that fits what the job's scheduler says of it."""
    state = current_state(snapshot, fault.culprit)
    step = Step(job, state.command, state.advice)
    return PlanStep(fault.culprit, step, state.actions) if fault.reason and state.reason else None


def _spoiled_runs(snapshot: Snapshot, read: Read, subjects: Container[Subject]) -> list[Run]:
    version = version_of(snapshot, read)
    return [
        write.run
        for write in dict.fromkeys((*version.partitions, *version.writes[:1]))
        if any(
            exposure.is_carried and exposure.fault.subject in subjects
            for source in reads_by(snapshot, version, write)
            for exposure in impact_on(snapshot, source).exposures.values()
        )
    ]


def _reloads(snapshot: Snapshot, dataset: Name, runs: list[Run]) -> list[PlanStep]:
    # A partition may be built on the one before it.
    spoiled = sorted(dict.fromkeys(runs), key=data_intervals_of)
    planned = [interval for run in spoiled for interval in data_intervals_of(run)]
    return [
        step
        for run in spoiled
        for step in (
            *_refills(snapshot, dataset, data_intervals_of(run), planned),
            _repeat(snapshot, run),
        )
    ]


def _repeat(snapshot: Snapshot, run: Run) -> PlanStep:
    return _rerun(snapshot, JobRun(run), job_name(snapshot, run.job_id) or run.job)


def _rerun(snapshot: Snapshot, place: JobRun, job: Name) -> PlanStep:
    """A command that would add rows a second time goes into the note, where a paste does not run it."""
    step, own = rerun_step(place, job), [place.run]
    if place.child:
        last = place.run.children_by_name.get(place.child.name, [])[-1:]
        own = [run for run in last if run.final_attempt.outcome in FAILURES]
    repeats = step.repeats if isinstance(step, SchedulerStep) else ()
    if isinstance(step, SchedulerStep) and step.narrower:
        loaded = [run for run in repeats if run.job_id == place.job_id]
        if not all(is_repeatable(snapshot, run) for run in loaded):
            is_safe = not _appends(snapshot, (run for run in repeats if run.job_id != place.job_id))
            actions = step.narrower.actions if is_safe else ()
            return PlanStep(place.job_id, Step(job, None, step.narrower.note), actions)
    appended = _appends(snapshot, (*filter(_has_written, own), *repeats))
    if step.command and appended:
        return PlanStep(place.job_id, Step(job, None, APPENDS.format(", and ".join(appended), step.command)))
    planned, task = PlanStep.of(place.job_id, step), scheduler_run(place.run)
    if step.command and task and task is not place.run and not isinstance(step, SchedulerStep):
        # Its own command runs outside the scheduler, which can only repeat the whole task around it.
        return PlanStep(planned.job_id, planned.step, _rerun(snapshot, JobRun(task), task.job).actions)
    return planned


def _appends(snapshot: Snapshot, runs: Iterable[Run]) -> list[str]:
    return sorted(
        {
            f"{run.job.name} only appends to {shown(snapshot, dataset).name}"
            for run in runs
            for dataset in outputs_of(snapshot, run)
            if only_appends(snapshot, run, dataset)
        }
    )


def _has_written(run: Run) -> bool:
    """A run of one statement that failed has added nothing."""
    return run.final_attempt.outcome is Outcome.SUCCEEDED or any(
        event.state is State.STATEMENT and (event.spec.outputs or event.spec.targets) for event in run.events
    )


def _refills(
    snapshot: Snapshot, dataset: Name, intervals: Sequence[DataInterval], planned: Collection[DataInterval]
) -> list[PlanStep]:
    return [
        _repeat(snapshot, run)
        for interval in intervals
        for run in refills(snapshot, dataset, interval, planned)
    ]
