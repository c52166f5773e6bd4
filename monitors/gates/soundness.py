"""Whether the rows that a gate is about to let through rest on sound lineage.

This is not the published table's status. That table is broken for as long as a gate keeps it from being
rebuilt, and a gate that asked only for its status would never open again.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache

from sqlalchemy import select

from lineage.attempts import UNSETTLED
from lineage.facts import Outcome, Role
from lineage.graph.edges import current_outputs, jobs_touching
from lineage.graph.identity import declarations_for, shown, spellings
from lineage.names import Name
from lineage.runs.history import latest_run
from lineage.snapshot import Snapshot
from lineage.status.faults import CauseKind, run_failure
from lineage.status.propagate import current_inputs, has_lapsed, upstream_reads
from lineage.status.root_causes import RootCause, is_unseen, root_causes
from lineage.status.versions import latest_build, writer_records
from lineage.text import first_line, listed, shorten
from lineage.trace.report import describe
from lineage.traversal import reachable
from monitors.checks.base import CheckStatus
from monitors.gates.request import Task
from monitors.gates.surroundings import Surroundings
from monitors.incidents.titles import headline
from sql.schema.gates import gate_results

NAMED = 5


@dataclass(frozen=True)
class Soundness:
    status: CheckStatus
    message: str
    # Events that are on their way may change it.
    is_provisional: bool = False
    causes: tuple[str, ...] = ()


class LineageGate:
    """Names are canonical. `own_checks` are those that the gate measures itself on the published table."""

    def __init__(
        self,
        snapshot: Snapshot,
        published: Name,
        staging: Name | None,
        task: Task | None,
        own_checks: Collection[str],
    ) -> None:
        self._view, self._published, self._staging, self._own_checks = (
            snapshot,
            published,
            staging,
            own_checks,
        )
        self._dag = Surroundings(snapshot, task) if task else None

    def judge(self) -> Soundness:
        snapshot, dag = self._view, self._dag
        judged = self._judged()
        roots = [each for dataset in judged for each in root_causes(snapshot, dataset) if self._counts(each)]
        broken = [each for each in roots if each.breaks and not self._is_made_good(each)]
        faults = [(str(each.fault.subject), self._words(each)) for each in broken]
        faults = faults or self._failed_in_this_run(judged)
        owing = dag.owing() if dag and dag.is_heard else []
        doubts = self._doubts(judged)
        unknown = [each for each in judged if is_unseen(snapshot, each)]
        if owing:
            return Soundness(
                CheckStatus.ERROR,
                f"No event says how {_listed(owing)} ended in this run. Check Airflow's OpenLineage "
                "transport and namespace, wait longer, or clear that task so that it reports again.",
                is_provisional=True,
            )
        if faults:
            # After a clear, the events of the repair may be the ones on their way.
            was_cleared = dag is not None and dag.task.try_number > 1 and bool(dag.failures())
            message = _listed([words for _, words in faults], " ")
            causes = tuple(dict.fromkeys(root for root, _ in faults))
            return Soundness(CheckStatus.FAIL, message, bool(doubts) or was_cleared, causes)
        if len(unknown) == len(judged) and not self._has_only_sources(judged):
            return Soundness(
                CheckStatus.ERROR,
                f"No event says how {self._names(judged or [self._published])} was built, "
                "so its lineage is unknown. `hopwatch doctor` looks for the reason.",
                is_provisional=True,
            )
        risks = [self._words(each) for each in roots]
        risks += [f"{each.run.job.name} failed in this run." for each in (dag.failures() if dag else ())]
        if doubts or risks:
            return Soundness(CheckStatus.WARN, _listed([*doubts, *risks], " "), bool(doubts))
        return Soundness(
            CheckStatus.PASS, f"Nothing is wrong at or above {self._names(judged or [self._published])}."
        )

    def _judged(self) -> list[Name]:
        """The tables that hold the new rows: those built so far on the way to the published one."""
        snapshot, staging = self._view, self._staging
        if staging and jobs_touching(snapshot, staging, Role.WRITES):
            return [staging]

        def inputs_if_unbuilt(dataset: Name) -> Iterable[Name]:
            return () if is_built(dataset) else current_inputs(snapshot, dataset)

        @cache
        def is_built(dataset: Name) -> bool:
            return dataset == staging or not self._is_built_later(dataset)

        starts = current_inputs(snapshot, self._published) if staging else [self._published]
        return list(filter(is_built, reachable(starts, inputs_if_unbuilt)))

    def _has_only_sources(self, judged: list[Name]) -> bool:
        """A table is yet to be built from tables that no pipeline writes, so no run can have failed."""
        snapshot = self._view
        is_first_hop = self._staging is None and self._is_built_later(self._published)
        return is_first_hop and all(spellings(snapshot, each) for each in judged)

    def _writing_tasks(self, dataset: Name) -> list[str | None]:
        snapshot, dag = self._view, self._dag
        return [
            dag.task_of(each.job_id, each.write.run.job if each.write else None) if dag else None
            for each in writer_records(snapshot, dataset, snapshot.at)
            if not has_lapsed(snapshot, each.job_id, dataset)
        ]

    def _is_built_later(self, dataset: Name) -> bool:
        snapshot, dag = self._view, self._dag
        writers = jobs_touching(snapshot, dataset, Role.WRITES)
        if dag is None or any(dag.ran_inside(latest_run(snapshot, each, snapshot.at)) for each in writers):
            return False
        # A repair by hand from outside the DAG does not change whose turn it is.
        tasks = [each for each in self._writing_tasks(dataset) if each]
        return bool(tasks) and all(map(dag.is_ahead, tasks))

    def _task_at_fault(self, root: RootCause) -> str | None:
        fault = root.fault
        job_id = fault.place.job_id if fault.place else fault.job.key if fault.job else None
        return self._dag.task_of(job_id, fault.job) if self._dag and job_id else None

    def _counts(self, root: RootCause) -> bool:
        fault, dag = root.fault, self._dag
        is_remeasured = fault.kind is CauseKind.CHECK_FAILED and self._is_own(fault.check)
        if fault.dataset == self._published and (self._staging or is_remeasured):
            return False
        if dag is None or dag.ran_inside(fault.place.run if fault.place else None):
            return True
        if fault.scheduled_job_id == dag.task.dag.key or fault.job == dag.task.dag:
            # This DAG is running now, whatever became of its earlier runs.
            return False
        task = self._task_at_fault(root)
        return not (task and (dag.is_ahead(task) or dag.is_gate(task)))

    def _is_own(self, check: str | None) -> bool:
        """The stored result is older than what this gate, or a task beside it, is about to measure."""
        dag, stored = self._dag, gate_results.c
        if check in self._own_checks or dag is None:
            return check in self._own_checks
        tables = [each.table for each in declarations_for(self._view, self._published)]
        query = select(stored.id).where(
            stored.dag_key == dag.task.dag.key, stored.dataset.in_(tables), stored.check_name == check
        )
        return self._view.connection.scalar(query.limit(1)) is not None

    def _is_made_good(self, root: RootCause) -> bool:
        """A task failed for another period, and has succeeded for this one."""
        dag = self._dag
        is_own_failure = root.fault.kind in (CauseKind.FAILED, CauseKind.LOST) and not root.fixed
        if not (dag and is_own_failure and root.fault.place):
            return False
        task = self._task_at_fault(root)
        return task == root.fault.place.job.name and dag.has_succeeded(task)

    def _failed_in_this_run(self, judged: list[Name]) -> list[tuple[str, str]]:
        """In a backfill, a failure only puts the table at risk, but it is this run's rows that it spoils."""
        snapshot = self._view
        above = {stop.dataset for each in judged for stop in upstream_reads(snapshot, each)}
        found = [
            (each.run.job.name, run_failure(snapshot, each, self._published))
            for each in (self._dag.failures() if self._dag else ())
            if current_outputs(snapshot, each.run.job_id) & above
        ]
        return [
            (str(each.subject), f"{job} failed in this run ({_brief(each.message)}).") for job, each in found
        ]

    def _doubts(self, judged: list[Name]) -> list[str]:
        snapshot, dag = self._view, self._dag
        writers = {task for each in judged for task in self._writing_tasks(each)}
        doubts = [f"{each} has sent no event in this run." for each in (dag.unheard(writers) if dag else ())]
        if dag and not dag.is_heard and dag.task.upstream_task_ids:
            doubts.append(
                f"The DAG {dag.task.dag_id} has sent no event in the namespace {dag.task.namespace}."
            )
        for dataset in judged:
            build = latest_build(snapshot, dataset, snapshot.at)
            for record in writer_records(snapshot, dataset, snapshot.at):
                run = latest_run(snapshot, record.job_id, snapshot.at)
                if run is None or run.streaming or (build and run.events[-1].event_time < build.ended_at):
                    continue
                outcome = run.final_attempt.outcome
                if outcome in UNSETTLED and not (dag and run.job == dag.task.job):
                    doing = "still writing" if outcome is Outcome.RUNNING else "to retry writing"
                    doubts.append(f"{run.job.name} is {doing} {shown(snapshot, dataset).name}.")
        return doubts

    def _words(self, root: RootCause) -> str:
        cause = describe(self._view, root)
        stale = " It was fixed, but the rows were built before that." if cause.fixed else ""
        return f"{headline(cause)} ({_brief(cause.message)}).{stale}"

    def _names(self, datasets: list[Name]) -> str:
        return _listed([shown(self._view, each).name for each in datasets])


def _brief(message: str) -> str:
    return shorten(first_line(message), 200).rstrip(".")


def _listed(items: list[str], separator: str = ", ") -> str:
    return listed(list(dict.fromkeys(items)), NAMED, separator)
