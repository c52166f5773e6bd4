"""Column lineage, upstream and down, from the facets that producers send."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from lineage.breadth_first import levels
from lineage.columns.layouts import Layout, Origin, layout_in
from lineage.downstream import built_from
from lineage.exploring.neighbourhood import Direction
from lineage.facts import Role
from lineage.flows import flows_from, flows_into, recent_runs
from lineage.graph import jobs_touching, outputs_of
from lineage.horizon import require_history
from lineage.identity import shown
from lineage.lookup import job_name
from lineage.names import Name
from lineage.view import View, per_view
from sql.errors import NotFoundError

# A dataset and a column's name in lower case.
End = tuple[Name, str]
# The job, the column that it writes, and where that comes from.
Link = tuple[int, str, Origin]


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
class Column:
    name: str
    type: str | None


@dataclass(frozen=True)
class ColumnGraph:
    dataset: Name
    at: datetime
    columns: list[Column]
    upstream: list[ColumnEdge]
    downstream: list[ColumnEdge]
    # Built from these columns' tables by a job that sends no column lineage, so they may use any of them.
    untraced: list[Name]


def column_graph(view: View, dataset: Name, column: str | None, direction: Direction) -> ColumnGraph:
    require_history(view)
    known = columns_of(view, dataset)
    names = [find_column(view, dataset, column)] if column else list(known)
    starts = [ColumnName(dataset, name) for name in names]
    upstream = list(walk_columns(view, starts, upstream=True)) if direction is not Direction.DOWN else []
    downstream = list(walk_columns(view, starts, upstream=False)) if direction is not Direction.UP else []
    reached = (
        [dataset, *(each.target.dataset for each in downstream)] if direction is not Direction.UP else []
    )
    return ColumnGraph(
        dataset=shown(view, dataset),
        at=view.now,
        columns=[Column(name, known[name]) for name in names],
        upstream=[_as_shown(view, each) for each in upstream],
        downstream=[_as_shown(view, each) for each in downstream],
        untraced=[shown(view, each) for each in untraced_below(view, reached)],
    )


def find_column(view: View, dataset: Name, wanted: str) -> str:
    known = {name.lower(): name for name in columns_of(view, dataset)}
    if wanted.lower() in known:
        return known[wanted.lower()]
    problem = f"No event names a column {wanted[:200]!r} of {shown(view, dataset).name}."
    choices = difflib.get_close_matches(wanted.lower(), known) or list(known)[:20]
    raise NotFoundError(
        f"{problem} Known: {', '.join(known[each] for each in choices)}" if known else problem
    )


@per_view
def columns_of(view: View, dataset: Name) -> dict[str, str | None]:
    """As its writers describe it, and then its readers. Names that differ only in case are one column."""
    found: dict[str, tuple[str, str | None]] = {}
    readers = (
        run for job_id in jobs_touching(view, dataset, Role.READS) for run in recent_runs(view, job_id)[:1]
    )
    layouts = [*_written_layouts(view, dataset).values(), *(layout_in(view, run, dataset) for run in readers)]
    mentioned = (
        origin.column
        for below in built_from(view, dataset)
        for _, _, origin in _links(view, below)
        if origin.dataset == dataset
    )
    described = (
        pair for each in layouts for pair in (*each.columns.items(), *dict.fromkeys(each.origins).items())
    )
    for name, kind in (*described, *dict.fromkeys(mentioned).items()):
        first, known_kind = found.get(name.lower(), (name, None))
        found[name.lower()] = first, known_kind or kind
    return dict(found.values())


def walk_columns(view: View, starts: list[ColumnName], *, upstream: bool) -> Iterator[ColumnEdge]:
    @cache
    def steps_from(end: End) -> list[tuple[ColumnName, ColumnName, int, bool]]:
        targets = [end[0]] if upstream else built_from(view, end[0])
        return [
            (ColumnName(origin.dataset, origin.column), ColumnName(target, name), job_id, origin.indirect)
            for target in targets
            for job_id, name, origin in _links_by_end(view, target, upstream).get(end, ())
        ]

    def far_ends(end: End) -> list[End]:
        return [_end(source if upstream else target) for source, target, _, _ in steps_from(end)]

    for depth, level in enumerate(levels(map(_end, starts), far_ends), start=1):
        for source, target, job_id, indirect in (step for end in level for step in steps_from(end)):
            yield ColumnEdge(source, target, job_name(view, job_id), indirect, depth)


def _end(column: ColumnName) -> End:
    return column.dataset, column.column.lower()


def untraced_below(view: View, datasets: list[Name]) -> list[Name]:
    flows = (flow for dataset in dict.fromkeys(datasets) for flow in flows_from(view, dataset))
    return sorted(
        {
            flow.output
            for flow in flows
            if flow.output
            and not any(origin.dataset == flow.source for _, _, origin in _links(view, flow.output))
        }
    )


@per_view
def _written_layouts(view: View, dataset: Name) -> dict[int, Layout]:
    """Each live writer's latest word on its columns, and its latest on their lineage."""
    found = {}
    for job_id in dict.fromkeys(flow.job_id for flow in flows_into(view, dataset)):
        layouts = [
            layout_in(view, run, dataset)
            for run in recent_runs(view, job_id)
            if dataset in outputs_of(view, run)
        ]
        columns = next((each.columns for each in layouts if each.columns), {})
        found[job_id] = Layout(columns, next((each.origins for each in layouts if each.origins), {}))
    return found


@per_view
def _links(view: View, dataset: Name) -> list[Link]:
    layouts = _written_layouts(view, dataset).items()
    return [
        (job_id, name, each)
        for job_id, layout in layouts
        for name, origins in layout.origins.items()
        for each in _distinct(origins)
    ]


@per_view
def _links_by_end(view: View, dataset: Name, by_target: bool) -> dict[End, list[Link]]:
    index: dict[End, list[Link]] = {}
    for job_id, name, origin in _links(view, dataset):
        key = (dataset, name.lower()) if by_target else (origin.dataset, origin.column.lower())
        index.setdefault(key, []).append((job_id, name, origin))
    return index


def _distinct(origins: set[Origin]) -> list[Origin]:
    """A column that is both copied and joined on counts as copied."""
    return sorted(
        each for each in origins if not (each.indirect and Origin(each.dataset, each.column) in origins)
    )


def _as_shown(view: View, edge: ColumnEdge) -> ColumnEdge:
    source, target = (
        ColumnName(shown(view, each.dataset), each.column) for each in (edge.source, edge.target)
    )
    return ColumnEdge(source, target, edge.job, edge.indirect, edge.depth)
