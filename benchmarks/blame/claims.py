"""What a contestant says, in words that all of them share."""

from dataclasses import dataclass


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

    @property
    def event(self) -> str:
        return "opened" if self.opens else "resolved" if self.resolves else "updated"
