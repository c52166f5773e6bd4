"""As much of the graph around a place as can be read at a glance. Each cause's path is always in it."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from lineage.explore.graph import Node, Place, node_at
from lineage.facts import Role
from lineage.graph.edges import jobs_touching
from lineage.graph.identity import canonical
from lineage.graph.lookup import job_name
from lineage.names import Name
from lineage.snapshot import Snapshot
from lineage.status.faults import CauseKind
from lineage.trace.answers import Cause
from lineage.trace.downstream import flows_into, flows_of, jobs_after, jobs_before

# In nodes, so two for each job passed.
STEPS = {True: 6, False: 2}
MOST_NEIGHBOURS, MOST_OPENED, MOST_NODES, MOST_CAUSES = 4, 60, 30, 5
HUB_READERS = 80
# Graphviz holds the interpreter, and with it ingest, for a time that grows faster than the edges.
MOST_EDGES = 600

Link = tuple[Place, Place]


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
    nodes: list[Node]
    # Whether each is current.
    edges: dict[tuple[str, str], bool]
    folds: list[Fold]
    lit: set[tuple[str, str]]
    causes: set[str]
    # Causes whose last run may have succeeded, since it is the next one that did not start.
    missed: set[str]


def folded_graph(
    snapshot: Snapshot, start: Place, causes: Sequence[Cause], opened: Sequence[str]
) -> FoldedGraph:
    """`opened` holds the ids of folds to show the inside of. Each repeat shows more."""
    paths = [_path_of(snapshot, each) for each in causes[:MOST_CAUSES]]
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
        has_room = distance < STEPS[upstream] and len(shown) < MOST_NODES
        room = MOST_OPENED * opened.count(fold_id) or MOST_NEIGHBOURS * has_room
        around = _neighbours(snapshot, place, upstream=upstream)
        new = [each for each in around if each not in shown]
        left_out = set(new[room:])
        for neighbour in (each for each in around if each not in left_out):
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
        missed={
            _id(path[0])
            for path, cause in zip(paths, causes, strict=False)
            if path and isinstance(path[0], int) and cause.kind is CauseKind.MISSED and not cause.fixed
        },
    )


def is_hub(snapshot: Snapshot, dataset: Name) -> bool:
    return len(jobs_touching(snapshot, dataset, Role.READS)) > HUB_READERS


def _id(place: Place) -> str:
    return f"j{place % 2**64:x}" if isinstance(place, int) else f"d{place.key % 2**64:x}"


def _path_of(snapshot: Snapshot, cause: Cause) -> list[Place]:
    """The cause's datasets, with the jobs between them."""
    datasets = [canonical(snapshot, each) for each in cause.path]
    path: list[Place] = []
    if datasets and cause.job:
        writers = [each.job_id for each in flows_into(snapshot, datasets[0])]
        path += [each for each in writers if job_name(snapshot, each) == cause.job][:1]
    for source, output in pairwise([None, *datasets]):
        if output:
            path += [
                each.job_id for each in flows_into(snapshot, output) if source and each.source == source
            ][:1]
            path.append(output)
    return path


def _neighbours(snapshot: Snapshot, place: Place, *, upstream: bool) -> dict[Place, bool]:
    if isinstance(place, Name):
        if upstream:
            return {each.job_id: True for each in flows_into(snapshot, place)}
        # A hub's other readers are only counted, so some of them may have stopped reading it.
        readers = sorted(jobs_touching(snapshot, place, Role.READS))
        flows = [each for job_id in readers[:HUB_READERS] for each in flows_of(snapshot, job_id)]
        live: dict[Place, bool] = {each.job_id: each.current for each in flows if each.source == place}
        return live | dict.fromkeys(readers[HUB_READERS:], True)
    flows = flows_of(snapshot, place)
    tables: dict[Place, bool] = {
        table: each.current or not upstream
        for each in flows
        if (table := each.source if upstream else each.output)
    }
    return tables | dict.fromkeys((jobs_before if upstream else jobs_after)(snapshot, place), True)
