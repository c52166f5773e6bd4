"""What every check has in the config, and what it answers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from itertools import chain, count
from typing import Any, ClassVar, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, FiniteFloat, StrictBool, StrictInt

from lineage.names import name_parts
from lineage.snapshot import Snapshot
from monitors.checks.masking import mentions, secret_names
from monitors.checks.open_buckets import Backlog, Outstanding
from monitors.checks.periods import Period, Window, period_at
from monitors.checks.samples import Sample
from monitors.checks.target import Aggregate, Target
from monitors.validation import Cadence, Duration, Section, Text

AUTO_FRESHNESS, AUTO_VOLUME, AUTO_SCHEMA = "auto_freshness", "auto_volume", "auto_schema"


class CheckStatus(StrEnum):
    PASS = "pass"
    WARN = "warn"
    FAIL = "fail"
    ERROR = "error"
    LEARNING = "learning"


class Unmeasured(StrEnum):
    """Why a result says nothing of the table, where other code acts on the reason."""

    NO_ROWS = "no_rows"
    UNREACHABLE = "unreachable"


@dataclass(frozen=True)
class Result:
    status: CheckStatus
    value: float | None
    message: str
    failing_rows: int | None = None
    sample: list[dict[str, Any]] | None = None
    # The range that the value was expected in.
    low: float | None = None
    high: float | None = None
    # It would have failed, but for `severity: warn`.
    is_lowered: bool = False
    unmeasured: Unmeasured | None = None
    # For a volume check: its open buckets, and what it says of the latest bucket alone.
    backlog: Backlog | None = None
    latest_bucket: "Result | None" = None


class Check(Section):
    needs_time_column: ClassVar[bool] = False
    # False for a check that fails when data is late or missing, which a failed load would explain.
    is_about_content: ClassVar[bool] = True
    # True for a check that has `aggregates`.
    shares_scan: ClassVar[bool] = False
    # True if a gate may limit it to a partition. One slice cannot show the table's age, past or definition.
    takes_scope: ClassVar[bool] = False
    # True if its results have a `backlog`.
    keeps_buckets_open: ClassVar[bool] = False

    type: str
    name: Text | None = None
    where: Text | None = None
    time_column: Text | None = None
    every: Cadence | None = None
    # Runs only when an event has reported a write since it last ran.
    after_write: bool = False
    settle: Duration | None = None
    severity: Literal["error", "warn"] = "error"
    # Values for `{{ name }}`, and the length of the data interval, for a run that is given none.
    parameters: dict[str, StrictBool | StrictInt | FiniteFloat | str] = Field(default_factory=dict)
    interval: Cadence | None = None

    @property
    def label(self) -> str:
        return self.name or self.type

    @property
    def needs_time(self) -> bool:
        return self.needs_time_column

    @property
    def can_use_events(self) -> bool:
        """True if it has `evaluate_events`, and so can run on a dataset that has no warehouse."""
        return False

    @property
    def other_warehouse(self) -> str | None:
        """A second warehouse that the check queries."""
        return None

    @property
    def other_table(self) -> str | None:
        """A second table whose columns the check looks up."""
        return None

    @property
    def indicator(self) -> str | None:
        """The SLOs of this indicator are measured by it, unless they name a check."""
        return self.type

    @property
    def limit(self) -> float | None:
        """For an indicator: the value at which it fails, which is its SLO's threshold."""
        return None

    @property
    def own_text(self) -> str:
        """Every name and piece of SQL in its settings."""
        return " ".join(_texts(self.model_dump(exclude={"name", "type"}, exclude_defaults=True)))

    def secret_columns(self, table: str, time_column: str | None) -> frozenset[str]:
        """The names in its settings that are those of a password or a key."""
        whole = (*self.quoted_columns(time_column), getattr(self, "by", None))
        # A text in quotes is no column, and neither is a table such as `credentials`.
        sql = re.sub(r"(?i)'[^']*'|\b(?:from|join)\s+[\w.]+\b(?!\))", " ", self.own_text)
        words = re.findall(r"\b\w+\b(?!\.)", sql)
        return secret_names(filter(None, whole)) | (secret_names(words) - {name_parts(table)[-1]})

    def may_query(self, table: str) -> bool:
        """Whether its SQL names a table, and so may read any of that table's columns."""
        text, name = self.own_text, name_parts(table)[-1]
        has_sql = any(self.quoted_sql()) or mentions(text, ["select"])
        return has_sql and mentions(text, [name])

    def quoted_columns(self, time_column: str | None) -> Sequence[str | None]:
        """The columns whose values its message quotes. It passes them through `Target.shown`."""
        return ()

    def quoted_sql(self) -> Sequence[str | None]:
        """The same for measures and queries."""
        return ()

    def period(self, at: datetime, zone: ZoneInfo) -> Period | None:
        """The span of business time that it covers, or None for the whole table."""
        return None

    def lacking_since(self, value: float | None, at: datetime, zone: ZoneInfo) -> datetime | None:
        """For a failure that late data would explain: the business time from which rows are missing."""
        period = self.period(at, zone)
        return period.start if period else None

    def aggregates(self, target: Target) -> Sequence[Aggregate]:
        """What `evaluate` will measure, so that one scan can serve all of a table's checks."""
        return ()

    def queries(self) -> tuple[int, int]:
        """The queries of a passing run beside the shared scan: on its own warehouse, and on the other."""
        return (0, 0) if self.shares_scan else (1, 0)

    def failing_condition(self, target: Target) -> str | None:
        """SQL that is true for the rows at fault. None for a check that is not about single rows."""
        return None

    def evaluate(self, target: Target) -> Result:
        raise NotImplementedError

    def evaluate_events(
        self,
        snapshot: Snapshot,
        table: str,
        zone: ZoneInfo,
        memory: dict[str, Any],
        outstanding: Outstanding | None,
    ) -> Result:
        """From what events report of the table. It may change `memory`."""
        raise NotImplementedError

    def take_sample(self, target: Target) -> Sample | None:
        """Asked after `evaluate` has found failing rows. None for a check that is not about single rows."""
        return None


