"""Propagates faults from the datasets where they arose to all that was built on them.

A read of a dataset has the faults that were open on it then, and those of the version that it saw. A version
has the faults of the reads that went into it. A read of the present is also at risk from whatever is wrong
with its inputs now. Each is worked out once per snapshot, however many datasets are downstream of it.
"""

from collections import deque
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace

import networkx as nx

from lineage.names import Name
from lineage.schedules.partitions import Window
from lineage.snapshot import Snapshot, cached
from lineage.status.dataset_faults import current_inputs, own_faults, still_open
from lineage.status.explains import Pair, explains, may_be_symptom
from lineage.status.faults import CauseKind, Fault, Route, Subject, SubjectKind
from lineage.status.lookbacks import Hole
from lineage.status.versions import Read, Version, reads_of, version_of
from lineage.status.writer_faults import overruns_on
from lineage.status.writers import latest_build
from lineage.traversal import fold

Node = Read | Version
# What a node is made from, each with whether its rows are surely in the node's.
Sources = list[tuple[Node, bool]]


@dataclass(frozen=True, slots=True)
class Exposure:
    """How one fault reaches a dataset."""

    fault: Fault
    # The same fault as it is now. None once it has been fixed.
    still_open: Fault | None
    route: Route
    # The datasets on the way whose versions it came through, a bit each.
    through: int = 0
    # It is in the rows, and not only on its way there.
    is_carried: bool = True
    # It came in with the rows of an input, so a rebuild is needed.
    is_inherited: bool = False
    breaks: bool = False
    # It kept a writer on the way from running.
    has_blocked: bool = False
    # The nearest failing checks that it explains.
    symptoms: frozenset[Fault] = frozenset()
    # The intervals that it has spread to, where those are no longer the fault's own.
    spread: frozenset[Hole] = frozenset()

    @property
    def holes(self) -> frozenset[Hole]:
        return self.spread or frozenset(
            Hole(interval, self.fault.is_bucket) for interval in self.fault.intervals
        )

    @property
    def is_owed(self) -> bool:
        """Whether it is one of several intervals that may be missing, each with a fault of its own."""
        now = self.still_open
        return now is not None and (now.is_partition or now.awaited_job_id is not None)


@dataclass(frozen=True, slots=True)
class Exposures:
    exposures: dict[object, Exposure]
    # The node's own faults that others explain, each with the subject of the likeliest.
    symptoms: dict[Fault, Subject]
    # Its next build waits for a run that is taking far longer than usual.
    is_delayed: bool = False


@dataclass
class _LoopError(Exception):
    """The read rests on an earlier read of its own dataset."""

    entry: Read


HEALTHY = Exposures({}, {})


def impact_on(snapshot: Snapshot, start: Node) -> Exposures:
    """Works out what is upstream first, and remembers each result."""
    # Reads hold no run, so the many healthy ones can outlast the memo.
    healthy: dict[Node, Exposures] = snapshot.lasting.setdefault(Exposures, {})
    known: dict[Node, Exposures] = snapshot.memo.get(Exposures) or snapshot.memo.setdefault(
        Exposures, dict(healthy)
    )
    sources: dict[Node, Sources] = {}
    being_read: dict[Name, Read] = {}

    def enter(node: Node) -> Iterator[Node]:
        if isinstance(node, Read):
            being_read[node.dataset] = node
        sources[node] = _sources(snapshot, node)
        for source, _ in sources[node]:
            if isinstance(source, Read) and source.dataset in being_read and source not in known:
                raise _LoopError(being_read[source.dataset])
            yield source

    def leave(node: Node) -> Exposures:
        impact = _combine(snapshot, node, [(known[source], carries) for source, carries in sources.pop(node)])
        if isinstance(node, Read):
            del being_read[node.dataset]
            if impact is HEALTHY:
                healthy[node] = impact
        return impact

    while True:
        try:
            return fold(start, enter, leave, known)
        except _LoopError as loop:
            known[loop.entry] = _around_loop(snapshot, loop.entry)
            being_read.clear()


