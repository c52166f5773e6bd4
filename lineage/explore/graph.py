"""The graph around a dataset or a job: whole, folded to be read at a glance, or as DOT or Mermaid."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import partial
from itertools import count, pairwise
from typing import Literal

from lineage.facts import Role
from lineage.graph.edges import jobs_touching
from lineage.graph.identity import canonical, shown
from lineage.graph.lookup import job_name
from lineage.graph.parents import jobs_within
from lineage.names import Name
from lineage.snapshot import Snapshot, require_history
from lineage.status.faults import CauseKind
from lineage.status.job_outcomes import latest_outcome
from lineage.status.root_causes import status_of
from lineage.trace.answers import Cause
from lineage.trace.downstream import Flow, flows_from, flows_into, flows_of, jobs_after, jobs_before
from lineage.traversal import levels

MOST_NODES = 2000

# A dataset's canonical name, or a job's id.
Place = Name | int

OF_RUNS = (CauseKind.FAILED, CauseKind.LOST, CauseKind.MISSED)
FAULTY = {"broken", "failed", "lost"}

# How far a folded graph reaches upstream and downstream. In nodes, so two for each job passed.
STEPS = {True: 6, False: 2}
MOST_NEIGHBOURS, MOST_OPENED, MOST_DRAWN, MOST_CAUSES = 4, 60, 30, 5
HUB_READERS = 80
# Graphviz holds the interpreter, and with it ingest, for a time that grows faster than the edges.
MOST_EDGES = 600

# Two places, in the direction that data flows.
Link = tuple[Place, Place]


class Direction(StrEnum):
    UP = "up"
    DOWN = "down"
    BOTH = "both"


@dataclass(frozen=True)
class GraphNode:
    id: str
    type: Literal["dataset", "job"]
    namespace: str
    name: str
    # A dataset's status, or the outcome of a job's last turn.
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
    nodes: list[GraphNode]
    edges: list[Edge]
    truncated: bool


@dataclass(frozen=True)
class Hop:
    flow: Flow
    depth: int


@dataclass(frozen=True)
class Fold:
    """Stands for the neighbours on one side of a node that are left out."""

    id: str
    node: str
    upstream: bool
    count: int


@dataclass(frozen=True)
class FoldedGraph:
    focus: str
    nodes: list[GraphNode]
    # Whether each is current.
    edges: dict[tuple[str, str], bool]
    folds: list[Fold]
    lit: set[tuple[str, str]]
    causes: set[str]
    # What is wrong with the jobs that are causes. Their last runs may have succeeded.
    faults: dict[str, CauseKind]


def hops(snapshot: Snapshot, start: Place, *, upstream: bool, depth: int | None = None) -> Iterator[Hop]:
    """Every flow upstream or downstream of the start, the nearest first. Depth counts jobs."""
    found = levels(
        _first_flows(snapshot, start, upstream=upstream), partial(_next_flows, snapshot, upstream=upstream)
    )
    distances = count(1) if depth is None else range(1, depth + 1)
    for distance, level in zip(distances, found, strict=False):
        yield from (Hop(flow, distance) for flow in level)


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
            (id_of(earlier), ids[job_id]): True
            for earlier in jobs_before(snapshot, job_id)
            if direction is not Direction.DOWN
        }
        edges |= {
            (ids[job_id], id_of(later)): True
            for later in jobs_after(snapshot, job_id)
            if direction is not Direction.UP
        }
    nodes = [node_at(snapshot, place, node_id) for place, node_id in ids.items()]
    return Graph(
        focus, snapshot.now, nodes, [Edge(*ends, current) for ends, current in edges.items()], truncated
    )


def node_at(snapshot: Snapshot, place: Place, node_id: str) -> GraphNode:
    if isinstance(place, Name):
        name = shown(snapshot, place)
        return GraphNode(node_id, "dataset", name.namespace, name.name, status_of(snapshot, place))
    name = job_name(snapshot, place) or Name("", "")
    return GraphNode(node_id, "job", name.namespace, name.name, latest_outcome(snapshot, place))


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
        f"  {edge.source} -> {edge.target}{'' if edge.current else ' [style=dashed]'};"
        for edge in graph.edges
    ]
    return "\n".join([*lines, "}", ""])


def as_mermaid(graph: Graph) -> str:
    lines = ["flowchart LR"]
    for node in graph.nodes:
        label = "".join(
            letter if letter.isalnum() or letter in " ._-/()" else f"#{ord(letter)};"
            for letter in _label(node)
        )
        lines.append(f'  {node.id}["{label}"]' if node.type == "dataset" else f'  {node.id}(["{label}"])')
    lines += [f"  {edge.source} {'-->' if edge.current else '-.->'} {edge.target}" for edge in graph.edges]
    lines += [f"  style {node.id} stroke:red" for node in graph.nodes if node.status in FAULTY]
    return "\n".join([*lines, ""])


def folded_graph(
    snapshot: Snapshot, start: Place, causes: Sequence[Cause], opened: Sequence[str]
) -> FoldedGraph:
    """The paths of the first causes are always in it. `opened` names folds, and each repeat shows more."""
    paths = [_path_of(snapshot, cause) for cause in causes[:MOST_CAUSES]]
    lit = {link for path in paths for link in pairwise(path)}
    edges: dict[Link, bool] = dict.fromkeys(sorted(lit, key=str), True)
    shown = dict.fromkeys([start, *(place for path in paths for place in path)])
    # Beside a faulty path, other branches would only crowd it, so they start folded.
    queue = deque([(start, False, 0), *((place, True, STEPS[True] if lit else 0) for place in shown)])
    folds, seen = [], set()
    while queue:
        place, upstream, distance = queue.popleft()
        if (place, upstream) in seen:
            continue
        seen.add((place, upstream))
        fold_id = f"{'up' if upstream else 'down'}-{_id(place)}"
        has_room = distance < STEPS[upstream] and len(shown) < MOST_DRAWN
        room = MOST_OPENED * opened.count(fold_id) or MOST_NEIGHBOURS * has_room
        around = _neighbours(snapshot, place, upstream=upstream)
        new = [other for other in around if other not in shown]
        left_out = set(new[room:])
        for neighbour in (other for other in around if other not in left_out):
            link = (neighbour, place) if upstream else (place, neighbour)
            if link not in edges and len(edges) >= len(lit) + MOST_EDGES:
                left_out.add(neighbour)
                continue
            shown[neighbour], edges[link] = None, around[neighbour]
            # A job without its tables says little, so opening a fold goes one step further.
            step = STEPS[upstream] - 1 if fold_id in opened and len(new) <= MOST_NEIGHBOURS else distance + 1
            queue.append((neighbour, upstream, step))
        if left_out:
            folds.append(Fold(fold_id, _id(place), upstream, len(left_out)))
    return FoldedGraph(
        focus=_id(start),
        nodes=[node_at(snapshot, place, _id(place)) for place in shown],
        edges={(_id(source), _id(target)): current for (source, target), current in edges.items()},
        folds=folds,
        lit={(_id(source), _id(target)) for source, target in lit},
        causes={_id(path[0]) for path in paths if path},
        faults={
            _id(path[0]): cause.kind
            for path, cause in zip(paths, causes, strict=False)
            if path and isinstance(path[0], int) and cause.kind in OF_RUNS and not cause.fixed
        },
    )


def is_hub(snapshot: Snapshot, dataset: Name) -> bool:
    return len(jobs_touching(snapshot, dataset, Role.READS)) > HUB_READERS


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
        for later in jobs_after(snapshot, job_id)
        for flow in _flows_within(snapshot, later) or [Flow(None, later, None)]
    ]


def _flows_within(snapshot: Snapshot, job_id: int) -> list[Flow]:
    """A DAG has no datasets of its own, so it stands for its tasks."""
    return [flow for member in jobs_within(snapshot, job_id) for flow in flows_of(snapshot, member)]


def _label(node: GraphNode) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in node.name)
    return name if node.status in (None, "healthy", "succeeded", "unknown") else f"{name} ({node.status})"


def _id(place: Place) -> str:
    return f"j{place % 2**64:x}" if isinstance(place, int) else f"d{place.key % 2**64:x}"


def _path_of(snapshot: Snapshot, cause: Cause) -> list[Place]:
    """The cause's datasets, with the jobs between them."""
    datasets = [canonical(snapshot, name) for name in cause.path]
    path: list[Place] = []
    if datasets and cause.job:
        writers = [flow.job_id for flow in flows_into(snapshot, datasets[0])]
        path += [job_id for job_id in writers if job_name(snapshot, job_id) == cause.job][:1]
    for source, output in pairwise([None, *datasets]):
        if output:
            path += [
                flow.job_id for flow in flows_into(snapshot, output) if source and flow.source == source
            ][:1]
            path.append(output)
    return path


