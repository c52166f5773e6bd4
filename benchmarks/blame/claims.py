"""What a contestant is asked and what it says, in words that all of them share."""

from dataclasses import dataclass, field

from benchmarks.blame.simulator.deployment import Table, Task


@dataclass(frozen=True)
class Question:
    subject: Table | Task
    # Whether the answer's gaps will be read.
    about_gaps: bool = False


@dataclass
class Answer:
    # Those that break it, and skips.
    culprits: set[str] = field(default_factory=set)
    # Those that only put it at risk.
    suspects: set[str] = field(default_factory=set)
    # The starts of each one's open intervals.
    intervals: dict[str, set[float]] = field(default_factory=dict)
    # The tables about which it admits that it knows too little.
    gaps: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Alert:
    at: float
    culprit: str
    # False for a further message on something that has been told before.
    opens: bool = True
    resolves: bool = False
    pages: bool = False
    text: str = ""
    # The scheduler that is said to have stopped, of whose jobs `culprit` is one.
    scheduler: str | None = None
    incident: int | None = None

    @property
    def event(self) -> str:
        return "opened" if self.opens else "resolved" if self.resolves else "updated"
