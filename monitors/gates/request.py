"""What a gate is asked to do, by which task, and the checks of the contract or dataset that it guards."""

import difflib
import re
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from math import isfinite
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from lineage.names import Name
from lineage.text import storable
from lineage.timestamps import format_timestamp
from monitors.checks.monitor import Monitor
from monitors.validation import Timestamp, reason_of
from sql.errors import InputError, NotFoundError

Model = TypeVar("Model", bound=BaseModel)

LINEAGE = "lineage"
HAS_ROWS = "gate_has_rows"
QUARANTINE_LIMIT = 1000
LINEAGE_WAIT_SECONDS = 30

Word = Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(storable)]


def _value(given: object) -> bool | int | float | str:
    if isinstance(given, int) or (isinstance(given, float) and isfinite(given)):
        return given
    if isinstance(given, str) and len(given) <= 10_000:
        return storable(given)
    raise ValueError("must be a text of up to 10,000 characters, a number, true or false")


Value = Annotated[bool | int | float | str, BeforeValidator(_value)]


class Mode(StrEnum):
    FAIL = "fail"
    WARN = "warn"
    QUARANTINE = "quarantine"


class Asked(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_unsaid(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None}


class GateTask(Asked):
    """One try of one task in one DAG run."""

    namespace: Word = "default"
    dag_id: Word
    run_id: Word
    task_id: Word
    map_index: Annotated[int, Field(ge=-1, lt=2**31)] = -1
    try_number: Annotated[int, Field(ge=0, lt=2**31)] = 1
    log_url: Annotated[str, Field(max_length=4000), AfterValidator(storable)] | None = None
    # Its direct upstream tasks that have ended, whose events must arrive before lineage is checked.
    upstream_task_ids: list[Word] | None = None

    @property
    def dag(self) -> Name:
        return Name(self.namespace, self.dag_id)

    @property
    def job(self) -> Name:
        return self.sibling(self.task_id)

    def sibling(self, task_id: str) -> Name:
        return Name(self.namespace, f"{self.dag_id}.{task_id}")


class GateRequest(Asked):
    """Give one of `contract`, `contract_text` and `dataset`."""

    contract: Word | None = None
    contract_text: Annotated[str, Field(min_length=1, max_length=2_000_000)] | None = None
    dataset: Word | None = None
    dataset_namespace: Word | None = None
    warehouse: Word | None = None
    # None is all of them.
    checks: list[Word] | None = None
    table: Word | None = None
    partition: dict[Word, Value] = {}
    data_interval_start: Timestamp | None = None
    data_interval_end: Timestamp | None = None
    logical_date: Timestamp | None = None
    scope_to_interval: bool = False
    interval_column: Word | None = None
    parameters: dict[Word, Value] = {}
    mode: Mode = Mode.FAIL
    quarantine_limit: Annotated[int, Field(ge=1, le=100_000)] = QUARANTINE_LIMIT
    allow_empty: bool = False
    lineage: bool = False
    lineage_wait: Annotated[float, Field(ge=0, le=3600)] = LINEAGE_WAIT_SECONDS
    alert: bool = True
    run: GateTask | None = None
    request_id: Word | None = None

    @property
    def interval(self) -> tuple[datetime, datetime] | None:
        """The span that every check is limited to."""
        start, end = self.data_interval_start, self.data_interval_end
        return (start, end) if start and end and (self.scope_to_interval or self.interval_column) else None

    @property
    def scope(self) -> str | None:
        parts = [f"{column} = {value}" for column, value in self.partition.items()]
        parts += [" to ".join(map(format_timestamp, self.interval))] if self.interval else []
        return ", ".join(parts) or None

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if sum(map(bool, (self.contract, self.contract_text, self.dataset))) != 1:
            raise ValueError("name either a contract or a dataset")
        if self.checks == [] and not self.lineage:
            raise ValueError("a gate with no checks would pass anything; name some, or require lineage")
        for name in self.parameters:
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                raise ValueError(f"{name!r} cannot name a parameter; use letters, digits and _")
        if self.scope_to_interval or self.interval_column:
            if self.interval is None:
                raise ValueError("to limit the checks to the data interval, give its start and its end")
            if self.interval[0] >= self.interval[1]:
                raise ValueError(
                    "the data interval is empty, so no row would be checked. In Airflow 3 a cron string has "
                    "such intervals: use CronDataIntervalTimetable, or a partition"
                )
        return self


def validated(model: type[Model], **given: object) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        where = f"{'.'.join(map(str, first['loc']))}: " if first["loc"] else ""
        reason = f"{where}{reason_of(first)}"
        raise InputError(storable(f"{reason[0].upper()}{reason[1:]}.")) from None


@dataclass(frozen=True)
class ListedCheck:
    check: str
    type: str
    dataset: str
    severity: str


@dataclass(frozen=True)
class CheckList:
    contract: str | None
    checks: list[ListedCheck]


@dataclass(frozen=True)
class Guarded:
    table: str
    name: Name
    warehouse: str | None = None


@dataclass(frozen=True)
class GateTarget:
    tables: list[Guarded]
    monitors: list[Monitor]
    contract_id: str | None = None
    # With its version, if it has one.
    contract: str | None = None
    owner: str | None = None
    runbook: str | None = None
    # The names of the contract's rules that became no check.
    not_enforced: list[str] = field(default_factory=list)
    primary_keys: dict[str, list[str]] = field(default_factory=dict)

    def chosen(self, names: list[str] | None) -> list[Monitor]:
        known = [monitor.name for monitor in self.monitors]
        for name in names or ():
            if name not in known:
                nearest = difflib.get_close_matches(name, known, n=20, cutoff=0)
                raise NotFoundError(
                    f"{self} has no check named {name!r}. Choose from: {', '.join(nearest) or 'none'}."
                )
        if names is None and not known:
            raise InputError(
                f"{self} has no check that can run, so a gate would pass anything. "
                "Add one, or ask for lineage alone."
            )
        return [monitor for monitor in self.monitors if names is None or monitor.name in names]

    def guarded(self, monitors: list[Monitor]) -> list[Guarded]:
        """The tables of these checks, or all of them if there are no checks."""
        wanted = {monitor.table for monitor in monitors}
        return [guarded for guarded in self.tables if guarded.table in wanted or not wanted]

    def listed(self) -> CheckList:
        checks = [
            ListedCheck(monitor.name, monitor.check.type, monitor.table, monitor.check.severity)
            for monitor in self.chosen(None)
        ]
        return CheckList(self.contract, checks)

    def __str__(self) -> str:
        return self.contract or self.tables[0].table