def _neighbours(snapshot: Snapshot, place: Place, *, upstream: bool) -> dict[Place, bool]:
    if isinstance(place, Name):
        if upstream:
            return {flow.job_id: True for flow in flows_into(snapshot, place)}
        # A hub's other readers are only counted, so some of them may have stopped reading it.
        readers = sorted(jobs_touching(snapshot, place, Role.READS))
        flows = [flow for job_id in readers[:HUB_READERS] for flow in flows_of(snapshot, job_id)]
        live: dict[Place, bool] = {flow.job_id: flow.current for flow in flows if flow.source == place}
        return live | dict.fromkeys(readers[HUB_READERS:], True)
    flows = flows_of(snapshot, place)
    tables: dict[Place, bool] = {
        table: flow.current or not upstream
        for flow in flows
        if (table := flow.source if upstream else flow.output)
    }
    # A DAG has no datasets of its own, so it leads to the jobs inside it that have.
    inside = [] if upstream or flows else jobs_within(snapshot, place)[1:]
    others = [
        *(jobs_before if upstream else jobs_after)(snapshot, place),
        *(job for job in inside if flows_of(snapshot, job)),
    ]
    return tables | dict.fromkeys(others, True)


DRAWINGS = {"dot": as_dot, "mermaid": as_mermaid}
