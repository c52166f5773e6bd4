"""Column lineage, upstream and downstream, and how a dataset's columns have changed."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import islice, pairwise

from lineage.explore.graph import Direction
from lineage.facts import Role
from lineage.graph.edges import jobs_touching, outputs_of
from lineage.graph.environments import production_runs
from lineage.graph.identity import shown
from lineage.graph.lookup import job_name
from lineage.graph.schemas import Layout, Origin, column_differences, layout_in
from lineage.names import Name
from lineage.snapshot import Snapshot, cached, require_history
from lineage.trace.downstream import built_from, flows_from, flows_into, recent_runs
from lineage.traversal import levels
from sql.errors import NotFoundError

# A dataset and a column's name in lower case.
End = tuple[Name, str]
# The job, the column that it writes, and where that comes from.
Link = tuple[int, str, Origin]

RUNS_COMPARED = 40


@dataclass(frozen=True, order=True)
class ColumnName:
    dataset: Name
    column: str


@dataclass(frozen=True)
class ColumnEdge:
    source: ColumnName
    target: ColumnName
    job: Name | None
    indirect: bool
    depth: int


@dataclass(frozen=True)
class TypedColumn:
    name: str
    type: str | None


@dataclass(frozen=True)
class ColumnGraph:
    dataset: Name
    at: datetime
    columns: list[TypedColumn]
    upstream: list[ColumnEdge]
    downstream: list[ColumnEdge]
    # Built from these columns' tables by a job that sends no column lineage, so they may use any of them.
    untraced: list[Name]


@dataclass(frozen=True)
class SchemaChange:
    at: datetime
    message: str


def column_graph(snapshot: Snapshot, dataset: Name, column: str | None, direction: Direction) -> ColumnGraph:
    require_history(snapshot)
    known = columns_of(snapshot, dataset)
    names = [find_column(snapshot, dataset, column)] if column else list(known)
    starts = [ColumnName(dataset, name) for name in names]
    upstream = list(walk_columns(snapshot, starts, upstream=True)) if direction is not Direction.DOWN else []
    downstream = list(walk_columns(snapshot, starts, upstream=False)) if direction is not Direction.UP else []
    reached = (
        [dataset, *(edge.target.dataset for edge in downstream)] if direction is not Direction.UP else []
    )
    return ColumnGraph(
        dataset=shown(snapshot, dataset),
        at=snapshot.now,
        columns=[TypedColumn(name, known[name]) for name in names],
        upstream=[_as_shown(snapshot, edge) for edge in upstream],
        downstream=[_as_shown(snapshot, edge) for edge in downstream],
        untraced=[shown(snapshot, output) for output in untraced_downstream(snapshot, reached)],
    )


def find_column(snapshot: Snapshot, dataset: Name, wanted: str) -> str:
    known = {name.lower(): name for name in columns_of(snapshot, dataset)}
    if wanted.lower() in known:
        return known[wanted.lower()]
    problem = f"No event names a column {wanted[:200]!r} of {shown(snapshot, dataset).name}."
    choices = difflib.get_close_matches(wanted.lower(), known) or list(known)[:20]
    raise NotFoundError(
        f"{problem} Known: {', '.join(known[choice] for choice in choices)}" if known else problem
    )


@cached
def columns_of(snapshot: Snapshot, dataset: Name) -> dict[str, str | None]:
    """As its writers describe it, and then its readers. Names that differ only in case are one column."""
    found: dict[str, tuple[str, str | None]] = {}
    readers = (
        run
        for job_id in jobs_touching(snapshot, dataset, Role.READS)
        for run in recent_runs(snapshot, job_id)[:1]
    )
    layouts = [
        *_written_layouts(snapshot, dataset).values(),
        *(layout_in(snapshot, run, dataset) for run in readers),
    ]
    mentioned = (
        origin.column
        for output in built_from(snapshot, dataset)
        for _, _, origin in _links(snapshot, output)
        if origin.dataset == dataset
    )
    described = (
        pair
        for layout in layouts
        for pair in (*layout.columns.items(), *dict.fromkeys(layout.origins).items())
    )
    for name, kind in (*described, *dict.fromkeys(mentioned).items()):
        first, known_kind = found.get(name.lower(), (name, None))
        found[name.lower()] = first, known_kind or kind
    return dict(found.values())


def walk_columns(snapshot: Snapshot, starts: list[ColumnName], *, upstream: bool) -> Iterator[ColumnEdge]:
    @cache
    def steps_from(end: End) -> list[tuple[ColumnName, ColumnName, int, bool]]:
        targets = [end[0]] if upstream else built_from(snapshot, end[0])
        return [
            (ColumnName(origin.dataset, origin.column), ColumnName(target, name), job_id, origin.indirect)
            for target in targets
            for job_id, name, origin in _links_by_end(snapshot, target, upstream).get(end, ())
        ]

    def far_ends(end: End) -> list[End]:
        return [_end(source if upstream else target) for source, target, _, _ in steps_from(end)]

    for depth, level in enumerate(levels(map(_end, starts), far_ends), start=1):
        for source, target, job_id, indirect in (step for end in level for step in steps_from(end)):
            yield ColumnEdge(source, target, job_name(snapshot, job_id), indirect, depth)


def untraced_downstream(snapshot: Snapshot, datasets: list[Name]) -> list[Name]:
    flows = (flow for dataset in dict.fromkeys(datasets) for flow in flows_from(snapshot, dataset))
    return sorted(
        {
            flow.output
            for flow in flows
            if flow.output
            and not any(origin.dataset == flow.source for _, _, origin in _links(snapshot, flow.output))
        }
    )


def schema_changes(snapshot: Snapshot, dataset: Name) -> list[SchemaChange]:
    """Newest first. Writers describe a table differently, so each is compared only with itself."""
    changes = []
    for job_id in dict.fromkeys(flow.job_id for flow in flows_into(snapshot, dataset)):
        runs = islice(production_runs(snapshot, job_id, snapshot.at), RUNS_COMPARED)
        layouts = [
            (run, layout_in(snapshot, run, dataset).columns)
            for run in runs
            if dataset in outputs_of(snapshot, run)
        ]
        # Without a catalog dbt lists only the documented columns, and without types.
        for (run, new), (_, old) in pairwise(pair for pair in layouts if any(pair[1].values())):
            if found := column_differences(old, new):
                changes.append(SchemaChange(run.started_at, f"{', '.join(found)}."))
    return sorted(changes, key=lambda change: change.at, reverse=True)


def _end(column: ColumnName) -> End:
    return column.dataset, column.column.lower()


@cached
def _written_layouts(snapshot: Snapshot, dataset: Name) -> dict[int, Layout]:
    """Each live writer's latest description of its columns, and of their lineage."""
    found = {}
    for job_id in dict.fromkeys(flow.job_id for flow in flows_into(snapshot, dataset)):
        layouts = [
            layout_in(snapshot, run, dataset)
            for run in recent_runs(snapshot, job_id)
            if dataset in outputs_of(snapshot, run)
        ]
        columns = next((layout.columns for layout in layouts if layout.columns), {})
        found[job_id] = Layout(columns, next((layout.origins for layout in layouts if layout.origins), {}))
    return found


@cached
def _links(snapshot: Snapshot, dataset: Name) -> list[Link]:
    layouts = _written_layouts(snapshot, dataset).items()
    return [
        (job_id, name, origin)
        for job_id, layout in layouts
        for name, origins in layout.origins.items()
        for origin in _distinct(origins)
    ]


@cached
def _links_by_end(snapshot: Snapshot, dataset: Name, by_target: bool) -> dict[End, list[Link]]:
    index: dict[End, list[Link]] = {}
    for job_id, name, origin in _links(snapshot, dataset):
        key = (dataset, name.lower()) if by_target else (origin.dataset, origin.column.lower())
        index.setdefault(key, []).append((job_id, name, origin))
    return index


def _distinct(origins: set[Origin]) -> list[Origin]:
    """A column that is both copied and joined on counts as copied."""
    return sorted(
        origin
        for origin in origins
        if not (origin.indirect and Origin(origin.dataset, origin.column) in origins)
    )


def _as_shown(snapshot: Snapshot, edge: ColumnEdge) -> ColumnEdge:
    source, target = (
        ColumnName(shown(snapshot, end.dataset), end.column) for end in (edge.source, edge.target)
    )
    return ColumnEdge(source, target, edge.job, edge.indirect, edge.depth)
