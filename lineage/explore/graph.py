"""The graph around a dataset or a job, also as DOT or Mermaid text."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import partial
from itertools import count
from typing import Literal

from lineage.graph.identity import shown
from lineage.graph.lookup import job_name
from lineage.graph.parents import jobs_within
from lineage.names import Name
from lineage.runs.attempts import attempts_before
from lineage.snapshot import Snapshot, require_history
from lineage.status.root_causes import status_of
from lineage.trace.downstream import Flow, flows_from, flows_into, flows_of, jobs_after, jobs_before
from lineage.traversal import levels

MOST_NODES = 2000

# A dataset's canonical name, or a job's id.
Place = Name | int

FAULTY = {"broken", "failed", "lost"}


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


def hops(snapshot: Snapshot, start: Place, *, upstream: bool, depth: int | None = None) -> Iterator[Hop]:
    """Every flow above or below the start, the nearest first. Depth counts jobs."""
    found = levels(
        _first_flows(snapshot, start, upstream=upstream), partial(_next_flows, snapshot, upstream=upstream)
    )
    distances = count(1) if depth is None else range(1, depth + 1)
    for distance, level in zip(distances, found, strict=False):
        yield from (Hop(each, distance) for each in level)


def graph_around(snapshot: Snapshot, start: Place, direction: Direction, depth: int) -> Graph:
    require_history(snapshot)
    ids: dict[Place, str] = {}
    edges: dict[tuple[str, str], bool] = {}

    def id_of(place: Place) -> str:
        return ids.setdefault(place, f"{'j' if isinstance(place, int) else 'd'}{len(ids)}")

    focus, truncated = id_of(start), False
    for way in (Direction.UP, Direction.DOWN) if direction is Direction.BOTH else (direction,):
        for hop in hops(snapshot, start, upstream=way is Direction.UP, depth=depth):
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
            for each in jobs_before(snapshot, job_id)
            if direction is not Direction.DOWN
        }
        edges |= {
            (ids[job_id], id_of(each)): True
            for each in jobs_after(snapshot, job_id)
            if direction is not Direction.UP
        }
    nodes = [node_at(snapshot, place, node_id) for place, node_id in ids.items()]
    return Graph(
        focus, snapshot.now, nodes, [Edge(*ends, current) for ends, current in edges.items()], truncated
    )


def _first_flows(snapshot: Snapshot, start: Place, *, upstream: bool) -> list[Flow]:
    if isinstance(start, Name):
        return flows_into(snapshot, start) if upstream else flows_from(snapshot, start)
    return _flows_within(snapshot, start) + ([] if upstream else _flows_waiting_for(snapshot, start))


def _next_flows(snapshot: Snapshot, flow: Flow, *, upstream: bool) -> list[Flow]:
    if upstream:
        return flows_into(snapshot, flow.source) if flow.source else []
    return (flows_from(snapshot, flow.output) if flow.output else []) + _flows_waiting_for(
        snapshot, flow.job_id
    )


def _flows_waiting_for(snapshot: Snapshot, job_id: int) -> list[Flow]:
    return [
        flow
        for each in jobs_after(snapshot, job_id)
        for flow in _flows_within(snapshot, each) or [Flow(None, each, None)]
    ]


def _flows_within(snapshot: Snapshot, job_id: int) -> list[Flow]:
    """A DAG has no datasets of its own, so it stands for its tasks."""
    return [flow for member in jobs_within(snapshot, job_id) for flow in flows_of(snapshot, member)]


def node_at(snapshot: Snapshot, place: Place, node_id: str) -> Node:
    if isinstance(place, Name):
        name = shown(snapshot, place)
        return Node(node_id, "dataset", name.namespace, name.name, status_of(snapshot, place))
    name, attempt = (
        job_name(snapshot, place) or Name("", ""),
        next(attempts_before(snapshot, place, snapshot.at), None),
    )
    return Node(node_id, "job", name.namespace, name.name, attempt.outcome if attempt else None)


def as_dot(graph: Graph) -> str:
    lines = ["digraph lineage {", "  rankdir=LR;"]
    for node in graph.nodes:
        label = _label(node).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        style = (", color=red" if node.status in FAULTY else "") + (
            ", penwidth=3" if node.id == graph.focus else ""
        )
        lines.append(
            f'  {node.id} [label="{label}", shape={"box" if node.type == "dataset" else "ellipse"}{style}];'
        )
    lines += [
        f"  {each.source} -> {each.target}{'' if each.current else ' [style=dashed]'};"
        for each in graph.edges
    ]
    return "\n".join([*lines, "}", ""])


def as_mermaid(graph: Graph) -> str:
    lines = ["flowchart LR"]
    for node in graph.nodes:
        label = "".join(
            each if each.isalnum() or each in " ._-/()" else f"#{ord(each)};" for each in _label(node)
        )
        lines.append(f'  {node.id}["{label}"]' if node.type == "dataset" else f'  {node.id}(["{label}"])')
    lines += [f"  {each.source} {'-->' if each.current else '-.->'} {each.target}" for each in graph.edges]
    lines += [f"  style {node.id} stroke:red" for node in graph.nodes if node.status in FAULTY]
    return "\n".join([*lines, ""])


def _label(node: Node) -> str:
    name = "".join(each if each.isprintable() else " " for each in node.name)
    return name if node.status in (None, "healthy", "succeeded", "unknown") else f"{name} ({node.status})"


DRAWINGS = {"dot": as_dot, "mermaid": as_mermaid}