class WindowedCheck(Check):
    """A check that can be limited to a period."""

    default_window: ClassVar[Window | None] = None
    takes_scope: ClassVar[bool] = True

    window: Window | None = None

    @property
    def needs_time(self) -> bool:
        return (self.window or self.default_window or "all") != "all"

    def period(self, at: datetime, zone: ZoneInfo) -> Period | None:
        return period_at(self.window or self.default_window or "all", at, zone, self.settle)


class ColumnCheck(Check):
    column: Text

    @property
    def label(self) -> str:
        return self.name or f"{self.type}({self.column})"


class AutomaticCheck(Check):
    """Nobody declared it. A poll of the catalog evaluates it, and stores a result only when it changes."""

    # A failed pipeline upstream is the better thing to be notified of.
    is_about_content: ClassVar[bool] = False


class InvalidRule(Check):
    """Stands for a contract's rule that is wrong as written, so that it shows wherever its check would."""

    type: Literal["invalid_rule"] = "invalid_rule"
    reason: str

    def queries(self) -> tuple[int, int]:
        return 0, 0

    @property
    def message(self) -> str:
        return f"The rule cannot be enforced: {self.reason}"

    def evaluate(self, target: Target) -> Result:
        return Result(CheckStatus.ERROR, None, self.message)


def without_rows(message: str) -> Result:
    """Nothing was measured. Whether there should be rows is for other checks to say."""
    return Result(CheckStatus.WARN, None, message, failing_rows=0, unmeasured=Unmeasured.NO_ROWS)


def passed_if(holds: bool) -> CheckStatus:
    return CheckStatus.PASS if holds else CheckStatus.FAIL


def check_names(checks: Sequence[Check]) -> list[str]:
    """A name keys a check's history, so one that is taken is numbered."""
    names: dict[str, None] = {}
    for check in checks:
        numbered = (f"{check.label}_{number}" for number in count(2))
        names[next(name for name in chain([check.label], numbered) if name not in names)] = None
    return list(names)


def _texts(settings: object) -> list[str]:
    if isinstance(settings, dict | list | tuple):
        inner = settings.values() if isinstance(settings, dict) else settings
        return [text for value in inner for text in _texts(value)]
    return [settings] if isinstance(settings, str) else []
