"""The jobs that lead up to a table, with what each waits for and what it only hopes to find."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import islice, pairwise
from statistics import median

import networkx as nx

from lineage.facts import Storage
from lineage.forecast.clocks import Clock, Scheduled, habit_of
from lineage.forecast.timings import RUNS_REPLAYED, Timing, timings_of, usual_gap
from lineage.graph.edges import sources_of
from lineage.graph.identity import declarations_for
from lineage.graph.lookup import job_name
from lineage.graph.parents import parent_jobs
from lineage.names import Name
from lineage.runs.history import latest_run
from lineage.schedules.assets import updaters_of
from lineage.schedules.cadences import Cadence
from lineage.schedules.learned import learned_schedule
from lineage.schedules.sources import due_times_after, schedule_of
from lineage.snapshot import Snapshot
from lineage.status.dataset_faults import current_inputs, has_lapsed
from lineage.status.writers import live_writers, storage_of
from lineage.timetables import Cron, Dates
from lineage.traversal import reachable

# A job that runs this much less often than the one around it, or the one after it, is no part of each cycle.
SELDOM = 1.5
# A habit's time is that of its promptest runs.
PROMPT = 0.1


@dataclass(eq=False, repr=False)
class Stage:
    job_id: int
    job: Name
    timings: list[Timing]
    # What starts it, or the outermost job around it. None if other jobs do.
    clock: Clock | None = None
    inside: "Stage | None" = None
    # It starts once these have ended, and ends once those have.
    starts_after: list["Stage"] = field(default_factory=list)
    ends_after: list["Stage"] = field(default_factory=list)
    # The writers of its inputs.
    reads: list["Stage"] = field(default_factory=list)
    writes: bool = False
    # Its events may come only when the whole selection is over.
    reports_late: bool = False
    # Its latest timing is from the warehouse, and from no event.
    is_seen_built: bool = False

    @cached_property
    def starts(self) -> list[float]:
        return [timing.start for timing in self.timings]

    @cached_property
    def ends(self) -> list[float]:
        return sorted(timing.end for timing in self.timings if timing.end is not None)

    @cached_property
    def usual_starts(self) -> list[float]:
        return [timing.start for timing in self.timings if timing.is_scheduled] or self.starts

    @cached_property
    def gap(self) -> float | None:
        return usual_gap(self.usual_starts)

    def add_seen_build(self, start: float, end: float) -> None:
        self.timings.append(Timing(start, end, has_succeeded=True, is_scheduled=False))
        self.is_seen_built = True
        for derived in ("starts", "ends"):
            vars(self).pop(derived, None)

    @property
    def outermost(self) -> "Stage":
        return reachable([self], lambda stage: filter(None, [stage.inside]))[-1]


# A stage, and whether it is its end or its start.
Milestone = tuple[Stage, bool]


@dataclass(frozen=True)
class Pipeline:
    # The table's writers. For a view, those of the tables behind it.
    last: list[Stage]
    # Each after all that it waits for or reads.
    order: list[Milestone]
    # When it was looked at.
    now: float

    @cached_property
    def holding_back(self) -> dict[Clock, float]:
        """When each run was due that is still open, and whose successor has not started in its time."""
        return {
            clock: due
            for stage in self.stages
            if (clock := stage.clock) and not stage.inside and stage.timings[-1].end is None
            if clock.after(due := clock.before(stage.starts[-1] + clock.early)) + clock.early < self.now
        }

    @cached_property
    def stages(self) -> list[Stage]:
        return [stage for stage, is_end in self.order if not is_end]


def pipeline_of(snapshot: Snapshot, dataset: Name, since: datetime) -> Pipeline:
    """`since` is the earliest time that will be asked about."""
    builder = _Builder(snapshot, since)
    last = builder.writers_behind([dataset])
    builder.connect()
    builder.add_unreported_builds()
    return Pipeline(last, _in_order(last), snapshot.now.timestamp())


def tables_behind(snapshot: Snapshot, datasets: Iterable[Name]) -> list[Name]:
    """Each view gives way to the tables that it reads."""

    def is_view(dataset: Name) -> bool:
        return storage_of(snapshot, dataset, snapshot.at) is not Storage.TABLE

    found = reachable(datasets, lambda dataset: current_inputs(snapshot, dataset) if is_view(dataset) else ())
    return [dataset for dataset in found if not is_view(dataset)]


class _Builder:
    def __init__(self, snapshot: Snapshot, since: datetime) -> None:
        self._snapshot, self._since = snapshot, since
        self._stages: dict[int, Stage] = {}
        self._unconnected: list[Stage] = []
        self._unread: list[tuple[Stage, Name]] = []
        self._written: set[tuple[Stage, Name]] = set()
        self._selections: dict[tuple[int, float], list[Stage]] = {}

    def writers_behind(self, datasets: Iterable[Name]) -> list[Stage]:
        found = []
        for dataset in tables_behind(self._snapshot, datasets):
            for stage in self._writers(dataset):
                stage.writes = True
                found.append(stage)
                if (stage, dataset) not in self._written:
                    self._written.add((stage, dataset))
                    self._unread.append((stage, dataset))
        return list(dict.fromkeys(found))

    def connect(self) -> None:
        while self._unread or self._unconnected:
            if self._unread:
                self._read(*self._unread.pop())
            else:
                self._place(self._unconnected.pop())
        for (parent_id, _), members in self._selections.items():
            first = min(members, key=lambda member: member.usual_starts[-1:])
            clock = self._clock(parent_id, first.usual_starts)
            for member in members:
                member.clock = clock
        for stage in self._stages.values():
            self._follow_inputs(stage)
        for stage in self._stages.values():
            stage.clock = stage.outermost.clock

    def add_unreported_builds(self) -> None:
        """While a selection runs in silence, the warehouse shows which of its tables it has built.

        Those that it builds them from are then done too.
        """
        built: dict[Stage, tuple[float, float]] = {}
        for stage, dataset in self._written:
            for declared in declarations_for(self._snapshot, dataset) if stage.reports_late else ():
                if declared.written_between and declared.written_between[1] <= self._snapshot.at:
                    after, until = (time.timestamp() for time in declared.written_between)
                    start = _selection_start(stage, until)
                    if start and (stage.timings[-1].end or until) < min(after, start):
                        built[stage] = start, until
        for stage, (start, _) in list(built.items()):
            built |= dict.fromkeys(reachable(_inputs_run_with(stage), _inputs_run_with), (start, start))
        for stage, (start, end) in built.items():
            if stage.timings[-1].start >= start:
                continue
            stage.add_seen_build(start, end)

    def _writers(self, dataset: Name) -> Iterator[Stage]:
        for record in live_writers(self._snapshot, dataset, self._snapshot.at):
            is_batch = record.write and not record.write.run.streaming
            if is_batch and not has_lapsed(self._snapshot, record.job_id, dataset):
                yield from filter(None, [self._stage(record.job_id)])

    def _stage(self, job_id: int) -> Stage | None:
        if job_id not in self._stages:
            job, timings = job_name(self._snapshot, job_id), timings_of(self._snapshot, job_id, self._since)
            if job is None or not timings:
                return None
            self._stages[job_id] = Stage(job_id, job, timings)
            self._unconnected.append(self._stages[job_id])
        return self._stages[job_id]

    def _read(self, stage: Stage, dataset: Name) -> None:
        records = live_writers(self._snapshot, dataset, self._snapshot.at)
        runs = (record.write.run for record in records if record.write and record.job_id == stage.job_id)
        sources = sorted({source for run in runs for source in sources_of(self._snapshot, run, dataset)})
        stage.reads += [other for other in self.writers_behind(sources) if other not in (stage, *stage.reads)]

    def _place(self, stage: Stage) -> None:
        snapshot = self._snapshot
        run, parents = (
            latest_run(snapshot, stage.job_id, snapshot.at),
            parent_jobs(snapshot, stage.job_id, snapshot.at),
        )
        if run is None:
            return
        stage.reports_late = run.traits.is_selectable
        awaited = (
            other.job.key
            for other in run.latest(lambda event: event.detail.depends_on) or ()
            if other.scheduled_job
        )
        stage.ends_after += filter(None, map(self._stage, awaited))
        # A selection has one name whichever task runs it, so the task around it stands for it.
        outer = next((parent for parent in parents if not parent.traits.selects_children), None)
        if outer and (container := self._stage(outer.job_id)):
            stage.inside = container
            container.ends_after.append(stage)
            stage.starts_after += self._siblings_before(stage, container)
        elif parents and not outer:
            habit = habit_of(stage.usual_starts, PROMPT)
            self._selections.setdefault((parents[0].job_id, habit.period if habit else 0), []).append(stage)
        elif not schedule_of(snapshot, stage.job_id, snapshot.at) and (
            updaters := updaters_of(snapshot, stage.job_id)
        ):
            stage.starts_after += filter(None, map(self._stage, updaters))
        elif outer or self._goes_by_clock(stage):
            stage.clock = self._clock(outer.job_id if outer else stage.job_id, stage.usual_starts)

    def _siblings_before(self, stage: Stage, container: Stage) -> list[Stage]:
        """Those that send no events, or seldom run, are looked through."""
        run = latest_run(self._snapshot, container.job_id, self._snapshot.at)
        order: nx.DiGraph[str] = nx.DiGraph(
            run.history.child_order(run) if run and run.traits.schedules_children else {}
        )
        found: list[Stage] = []

        def looked_through(name: str) -> Iterable[str]:
            sibling = self._stage(Name(stage.job.namespace, name).key) if name != stage.job.name else None
            if sibling and not _is_seldom(sibling, container):
                found.append(sibling)
                return ()
            return order.predecessors(name)

        reachable([stage.job.name] if stage.job.name in order else [], looked_through)
        return found

    def _goes_by_clock(self, stage: Stage) -> bool:
        snapshot = self._snapshot
        if schedule_of(snapshot, stage.job_id, snapshot.at):
            return True
        if _keeps_to_inputs(stage):
            return False
        learned = learned_schedule(snapshot, stage.job_id, snapshot.at)
        return bool(learned and isinstance(learned.timetable, Cadence) and learned.timetable.is_on_the_minute)

    def _clock(self, job_id: int, starts: list[float]) -> Clock | None:
        schedule, habit = schedule_of(self._snapshot, job_id, self._snapshot.at), habit_of(starts, PROMPT)
        if schedule is None or not isinstance(schedule.timetable, Cron | Dates):
            return habit
        due_times = islice(due_times_after(schedule.timetable, self._snapshot.now), 6)
        gaps = [(later - earlier).total_seconds() for earlier, later in pairwise(due_times)]
        # A nightly model does not run in the hourly selections of its project.
        if not gaps or (habit and habit.period > SELDOM * median(gaps) and job_id not in self._stages):
            return habit
        return Scheduled(schedule.timetable, median(gaps))

    def _follow_inputs(self, stage: Stage) -> None:
        """What runs neither by a schedule nor as often as its reader is reference data, and never late."""
        stage.reads = [other for other in stage.reads if not self._is_occasional(other, stage)]
        stage.starts_after += [
            other for other in stage.reads if other not in stage.starts_after and _ran_before(other, stage)
        ]
        if stage.reports_late:
            stage.starts_after += _inputs_run_with(stage)
        elif not (stage.inside or stage.clock or stage.starts_after):
            stage.starts_after = list(stage.reads)
        if not (stage.inside or stage.clock or stage.starts_after):
            stage.clock = habit_of(stage.usual_starts, PROMPT)

    def _is_occasional(self, writer: Stage, reader: Stage) -> bool:
        if writer.inside:
            return _is_seldom(writer, writer.inside)
        return (
            not schedule_of(self._snapshot, writer.job_id, self._snapshot.at)
            and _is_seldom(writer, reader)
            and (writer.gap is None or writer.gap > SELDOM * 86_400)
        )


def _selection_start(stage: Stage, before: float) -> float | None:
    """It may not even report its start, so the task around it, or else its clock, has to tell."""
    if stage.inside:
        return max((start for start in stage.inside.starts if start < before), default=None)
    return stage.clock.before(before) if stage.clock else None


def _inputs_run_with(stage: Stage) -> list[Stage]:
    """The writers of its inputs that are in the same selection."""
    together = (other for other in stage.reads if other.reports_late)
    return [other for other in together if (other.inside, other.clock) == (stage.inside, stage.clock)]


def _ran_before(writer: Stage, reader: Stage) -> bool:
    """In the reader's last run of a parent that they share, which need not say what waits for what."""
    if reader.inside is None or writer.inside is not reader.inside:
        return False
    start = reader.usual_starts[-1]
    began = max((time for time in reader.inside.starts if time <= start), default=start)
    return any(began <= end <= start for end in writer.ends)


