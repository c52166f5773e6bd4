"""A scheduler's children by run, such as a DAG's tasks, with those that were blocked and so sent nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

import networkx as nx

from lineage.attempts import Run
from lineage.facts import Outcome
from lineage.graph.lookup import job_name
from lineage.names import Name
from lineage.runs.history import runs_before
from lineage.schedules.missed import missed_due_times, unaccepted_miss
from lineage.snapshot import Snapshot
from lineage.status.dependencies import faults_of_job
from lineage.status.faults import Fault, is_accepted

RUNS = 20
# The worst first.
RANKS = [
    *(Outcome.FAILED, Outcome.LOST, Outcome.BLOCKED, Outcome.RETRYING, Outcome.RUNNING),
    *(Outcome.MARKED_SUCCESS, Outcome.SUCCEEDED, Outcome.SKIPPED),
]


@dataclass(frozen=True)
class Cell:
    outcome: Outcome
    # None where it sent no event.
    run_id: str | None


@dataclass(frozen=True)
class GridRun:
    # Both are None for a run that did not start.
    run_id: str | None
    outcome: Outcome | None
    due_at: datetime
    # By the child's name.
    cells: dict[str, Cell]


@dataclass(frozen=True)
class GridRow:
    job: Name
    # False for one that has never sent an event.
    is_known: bool


@dataclass(frozen=True)
class Grid:
    # In the order in which they run.
    rows: list[GridRow]
    # Oldest first.
    runs: list[GridRun]

    @property
    def is_by_hour(self) -> bool:
        return len({run.due_at.date() for run in self.runs}) * 2 < len(self.runs)


def grid_of(snapshot: Snapshot, job_id: int) -> Grid | None:
    """A run that was cleared is one column, with what became of each child in the end."""
    runs = list(islice(runs_before(snapshot, job_id, snapshot.at), RUNS))
    if not runs or not runs[0].traits.schedules_children:
        return None
    columns: dict[object, GridRun] = {}
    faults = [fault for fault in faults_of_job(snapshot, job_id) if not is_accepted(snapshot, fault)]
    around = (run for fault in faults if fault.own_run for run in (fault.own_run, *fault.own_run.ancestors))
    older = list(dict.fromkeys(run for run in around if run.job_id == job_id and run not in runs))[-RUNS:]
    for run in (*sorted(older, key=lambda run: run.started_at), *reversed(runs)):
        key, due_at = run.scheduled_run_id or run.run_key, run.period and run.period.due_at
        earlier = columns[key].cells if key in columns else {}
        if not run.ends:
            earlier = {name: cell for name, cell in earlier.items() if cell.outcome is not Outcome.BLOCKED}
        # A later pass only repeats the state of what did not run again.
        cells = earlier | {
            name: cell
            for name, cell in cells_of(run).items()
            if cell.run_id or name not in earlier or earlier[name].outcome is not cell.outcome
        }
        columns[key] = GridRun(run.run_id, run.final_attempt.outcome, due_at or run.started_at, cells)
    missed = sorted({due_at for fault in faults for due_at in _missed_times(snapshot, job_id, fault)})
    columns |= {due_at: GridRun(None, None, due_at, {}) for due_at in missed[-RUNS:]}
    order: nx.DiGraph[str] = nx.DiGraph(runs[0].history.child_order(runs[0]))
    order.add_nodes_from(name for column in columns.values() for name in column.cells)
    names = (
        nx.lexicographical_topological_sort(order) if nx.is_directed_acyclic_graph(order) else sorted(order)
    )
    jobs = (Name(runs[0].job.namespace, name) for name in names)
    rows = [GridRow(job, job_name(snapshot, job.key) is not None) for job in jobs]
    return Grid(rows, sorted(columns.values(), key=lambda column: column.due_at))


def _missed_times(snapshot: Snapshot, job_id: int, fault: Fault) -> Iterator[datetime]:
    if fault.scheduled_job_id != job_id:
        return
    yield from (interval.end for interval in fault.intervals)
    if not fault.is_partition and (miss := unaccepted_miss(snapshot, job_id)):
        yield from missed_due_times(snapshot, miss)


def cells_of(run: Run) -> dict[str, Cell]:
    """Of several map indexes, the worst counts."""
    cells = {name: Cell(outcome, None) for name, outcome in run.final_attempt.child_outcomes.items()}
    for name, tries in run.children_by_name.items():
        last = {child.map_index: child for child in tries}.values()
        worst = min(last, key=lambda child: RANKS.index(child.final_attempt.outcome))
        cells[name] = Cell(worst.final_attempt.outcome, worst.run_id)
    return cells
