"""An OpenLineage event: the little that it must have, and typed access to its facets."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from lineage.names import Name
from lineage.redaction import redact, redact_sql, without_credentials
from lineage.text import shorten, storable
from lineage.timestamps import parse_timestamp
from sql.errors import InputError

Facet = TypeVar("Facet")

MAX_TEXT = 4000
MOST_REMEMBERED = 8000

MAX_NAME = 16_384


class Camel(msgspec.Struct, rename="camel"):
    """Base of facet models whose JSON keys are in camel case."""


class Facets:
    """The facets of one run, job or dataset."""

    __slots__ = ("_ignored", "_raw")

    def __init__(self, raw: Any, ignored: dict[str, str]) -> None:
        self._raw: dict[str, Any] = raw if isinstance(raw, dict) else {}
        self._ignored = ignored
        if raw and not isinstance(raw, dict):
            self.ignore("facets", "Expected an object")

    def __contains__(self, key: str) -> bool:
        return key in self._raw

    def has_any(self, keys: tuple[str, ...]) -> bool:
        """Quicker than asking for each, and most are absent."""
        return not self._raw.keys().isdisjoint(keys)

    def raw(self, key: str) -> Any:
        raw = self._raw.get(key)
        return None if isinstance(raw, dict) and raw.get("_deleted") is True else raw

    def get(self, key: str, model: type[Facet]) -> Facet | None:
        raw = self._raw.get(key)
        if raw is None or (type(raw) is dict and raw.get("_deleted") is True):
            return None
        try:
            return msgspec.convert(raw, model, strict=False)
        except ValueError as error:
            self.ignore(key, str(error))
            return None

    def ignore(self, key: str, reason: str) -> None:
        self._ignored[key] = shorten(storable(redact(reason)), 200)


def prose(value: object, limit: int = MAX_TEXT) -> str | None:
    """A facet's value as text that may be stored and shown."""
    if value is None or value == "":
        return None
    # Cut generously first: redacting megabytes would stall ingest.
    text = str(value)[: limit * 2]
    return shorten(_remembered(text) if len(text) <= MOST_REMEMBERED else _cleaned(text), limit)


def _cleaned(text: str) -> str:
    return storable(redact(text))


# Run after run sends the same owners, labels and SQL.
_remembered = lru_cache(maxsize=2048)(_cleaned)
_remembered_sql = lru_cache(maxsize=2048)(redact_sql)


def sql_text(sql: str, limit: int) -> str:
    """As `prose`, but the result still parses."""
    clean = _remembered_sql if len(sql) <= MOST_REMEMBERED else redact_sql
    return shorten(storable(clean(sql[: limit * 2])), limit)


def timestamp_or_none(value: object) -> datetime | None:
    try:
        return parse_timestamp(value) if isinstance(value, str) else None
    except ValueError:
        return None


@dataclass(slots=True)
class EventDataset:
    """A dataset as one event describes it. `io_facets` are its input or output facets."""

    name: Name
    facets: Facets
    io_facets: Facets


@dataclass(slots=True)
class Event:
    event_time: datetime
    event_type: str
    producer: str
    job: Name | None
    run_id: str | None
    job_facets: Facets
    run_facets: Facets
    inputs: list[EventDataset]
    outputs: list[EventDataset]
    dataset: EventDataset | None
    ignored: dict[str, str]

    @property
    def datasets(self) -> list[EventDataset]:
        return [*self.inputs, *self.outputs, *([self.dataset] if self.dataset else [])]


def read_event(value: Any) -> Event:
    """Decides the kind of event by its shape: producers leave `schemaURL` out, or get it wrong."""
    if not isinstance(value, dict):
        hint = "; send arrays to /api/v1/lineage/batch" if isinstance(value, list) else ""
        raise BadEventError(f"an event must be a JSON object{hint}")
    event_time = _event_time(value.get("eventTime"))
    job, run, dataset = value.get("job"), value.get("run"), value.get("dataset")
    if job is None and dataset is None:
        raise BadEventError("the event has neither a job nor a dataset; add one with a namespace and a name")
    ignored: dict[str, str] = {}
    job_name = None if job is None else read_name(job, "job")
    run = run if isinstance(run, dict) else {}
    return Event(
        event_time=event_time,
        event_type=str(value.get("eventType") or "").upper(),
        producer=str(value.get("producer") or ""),
        job=job_name,
        run_id=storable(str(run["runId"]))[:MAX_NAME] if run.get("runId") else None,
        job_facets=Facets(job and job.get("facets"), ignored),
        run_facets=Facets(run.get("facets"), ignored),
        inputs=_event_datasets(value.get("inputs"), "inputs", "inputFacets", ignored),
        outputs=_event_datasets(value.get("outputs"), "outputs", "outputFacets", ignored),
        dataset=_event_dataset(dataset, "dataset", "", ignored) if job is None else None,
        ignored=ignored,
    )


def read_name(value: Any, what: str) -> Name:
    if not isinstance(value, dict):
        raise BadEventError(f"{what} must be an object with a namespace and a name")
    for key in ("namespace", "name"):
        text = value.get(key)
        if not isinstance(text, str) or not text.strip():
            raise BadEventError(f"{what}.{key} must be a string that is not empty")
        if len(text) > MAX_NAME:
            raise BadEventError(f"{what}.{key} is longer than {MAX_NAME} characters; shorten it")
    return clean_name(value["namespace"], value["name"])


@lru_cache(maxsize=8192)
def clean_name(namespace: str, name: str) -> Name:
    return Name(storable(without_credentials(namespace)), storable(without_credentials(name)))


def _event_time(value: Any) -> datetime:
    if not isinstance(value, str):
        raise BadEventError("eventTime is missing or is not text; add one such as 2026-10-01T06:00:00Z")
    try:
        return parse_timestamp(value)
    except ValueError as error:
        raise BadEventError(storable(redact(f"eventTime {error}"))) from None


def _event_dataset(value: Any, what: str, io_key: str, ignored: dict[str, str]) -> EventDataset:
    name = read_name(value, what)
    return EventDataset(name, Facets(value.get("facets"), ignored), Facets(value.get(io_key), ignored))


def _event_datasets(values: Any, what: str, io_key: str, ignored: dict[str, str]) -> list[EventDataset]:
    """Sets a bad dataset aside: refusing the event would lose the run, which may be a failure."""
    if not isinstance(values, list):
        if values:
            ignored[what] = f"{what} must be an array"
        return []
    datasets = []
    for index, value in enumerate(values):
        try:
            datasets.append(_event_dataset(value, f"{what}[{index}]", io_key, ignored))
        except BadEventError as error:
            ignored[what] = str(error)
    return datasets


class BadEventError(InputError):
    pass
