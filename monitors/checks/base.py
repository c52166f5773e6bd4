"""What every check has in the config, and what it answers."""

from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar, Literal

from monitors.checks.target import Target
from monitors.config.fields import Cadence, Duration, Section, Text


class CheckStatus(StrEnum):
    PASS = "pass"
    WARN = "warn"
    FAIL = "fail"
    ERROR = "error"
    LEARNING = "learning"


@dataclass(frozen=True)
class Verdict:
    status: CheckStatus
    value: float | None
    message: str


class Check(Section):
    needs_time_column: ClassVar[bool] = False
    # False for a check that fails when data is late or missing, which a failed load would explain.
    judges_content: ClassVar[bool] = True

    type: str
    name: Text | None = None
    where: Text | None = None
    time_column: Text | None = None
    every: Cadence | None = None
    settle: Duration | None = None
    severity: Literal["error", "warn"] = "error"

    @property
    def label(self) -> str:
        return self.name or self.type

    def judge(self, target: Target) -> Verdict:
        raise NotImplementedError
