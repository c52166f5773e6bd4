"""What a producer is told, and what it answers, when asked how to run a job again."""

from collections.abc import Sequence
from dataclasses import dataclass

from lineage.facts import JobSpec, ScheduledRun


@dataclass(frozen=True)
class RerunRequest:
    spec: JobSpec
    # The scheduled run to repeat.
    period: ScheduledRun | None
    never_started: bool = False
    # Set to rerun one child of the job, which may never have sent an event of its own.
    child: str | None = None
    siblings: Sequence[str] = ()


@dataclass(frozen=True)
class Command:
    line: str
    note: str | None = None
