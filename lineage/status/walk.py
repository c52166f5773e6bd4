"""The one walk upstream. It visits each input as it was when it was read, and as it is now."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import networkx as nx

from lineage.graph.identity import declarations_for
from lineage.names import Name
from lineage.snapshot import Snapshot
from lineage.status.examination import current_inputs, own_findings, readings
from lineage.status.faults import Finding
from lineage.status.versions import latest_build


class Stop(NamedTuple):
    dataset: Name
    at: datetime
    # Set below a dataset that tolerates late inputs: lateness is forgiven if the last write is this recent.
    fresh_enough: datetime | None = None


@dataclass(frozen=True)
class Sighting:
    finding: Finding
    stop: Stop
    # Whether the fault is in the rows of the dataset asked about, or only on its way there.
    carried: bool


@dataclass
class Walk:
    start: Stop
    sightings: list[Sighting] = field(default_factory=list)
    reached_from: dict[Stop, Stop | None] = field(default_factory=dict)
    # Edges point upstream. `carries` is true where rows really flowed.
    graph: "nx.DiGraph[Stop]" = field(default_factory=nx.DiGraph)

    def path_down(self, stop: Stop | None) -> Iterator[Name]:
        while stop is not None:
            yield stop.dataset
            stop = self.reached_from[stop]


def walk_upstream(snapshot: Snapshot, dataset: Name) -> Walk:
    walk = Walk(Stop(dataset, snapshot.at))
    walk.graph.add_node(walk.start)
    # The datasets on each stop's path, a bit each: following the path itself is quadratic in a deep chain.
    bits: dict[Name, int] = {}
    on_path: dict[Stop | None, int] = {None: 0}
    # Everything that was carried is visited first, so each stop gets its strongest and shortest path.
    queues: dict[bool, deque[tuple[Stop, Stop | None]]] = {True: deque([(walk.start, None)]), False: deque()}
    for carried, queue in queues.items():
        while queue:
            stop, origin = queue.popleft()
            if stop in walk.reached_from:
                continue
            walk.reached_from[stop] = origin
            on_path[stop] = on_path[origin] | bits.setdefault(stop.dataset, 1 << len(bits))
            walk.sightings += [Sighting(each, stop, carried) for each in _unforgiven(snapshot, stop)]
            for source, carries in _sources(snapshot, stop):
                # Going round a loop would find its old faults for ever.
                if source not in walk.reached_from and on_path[stop] & bits.get(source.dataset, 0):
                    continue
                was_carrying = walk.graph.get_edge_data(stop, source, {}).get("carries", False)
                walk.graph.add_edge(stop, source, carries=carries or was_carrying)
                queues[carried and carries].append((source, stop))
    return walk


def is_spotless(snapshot: Snapshot, dataset: Name) -> bool:
    """True only if a walk would see nothing. Each stop is looked at once for all the datasets below it."""
    known: dict[Stop, bool] = snapshot.lasting.setdefault(is_spotless, {})
    path: dict[Name, tuple[Stop, Iterator[tuple[Stop, bool]]]] = {}
    stop: Stop | None = Stop(dataset, snapshot.at)
    while stop or path:
        if stop and not known.get(stop):
            # A loop is left to the walk, which knows where to cut it.
            if stop in known or stop.dataset in path or own_findings(snapshot, stop.dataset, stop.at):
                known.update(dict.fromkeys([stop, *(each for each, _ in path.values())], False))
                return False
            path[stop.dataset] = stop, _sources(snapshot, stop)
        stop = None
        if path:
            last, sources = next(reversed(path.values()))
            stop, _ = next(sources, (None, False))
            if stop is None:
                known[last] = True
                path.popitem()
    return True


def _sources(snapshot: Snapshot, stop: Stop) -> Iterator[tuple[Stop, bool]]:
    tolerances = [each.tolerates for each in declarations_for(snapshot, stop.dataset) if each.tolerates]
    for reading in readings(snapshot, stop.dataset, stop.at):
        limits = [reading.at - tolerance for tolerance in tolerances] + (
            [stop.fresh_enough] if stop.fresh_enough else []
        )
        yield Stop(reading.dataset, reading.at, min(limits, default=None)), reading.certain
    if stop.at == snapshot.at and stop.fresh_enough is None:
        for source in current_inputs(snapshot, stop.dataset):
            yield Stop(source, snapshot.at), False


def _unforgiven(snapshot: Snapshot, stop: Stop) -> list[Finding]:
    findings = own_findings(snapshot, stop.dataset, stop.at)
    build = latest_build(snapshot, stop.dataset, stop.at) if findings and stop.fresh_enough else None
    if build and stop.fresh_enough and build.ended_at >= stop.fresh_enough:
        return [each for each in findings if each.bad_content]
    return findings