@cached
def upstream_graph(snapshot: Snapshot, start: Read) -> "nx.DiGraph[Node]":
    """All that the read rests on, the nearest first. It does not go round a loop, whose old faults never end.

    Edges point upstream and have `carries`. Nodes have `is_carried`, and the graph lists the `cut` edges.
    """
    graph: nx.DiGraph[Node] = nx.DiGraph(cut=[])
    on_path: dict[Node, int] = {}
    # Everything that was carried is visited first, so each node gets its strongest and shortest path.
    queues: dict[bool, deque[tuple[Node, int]]] = {True: deque([(start, 0)]), False: deque()}
    for is_carried, queue in queues.items():
        while queue:
            node, path = queue.popleft()
            if node in on_path:
                continue
            on_path[node] = path = path | _bit(snapshot, node.dataset)
            graph.add_node(node, is_carried=is_carried)
            for source, carries in _sources(snapshot, node):
                if isinstance(source, Read) and path & _bit(snapshot, source.dataset):
                    graph.graph["cut"].append((node.dataset, source.dataset))
                    continue
                graph.add_edge(
                    node,
                    source,
                    carries=carries or graph.get_edge_data(node, source, {}).get("carries", False),
                )
                queues[is_carried and carries].append((source, path))
    return graph


def upstream_reads(snapshot: Snapshot, dataset: Name) -> list[Read]:
    return [node for node in upstream_graph(snapshot, Read(dataset, snapshot.at)) if isinstance(node, Read)]


def _sources(snapshot: Snapshot, node: Node) -> Sources:
    if isinstance(node, Version):
        return list(reads_of(snapshot, node))
    is_present = node.at == snapshot.at and node.fresh_enough is None
    inputs = current_inputs(snapshot, node.dataset) if is_present else ()
    return [(version_of(snapshot, node), True), *((Read(source, node.at), False) for source in inputs)]


def _combine(
    snapshot: Snapshot,
    node: Node,
    sources: list[tuple[Exposures, bool]],
    loop: Container[Name | None] | None = None,
) -> Exposures:
    """`loop` holds the datasets that are in a loop with this one, once that has been looked into."""
    exposures: dict[object, Exposure] = {}
    for impact, carries in sources:
        for key, exposure in impact.exposures.items():
            if carries or any(map(puts_readers_at_risk, (exposure.fault, *exposure.symptoms))):
                _add(exposures, key, _passed_on(snapshot, exposure, node, carries=carries))
    if isinstance(node, Version):
        return Exposures(exposures, {}) if exposures else HEALTHY
    if loop is None and any(
        exposure.through & _bit(snapshot, node.dataset) for exposure in exposures.values()
    ):
        return _around_loop(snapshot, node)
    symptoms: dict[Fault, Subject] = {}
    # In an order in which each can be explained only by those before it.
    own = sorted(
        _unforgiven(snapshot, node),
        key=lambda fault: (
            may_be_symptom(fault),
            fault.check is not None,
            fault.is_automatic,
            fault.is_automatic and not fault.job,
            fault.kind is CauseKind.TEST_FAILED,
        ),
    )
    for fault in own:
        if cause := may_be_symptom(fault) and _explain(snapshot, fault, exposures, own, loop or ()):
            symptoms[fault] = cause
        else:
            exposure = _own_exposure(snapshot, fault, node.dataset, exposures)
            is_dated = fault.is_partition or exposure.is_owed
            episode = episode_of(fault) if fault.check else fault.intervals if is_dated else None
            _add(exposures, (cause_key(fault), fault.breaks, exposure.still_open is None, episode), exposure)
    if window := node.window:
        exposures = {
            key: seen
            for key, exposure in exposures.items()
            if (seen := _seen_through(window, node, exposure))
        }
    is_delayed = any(impact.is_delayed for impact, _ in sources) or (
        node.at == snapshot.at and bool(overruns_on(snapshot, node.dataset))
    )
    return Exposures(exposures, symptoms, is_delayed) if exposures or is_delayed else HEALTHY