def _keeps_to_inputs(stage: Stage) -> bool:
    """Whether its starts vary less against the ends of its inputs than against the clock."""
    starts, habit = stage.usual_starts[-RUNS_REPLAYED:], habit_of(stage.usual_starts, PROMPT)
    ends = sorted(end for other in stage.reads for end in other.ends)
    starts = [start for start in starts if ends and ends[0] <= start]
    if habit is None or len(starts) < 3:
        return False
    lags = [start - ends[bisect_right(ends, start) - 1] for start in starts]
    offsets = [start - habit.before(start + habit.early) for start in starts]
    return _spread(lags) < _spread(offsets) / 2


def _spread(values: list[float]) -> float:
    middle = median(values)
    return median(abs(value - middle) for value in values)


def _is_seldom(stage: Stage, other: Stage) -> bool:
    if stage.gap is None or other.gap is None:
        return other.gap is not None and stage.starts[-1] < other.starts[-1] - SELDOM * other.gap
    return stage.gap > SELDOM * other.gap


def _in_order(last: list[Stage]) -> list[Milestone]:
    """A loop is cut at an input, which is then one from the cycle before."""

    def needs(milestone: Milestone) -> Iterator[Milestone]:
        stage, is_end = milestone
        if is_end:
            yield from ((stage, False), *((other, True) for other in stage.ends_after))
        else:
            yield from ((other, True) for other in (*stage.starts_after, *stage.reads))
            yield from [(stage.inside, False)] if stage.inside else ()

    while True:
        graph: nx.DiGraph[Milestone] = nx.DiGraph()
        for milestone in reachable([(stage, True) for stage in last], needs):
            graph.add_node(milestone)
            graph.add_edges_from((milestone, needed) for needed in needs(milestone))
        if nx.is_directed_acyclic_graph(graph):
            return list(nx.topological_sort(graph))[::-1]
        links = [(edge[0][0], edge[1][0]) for edge in nx.find_cycle(graph) if edge[0][0] is not edge[1][0]][
            ::-1
        ]
        stage, other = next((link for link in links if link[1] in link[0].reads), links[0])
        stage.inside = None if stage.inside is other else stage.inside
        for others in (stage.reads, stage.starts_after, stage.ends_after):
            others[:] = [kept for kept in others if kept is not other]
