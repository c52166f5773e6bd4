"""A gate's lineage requirement: whether all is healthy upstream of the rows that it is about to let through.

This is not the published table's status. That table is broken for as long as a gate keeps it from being
rebuilt, and a gate that asked only for its status would never open again.
"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from sqlalchemy import select

from lineage.attempts import UNSETTLED
from lineage.facts import Outcome, Role
from lineage.graph.edges import jobs_touching
from lineage.graph.identity import canonical, declarations_for, declared_dataset, shown, spellings
from lineage.graph.job_datasets import current_outputs
from lineage.graph.lookup import find_dataset
from lineage.names import Name
from lineage.runs.history import latest_run
from lineage.snapshot import Snapshot
from lineage.status.dataset_faults import current_inputs, has_lapsed
from lineage.status.faults import CauseKind, run_failure
from lineage.status.propagate import upstream_reads
from lineage.status.root_causes import RootCause, is_unseen, root_causes
from lineage.status.writers import latest_build, writer_records
from lineage.text import first_line, listed, shorten, storable
from lineage.trace.report import describe
from lineage.traversal import reachable
from monitors.alerts.messages import headline
from monitors.checks.base import CheckStatus
from monitors.checks.monitor import Monitor
from monitors.gates.answers import GateResult
from monitors.gates.dag_run import DagRunContext
from monitors.gates.request import LINEAGE, GateRequest, GateTarget, GateTask, Guarded
from monitors.warehouses.registry import WarehouseConfig
from sql.errors import NotFoundError
from sql.schema import check_results

NAMED = 5


def check_upstream(
    snapshot: Snapshot,
    warehouses: Mapping[str, WarehouseConfig],
    target: GateTarget,
    monitors: list[Monitor],
    request: GateRequest,
) -> tuple[list[GateResult], bool]:
    """A result for each table, and whether events on their way may still change one."""
    results, is_provisional = [], False
    for guarded in target.guarded(monitors):
        published = _known_as(snapshot, guarded.name, guarded.table)
        staging = _staging(snapshot, warehouses, guarded, published, request.table) if request.table else None
        own_checks = {monitor.name for monitor in monitors if monitor.table == guarded.table}
        found = UpstreamCheck(snapshot, published, staging, request.run, own_checks).evaluate()
        is_provisional = is_provisional or found.is_provisional
        name = shown(snapshot, staging or published)
        results.append(
            GateResult(
                dataset=guarded.table,
                check=LINEAGE,
                type=LINEAGE,
                status=found.status,
                value=None,
                message=storable(found.message),
                namespace=name.namespace or None,
                name=name.name,
                judges_content=False,
                causes=list(found.causes),
            )
        )
    return results, is_provisional


def _staging(
    snapshot: Snapshot,
    warehouses: Mapping[str, WarehouseConfig],
    guarded: Guarded,
    published: Name,
    table: str,
) -> Name:
    home = warehouses.get(guarded.warehouse or "")
    return _known_as(snapshot, home.dataset_name(table) if home else Name(published.namespace, table), table)


def _known_as(snapshot: Snapshot, name: Name, table: str) -> Name:
    """Events often give a table more leading steps than the config does."""
    dataset = declared_dataset(snapshot, name)
    if not spellings(snapshot, dataset):
        with suppress(NotFoundError):
            return find_dataset(snapshot, table, name.namespace or None)
    return canonical(snapshot, dataset)


@dataclass(frozen=True)
class UpstreamResult:
    status: CheckStatus
    message: str
    # Events that are on their way may change it.
    is_provisional: bool = False
    causes: tuple[str, ...] = ()


class UpstreamCheck:
    """Names are canonical. `own_checks` are those that the gate measures itself on the published table."""

    def __init__(
        self,
        snapshot: Snapshot,
        published: Name,
        staging: Name | None,
        task: GateTask | None,
        own_checks: Collection[str],
    ) -> None:
        self._snapshot, self._own_checks = snapshot, own_checks
        self._published, self._staging = published, staging
        self._dag = DagRunContext(snapshot, task) if task else None

    def evaluate(self) -> UpstreamResult:
        snapshot, dag = self._snapshot, self._dag
        datasets = self._new_rows_in()
        roots = [
            root for dataset in datasets for root in root_causes(snapshot, dataset) if self._counts(root)
        ]
        broken = [root for root in roots if root.breaks and not self._is_fixed_in_this_run(root)]
        faults = [(str(root.fault.subject), self._describe(root)) for root in broken]
        faults = faults or self._failed_in_this_run(datasets)
        owing = dag.owing() if dag and dag.is_heard else []
        doubts = self._doubts(datasets)
        unknown = [dataset for dataset in datasets if is_unseen(snapshot, dataset)]
        if owing:
            return UpstreamResult(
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
            return UpstreamResult(CheckStatus.FAIL, message, bool(doubts) or was_cleared, causes)
        if len(unknown) == len(datasets) and not self._has_only_sources(datasets):
            return UpstreamResult(
                CheckStatus.ERROR,
                f"No event says how {self._names(datasets or [self._published])} was built, "
                "so its lineage is unknown. `hopwatch doctor` looks for the reason.",
                is_provisional=True,
            )
        risks = [self._describe(root) for root in roots]
        risks += [
            f"{attempt.run.job.name} failed in this run." for attempt in (dag.failures() if dag else ())
        ]
        if doubts or risks:
            return UpstreamResult(CheckStatus.WARN, _listed([*doubts, *risks], " "), bool(doubts))
        return UpstreamResult(
            CheckStatus.PASS,
            f"Nothing is wrong at or upstream of {self._names(datasets or [self._published])}.",
        )

    def _new_rows_in(self) -> list[Name]:
        """The tables that hold the new rows: those built so far on the way to the published one."""
        snapshot, staging = self._snapshot, self._staging
        if staging and jobs_touching(snapshot, staging, Role.WRITES):
            return [staging]

        def inputs_if_unbuilt(dataset: Name) -> Iterable[Name]:
            return () if is_built(dataset) else current_inputs(snapshot, dataset)

        @cache
        def is_built(dataset: Name) -> bool:
            return dataset == staging or not self._is_built_later(dataset)

        starts = current_inputs(snapshot, self._published) if staging else [self._published]
        return list(filter(is_built, reachable(starts, inputs_if_unbuilt)))

    def _has_only_sources(self, datasets: list[Name]) -> bool:
        """A table is yet to be built from tables that no pipeline writes, so no run can have failed."""
        snapshot = self._snapshot
        is_first_hop = self._staging is None and self._is_built_later(self._published)
        return is_first_hop and all(spellings(snapshot, dataset) for dataset in datasets)

    def _writing_tasks(self, dataset: Name) -> list[str | None]:
        snapshot, dag = self._snapshot, self._dag
        return [
            dag.task_of(record.job_id, record.write.run.job if record.write else None) if dag else None
            for record in writer_records(snapshot, dataset, snapshot.at)
            if not has_lapsed(snapshot, record.job_id, dataset)
        ]

    def _is_built_later(self, dataset: Name) -> bool:
        snapshot, dag = self._snapshot, self._dag
        writers = jobs_touching(snapshot, dataset, Role.WRITES)
        if dag is None or any(
            dag.ran_inside(latest_run(snapshot, job_id, snapshot.at)) for job_id in writers
        ):
            return False
        # A repair by hand from outside the DAG does not change whose turn it is.
        tasks = [name for name in self._writing_tasks(dataset) if name]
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
        dag, stored = self._dag, check_results.c
        if check in self._own_checks or dag is None:
            return check in self._own_checks
        tables = [declared.table for declared in declarations_for(self._snapshot, self._published)]
        query = select(stored.id).where(
            stored.gate_id.is_not(None),
            stored.dag_key == dag.task.dag.key,
            stored.dataset.in_(tables),
            stored.check_name == check,
        )
        return self._snapshot.connection.scalar(query.limit(1)) is not None

    def _is_fixed_in_this_run(self, root: RootCause) -> bool:
        """A task failed for another period, and has succeeded for this one."""
        dag = self._dag
        is_own_failure = root.fault.kind in (CauseKind.FAILED, CauseKind.LOST) and not root.fixed
        if not (dag and is_own_failure and root.fault.place):
            return False
        task = self._task_at_fault(root)
        return task == root.fault.place.job.name and dag.has_succeeded(task)

    def _failed_in_this_run(self, datasets: list[Name]) -> list[tuple[str, str]]:
        """In a backfill, a failure only puts the table at risk, but it is this run's rows that it spoils."""
        snapshot = self._snapshot
        upstream = {stop.dataset for dataset in datasets for stop in upstream_reads(snapshot, dataset)}
        found = [
            (attempt.run.job.name, run_failure(snapshot, attempt, self._published))
            for attempt in (self._dag.failures() if self._dag else ())
            if current_outputs(snapshot, attempt.run.job_id) & upstream
        ]
        return [
            (str(fault.subject), f"{job} failed in this run ({_brief(fault.message)}).")
            for job, fault in found
        ]

    def _doubts(self, datasets: list[Name]) -> list[str]:
        snapshot, dag = self._snapshot, self._dag
        writers = {task for dataset in datasets for task in self._writing_tasks(dataset)}
        doubts = [f"{name} has sent no event in this run." for name in (dag.unheard(writers) if dag else ())]
        if dag and not dag.is_heard and dag.task.upstream_task_ids:
            doubts.append(
                f"The DAG {dag.task.dag_id} has sent no event in the namespace {dag.task.namespace}."
            )
        for dataset in datasets:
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

    def _describe(self, root: RootCause) -> str:
        cause = describe(self._snapshot, root)
        stale = " It was fixed, but the rows were built before that." if cause.fixed else ""
        return f"{headline(cause)} ({_brief(cause.message)}).{stale}"

    def _names(self, datasets: list[Name]) -> str:
        return _listed([shown(self._snapshot, dataset).name for dataset in datasets])


def _brief(message: str) -> str:
    return shorten(first_line(message), 200).rstrip(".")


def _listed(items: list[str], separator: str = ", ") -> str:
    return listed(list(dict.fromkeys(items)), NAMED, separator)