def _seen_through(window: Window, read: Read, exposure: Exposure) -> Exposure | None:
    """What the load of one partition takes in. An earlier interval that it reads spoils its own."""
    if not (exposure.fault.is_bucket or exposure.fault.is_partition):
        return exposure
    holes, lookback = exposure.holes, read.lookback
    seen = {hole for hole in holes if (window.follows if hole.is_bucket else window.holds)(hole.interval)}
    if lookback and (earlier := set(filter(lookback.reaches, holes - seen))):
        seen |= earlier if lookback.is_rewritten else {Hole(lookback.own)}
    elif not (exposure.spread or read.carried_to):
        return exposure if seen else None
    if seen and read.carried_to:
        seen = {Hole(read.carried_to)}
    return replace(exposure, spread=frozenset(seen)) if seen else None


def _passed_on(snapshot: Snapshot, exposure: Exposure, node: Node, *, carries: bool) -> Exposure:
    """From a source to the node. A read extends the route, and notes the dataset that the fault has left."""
    route, through = exposure.route, exposure.through
    if isinstance(node, Read):
        route, through = route.to(node.dataset), through | _bit(snapshot, route.dataset)
    is_carried = carries and exposure.is_carried
    return Exposure(
        exposure.fault,
        exposure.still_open,
        route,
        through,
        is_carried,
        is_carried,
        carries and exposure.breaks,
        carries and exposure.has_blocked,
        exposure.symptoms,
        exposure.spread,
    )


def _own_exposure(
    snapshot: Snapshot, fault: Fault, dataset: Name, inherited: dict[object, Exposure]
) -> Exposure:
    route = fault.via or Route(dataset)
    if fault.via and fault.held_up:
        # The order of tasks says who was held up. The data's own route is the better one to show.
        same = (
            other
            for other in inherited.values()
            if (other.fault.subject, other.fault.dataset) == (fault.subject, fault.dataset)
        )
        route = next((other.route for other in same), route)
    return Exposure(
        fault, still_open(snapshot, fault), route, breaks=fault.breaks, has_blocked=fault.via is not None
    )


def _add(exposures: dict[object, Exposure], key: object, new: Exposure) -> None:
    """Of two ways in which one fault arrives, the stronger and then the nearer is shown."""
    if (old := exposures.setdefault(key, new)) is new:
        return
    best = min(
        old,
        new,
        key=lambda exposure: (not exposure.is_carried, bool(exposure.through), exposure.route.length),
    )
    exposures[key] = Exposure(
        best.fault,
        best.still_open,
        best.route,
        best.through,
        best.is_carried,
        old.is_inherited or new.is_inherited,
        old.breaks or new.breaks,
        old.has_blocked or new.has_blocked,
        old.symptoms if old.symptoms is new.symptoms else old.symptoms | new.symptoms,
        old.spread if old.spread == new.spread else old.holes | new.holes,
    )


def _explain(
    snapshot: Snapshot,
    symptom: Fault,
    exposures: dict[object, Exposure],
    own: list[Fault],
    loop: Container[Name | None],
) -> Subject | None:
    """Files the symptom under the likeliest of the faults that explain it, and returns its subject."""

    def explaining(fault: Fault, among: dict[object, Exposure]) -> dict[object, Exposure]:
        return {
            key: exposure
            for key, exposure in among.items()
            if any(
                explains(
                    Pair(fault, cause, cause in own or cause.dataset == fault.dataset, cause.dataset in loop)
                )
                for cause in (exposure.fault, *exposure.symptoms)
            )
        }

    possible = explaining(symptom, exposures)
    if not possible and symptom.is_bucket and symptom.dataset and symptom.loaded_at and not loop:
        # If the build that left the bucket short had a reason, later builds only lack the same rows.
        build = latest_build(snapshot, symptom.dataset, symptom.latest_at)
        later = explaining(replace(symptom, loaded_at=build.ended_at if build else None), exposures)
        first = version_of(snapshot, Read(symptom.dataset, symptom.loaded_at))
        if later and explaining(symptom, impact_on(snapshot, first).exposures):
            possible = later
    # A fault that has not reached the table yet is the less likely one.
    likely = {key: exposure for key, exposure in possible.items() if exposure.is_carried} or possible
    if symptom.is_bucket:
        likely = _with_one_interval(symptom, likely) or _with_one_interval(symptom, possible)
    if not likely:
        return None
    cause = min(
        (exposure.fault for exposure in likely.values()),
        key=lambda fault: (fault.is_quiet, fault.check is not None, fault.since, fault.subject),
    ).subject
    for key, exposure in likely.items():
        # Only one gets the symptom, or a routine skip would alert for what another fault explains.
        symptoms = exposure.symptoms
        if exposure.fault.subject == cause:
            symptoms = frozenset([symptom, *(other for other in symptoms if other in own)])
        # The symptom shows that the fault has arrived.
        exposures[key] = replace(
            exposure, is_carried=True, breaks=exposure.breaks or symptom.breaks, symptoms=symptoms
        )
    return cause


