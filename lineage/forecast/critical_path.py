"""The chain of jobs that decides when a table is ready, and what each adds to its delay."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import median
from typing import Literal

from lineage.forecast.replay import Outcome, Replay
from lineage.forecast.stages import Milestone, Stage
from lineage.names import Name

# A bottleneck has lost at least this share of the time that the whole path usually takes, and these seconds.
LEAST_SHARE, LEAST_SECONDS = 0.1, 10


@dataclass(frozen=True)
class PathStep:
    job: Name
    state: Literal["done", "running", "waiting"]
    # Expected, where they are still to come.
    started_at: datetime
    ended_at: datetime
    usual_start: datetime
    usual_end: datetime
    # Its delay in seconds: from the jobs before it, from waiting to start, and from running longer.
    inherited: float
    waiting: float
    running: float


def critical_path(replay: Replay, outcomes: list[Outcome]) -> list[PathStep]:
    """In the order of running, by the median of the replays."""
    pipeline, usual = replay.cycle.history.pipeline, replay.usual()
    times = {point: median(outcome.times[point] for outcome in outcomes) for point in pipeline.order}
    free = {point: median(outcome.free[point] for outcome in outcomes) for point in pipeline.order}
    missed = Counter(reader for outcome in outcomes for reader in outcome.missed.values())
    readers = {reader.clock: reader for reader, count in missed.items() if 2 * count >= len(outcomes)}

    def before(stage: Stage, is_end: bool) -> list[Milestone]:
        if is_end:
            return [(stage, False), *((other, True) for other in stage.ends_after)]
        own = [
            *((other, True) for other in stage.starts_after),
            *([(stage.inside, False)] if stage.inside else []),
        ]
        # A later run is needed because of the input that the first one missed.
        return own or [
            (other, True) for other in (readers[stage.clock].reads if stage.clock in readers else ())
        ]

    def backwards() -> Iterator[Milestone]:
        options, seen = [(stage, True) for stage in pipeline.last], set()
        while options := [option for option in options if option not in seen]:
            seen.add(milestone := max(options, key=times.__getitem__))
            yield milestone
            options = before(*milestone)

    def own_delay(milestone: Milestone) -> float:
        if milestone not in path:
            return 0
        lost = times[milestone] - free[milestone] - (usual.times[milestone] - usual.free[milestone])
        return round(lost, 1)

    path, steps = list(backwards())[::-1], []
    for stage in dict.fromkeys(stage for stage, _ in path):
        start = stage, False
        # Of a job that only starts others, nothing but its start matters.
        end = (stage, True) if (stage, True) in path else start
        run = replay.cycle.runs.get(stage) if stage.writes or stage.clock not in readers else None
        steps.append(
            PathStep(
                stage.job,
                "waiting" if run is None else "done" if run.end or end is start else "running",
                started_at=as_time(times[start]),
                ended_at=as_time(times[end]),
                usual_start=as_time(usual.times[start]),
                usual_end=as_time(usual.times[end]),
                inherited=round(
                    free[start] - usual.free[start] if start in path else free[end] - usual.free[end], 1
                ),
                waiting=own_delay(start),
                running=own_delay((stage, True)),
            )
        )
    return steps


def bottleneck_of(path: list[PathStep]) -> PathStep | None:
    usual = (path[-1].usual_end - path[0].usual_start).total_seconds() if path else 0
    worst = max(path, key=lambda step: step.waiting + step.running, default=None)
    has_missed_input = any(step.inherited > max(usual, LEAST_SECONDS) for step in path)
    least = LEAST_SECONDS if has_missed_input else max(LEAST_SHARE * usual, LEAST_SECONDS)
    return worst if worst and worst.waiting + worst.running >= least else None


def as_time(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds), UTC)
