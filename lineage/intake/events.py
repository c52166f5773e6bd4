"""An OpenLineage event: the little that it must have, and its facets."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from lineage.instants import parse_instant
from lineage.intake.decoding import BadEventError
from lineage.intake.facets import Facets
from lineage.names import Name
from lineage.redaction import redact, without_credentials
from lineage.text import storable

MAX_NAME = 16_384


@dataclass(slots=True)
class Mention:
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
    inputs: list[Mention]
    outputs: list[Mention]
    dataset: Mention | None
    ignored: dict[str, str]

    @property
    def mentions(self) -> list[Mention]:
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
        inputs=_mentions(value.get("inputs"), "inputs", "inputFacets", ignored),
        outputs=_mentions(value.get("outputs"), "outputs", "outputFacets", ignored),
        dataset=_mention(dataset, "dataset", "", ignored) if job is None else None,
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
        return parse_instant(value)
    except ValueError as error:
        raise BadEventError(storable(redact(f"eventTime {error}"))) from None


def _mention(value: Any, what: str, io_key: str, ignored: dict[str, str]) -> Mention:
    name = read_name(value, what)
    return Mention(name, Facets(value.get("facets"), ignored), Facets(value.get(io_key), ignored))


def _mentions(values: Any, what: str, io_key: str, ignored: dict[str, str]) -> list[Mention]:
    """Sets a bad dataset aside: refusing the event would lose the run, which may be a failure."""
    if not isinstance(values, list):
        if values:
            ignored[what] = f"{what} must be an array"
        return []
    mentions = []
    for index, value in enumerate(values):
        try:
            mentions.append(_mention(value, f"{what}[{index}]", io_key, ignored))
        except BadEventError as error:
            ignored[what] = str(error)
    return mentions
