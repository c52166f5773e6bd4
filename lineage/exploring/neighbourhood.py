"""The graph around a dataset or a job."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import partial
from itertools import count
from typing import Literal

from lineage.attempts import attempts_before
from lineage.breadth_first import levels
from lineage.enclosure import jobs_within
from lineage.flows import Flow, flows_from, flows_into, flows_of, jobs_after, jobs_before
from lineage.horizon import require_history
from lineage.identity import shown
from lineage.lookup import job_name
from lineage.names import Name
from lineage.tracing.trace import status_of
from lineage.view import View

MOST_NODES = 2000

# A dataset's canonical name, or a job's id.
Place = Name | int


class Direction(StrEnum):
    UP = "up"
    DOWN = "down"
    BOTH = "both"


@dataclass(frozen=True)
class Node:
    id: str
    type: Literal["dataset", "job"]
    namespace: str
    name: str
    # A dataset's verdict, or the outcome of a job's latest run.
    status: str | None


@dataclass(frozen=True)
class Edge:
    source: str
    target: str
    # False for an input that the job's latest run left out, and that will retire if it stays away.
    current: bool


@dataclass(frozen=True)
class Graph:
    focus: str
    at: datetime
    nodes: list[Node]
    edges: list[Edge]
    truncated: bool


@dataclass(frozen=True)
class Hop:
    flow: Flow
    depth: int


def hops(view: View, start: Place, *, upstream: bool, depth: int | None = None) -> Iterator[Hop]:
    """Every flow above or below the start, the nearest first. Depth counts jobs."""
    found = levels(
        _first_flows(view, start, upstream=upstream), partial(_next_flows, view, upstream=upstream)
    )
    distances = count(1) if depth is None else range(1, depth + 1)
    for distance, level in zip(distances, found, strict=False):
        yield from (Hop(each, distance) for each in level)


def graph_around(view: View, start: Place, direction: Direction, depth: int) -> Graph:
    require_history(view)
    ids: dict[Place, str] = {}
    edges: dict[tuple[str, str], bool] = {}

    def id_of(place: Place) -> str:
        return ids.setdefault(place, f"{'j' if isinstance(place, int) else 'd'}{len(ids)}")

    focus, truncated = id_of(start), False
    for way in (Direction.UP, Direction.DOWN) if direction is Direction.BOTH else (direction,):
        for hop in hops(view, start, upstream=way is Direction.UP, depth=depth):
            if truncated := len(ids) >= MOST_NODES:
                break
            flow, job = hop.flow, id_of(hop.flow.job_id)
            if flow.source:
                edges[id_of(flow.source), job] = flow.current
            if flow.output:
                edges[job, id_of(flow.output)] = True
    for job_id in [place for place in ids if isinstance(place, int)]:
        edges |= {
            (id_of(each), ids[job_id]): True
            for each in jobs_before(view, job_id)
            if direction is not Direction.DOWN
        }
        edges |= {
            (ids[job_id], id_of(each)): True
            for each in jobs_after(view, job_id)
            if direction is not Direction.UP
        }
    nodes = [node_at(view, place, node_id) for place, node_id in ids.items()]
    return Graph(focus, view.now, nodes, [Edge(*ends, current) for ends, current in edges.items()], truncated)


def _first_flows(view: View, start: Place, *, upstream: bool) -> list[Flow]:
    if isinstance(start, Name):
        return flows_into(view, start) if upstream else flows_from(view, start)
    return _flows_within(view, start) + ([] if upstream else _flows_waiting_for(view, start))


def _next_flows(view: View, flow: Flow, *, upstream: bool) -> list[Flow]:
    if upstream:
        return flows_into(view, flow.source) if flow.source else []
    return (flows_from(view, flow.output) if flow.output else []) + _flows_waiting_for(view, flow.job_id)


def _flows_waiting_for(view: View, job_id: int) -> list[Flow]:
    return [
        flow
        for each in jobs_after(view, job_id)
        for flow in _flows_within(view, each) or [Flow(None, each, None)]
    ]


def _flows_within(view: View, job_id: int) -> list[Flow]:
    """A DAG has no datasets of its own, so it stands for its tasks."""
    return [flow for member in jobs_within(view, job_id) for flow in flows_of(view, member)]


def node_at(view: View, place: Place, node_id: str) -> Node:
    if isinstance(place, Name):
        name = shown(view, place)
        return Node(node_id, "dataset", name.namespace, name.name, status_of(view, place))
    name, attempt = job_name(view, place) or Name("", ""), next(attempts_before(view, place, view.at), None)
    return Node(node_id, "job", name.namespace, name.name, attempt.outcome if attempt else None)