def _with_one_interval(bucket: Fault, exposures: dict[object, Exposure]) -> dict[object, Exposure]:
    """Of the missing intervals, only the earliest that should have filled the bucket."""

    def could_fill(exposure: Exposure) -> bool:
        covers, (day,) = exposure.fault.covers, bucket.intervals
        if covers is None or covers.start < day.end <= covers.end:
            return True
        # Some jobs stamp their rows with the logical date, and some fill a bucket in several runs.
        is_taken = any(other.subject == bucket.subject for other in exposure.symptoms)
        is_part = covers.end - covers.start < (day.end - day.start) / 2
        return day.start < covers.end <= day.end and (is_part or not is_taken)

    fitting = {key: exposure for key, exposure in exposures.items() if could_fill(exposure)}
    first = min(filter(None, (exposure.fault.covers for exposure in fitting.values())), default=None)
    return {key: exposure for key, exposure in fitting.items() if exposure.fault.covers in (None, first)}


def _around_loop(snapshot: Snapshot, start: Read) -> Exposures:
    """Where a loop is cut depends on where it was entered, so nothing on the way is remembered."""
    graph = upstream_graph(snapshot, start)
    flows: nx.DiGraph[Name] = nx.DiGraph(
        [*((node.dataset, source.dataset) for node, source in graph.edges), *graph.graph["cut"]]
    )
    loops = {dataset: loop for loop in nx.strongly_connected_components(flows) for dataset in loop}
    known: dict[Node, Exposures] = {}

    def combine(node: Node) -> Exposures:
        sources = [(known.get(source, HEALTHY), edge["carries"]) for source, edge in graph[node].items()]
        return _combine(snapshot, node, sources, loops[node.dataset])

    return fold(start, graph.successors, combine, known)


def _unforgiven(snapshot: Snapshot, read: Read) -> list[Fault]:
    faults = own_faults(snapshot, read.dataset, read.at)
    build = latest_build(snapshot, read.dataset, read.at) if faults and read.fresh_enough else None
    if build and read.fresh_enough and build.ended_at >= read.fresh_enough:
        return [fault for fault in faults if fault.bad_content]
    return faults


def puts_readers_at_risk(fault: Fault) -> bool:
    """A skip or a failed backfill matters only to what was built on it."""
    return (
        fault.breaks or fault.subject.kind is SubjectKind.SCHEDULE or fault.is_automatic or fault.is_upstream
    )


def cause_key(fault: Fault) -> tuple[Subject, Name | None]:
    """The children of a missed or killed run share its subject, and are each shown."""
    is_shared = fault.subject.kind is not SubjectKind.JOB or fault.subject.key != str(fault.culprit)
    return fault.subject, fault.job if is_shared else None


def episode_of(fault: Fault) -> tuple[object, ...]:
    return fault.subject, fault.since, fault.loaded_at, fault.excess, fault.is_bucket and fault.intervals


def _bit(snapshot: Snapshot, dataset: Name) -> int:
    """Following a route to see whether it holds a dataset would be quadratic in a deep chain."""
    positions: dict[Name, int] = snapshot.lasting.setdefault(Exposure, {})
    return 1 << positions.setdefault(dataset, len(positions))
