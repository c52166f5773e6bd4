"""Turns the bytes of one event into an entry for the log. All the work on an event is done here, unlocked."""

import json
import logging
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any

import msgspec
from sqlalchemy import Table

from lineage.environments import Environments
from lineage.facts import DatasetRef, Facts
from lineage.ingest.limits import require_within_limits
from lineage.ingest.rows import derived_rows
from lineage.producers import openlineage as hopwatch
from lineage.producers.event import BadEventError, Event, read_event
from lineage.producers.registry import read_facts
from lineage.redaction import redact_event
from lineage.secrets import json_may_hold_secrets
from lineage.snapshot import CLOCK_SKEW
from lineage.streams import as_text, is_gzip
from lineage.timestamps import DAY
from sql.upserts import Row

MAX_BYTES = 32 * 1024 * 1024
MAX_DEPTH = 200
TOO_LARGE = "the event is larger than 32 MiB; turn off the facet that makes it so big"
TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} levels deep; turn off the facet that nests so far"

_ENCODER = msgspec.json.Encoder(order="sorted")
_BATCH = msgspec.json.Decoder(list[msgspec.Raw])
_BRACKETS = bytes.maketrans(b"[]", b"{}")
_OTHER_BYTES = bytes(set(range(256)) - set(b"[]{}"))

logger = logging.getLogger(__name__)

RUNS_REMEMBERED = 50_000


@dataclass(frozen=True, slots=True)
class Entry:
    digest: bytes
    event_time: datetime
    arrived_at: datetime
    body: bytes
    rows: list[tuple[Table, Row]]
    facts: Facts | None
    # With its secrets, if it had any, and never stored. An earlier release filed the event under its digest.
    original: bytes | None = field(default=None, repr=False)


def entry_from_bytes(body: bytes, arrived_at: datetime, *, is_recorded: bool = False) -> Entry:
    """An event that `is_recorded` comes from a file, so its arrival says nothing of when it happened."""
    if len(body) > MAX_BYTES:
        raise BadEventError(TOO_LARGE)
    value, content, line = _decode(body)
    require_within_limits(value)
    original = None
    if (redacted := _redacted(value, content)) is not None:
        value, original = redacted, content
        content = line = _canonical_json(value)
    event, digest = read_event(value), digest_of(content)
    event_time = event.event_time if is_recorded else _believable_time(event.event_time, arrived_at)
    facts, rows = _derive(event, digest, event_time, arrived_at)
    return Entry(digest, event_time, arrived_at, line, rows, facts, original)


def split_batch(body: bytes) -> Sequence[msgspec.Raw | bytes]:
    """Each event's own JSON, undecoded where the batch is strict JSON."""
    with suppress(ValueError, RecursionError):
        if body.isascii() or body.decode():
            return _BATCH.decode(body)
    # Bytes that are not UTF-8 are kept as escapes, so that they do not cost the whole batch.
    values = _load_leniently(body, errors="surrogateescape")
    if not isinstance(values, list):
        raise BadEventError("a batch must be a JSON array; send a single event to /api/v1/lineage")
    try:
        return [json.dumps(value).encode() for value in values]
    except RecursionError:
        raise BadEventError(TOO_DEEP) from None


def digest_of(content: bytes) -> bytes:
    """Of the event without its secrets, or a guess at a password could be tested against it."""
    return sha256(content).digest()[:16]


def redacted_body(body: bytes) -> bytes:
    """The very same bytes if the JSON holds no secret."""
    value, content, _ = _decode(body)
    return body if (redacted := _redacted(value, content)) is None else _canonical_json(redacted)


def rederive(
    body: bytes, digest: bytes, event_time: datetime, arrived_at: datetime
) -> list[tuple[Table, Row]]:
    """The times are those in the log."""
    try:
        value = msgspec.json.decode(body)
    except ValueError:
        value = _load_leniently(body)
    return _derive(read_event(value), digest, event_time, arrived_at)[1]


def _believable_time(stamp: datetime, arrived_at: datetime) -> datetime:
    """A fast clock must not hide a failure until its time comes."""
    ahead = stamp - arrived_at
    if ahead <= CLOCK_SKEW:
        return stamp
    # A batch arrives at one time. This fraction of a second keeps its events in the order of their stamps.
    return arrived_at + timedelta(seconds=ahead / (ahead + DAY))


def _decode(body: bytes) -> tuple[Any, bytes, bytes]:
    """The value, its canonical JSON, and the line to store: the sender's own, if that is strict JSON."""
    try:
        value = msgspec.json.decode(body)
        content, line = _ENCODER.encode(value), body.strip()
    except (ValueError, RecursionError):
        value = _load_leniently(body)
        content = line = _canonical_json(value)
    _require_shallow(value, content)
    return value, content, content if b"\n" in line or b"\r" in line else line


def _load_leniently(body: bytes, errors: str = "surrogatepass") -> Any:
    """Python clients send NaN and lone surrogates, and some senders a byte order mark or UTF-16."""
    try:
        return json.loads(as_text(body, errors))
    except RecursionError:
        raise BadEventError(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise BadEventError("the body is empty; send one OpenLineage event as JSON") from None
        raise BadEventError(f"not valid JSON: {error.msg} at character {error.pos + 1}") from None
    except UnicodeDecodeError as error:
        hint = "; gzip needs the header Content-Encoding: gzip" if is_gzip(body) else ""
        raise BadEventError(f"not UTF-8 text at byte {error.start + 1}{hint}") from None
    except ValueError as error:
        raise BadEventError(f"not valid JSON: {error}") from None


def _canonical_json(value: Any) -> bytes:
    """The same bytes for the same value, however it was spaced, ordered or encoded. Digests depend on it."""
    try:
        lenient = json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
        with suppress(ValueError):
            return _ENCODER.encode(msgspec.json.decode(lenient))
        return lenient
    except RecursionError:
        raise BadEventError(TOO_DEEP) from None


def _redacted(value: Any, content: bytes) -> Any:
    """None if there is nothing to remove."""
    is_suspect = json_may_hold_secrets(content)
    return redacted if is_suspect and (redacted := redact_event(value)) != value else None


def _require_shallow(value: Any, content: bytes) -> None:
    if len(content) <= 100_000 and content.translate(_BRACKETS, _OTHER_BYTES).count(b"{") <= MAX_DEPTH:
        return
    level = [value] if type(value) in (dict, list) else []
    for _ in range(MAX_DEPTH):
        members = (owner.values() if type(owner) is dict else owner for owner in level)
        level = [member for group in members for member in group if type(member) in (dict, list)]
        if not level:
            return
    raise BadEventError(TOO_DEEP)


def _derive(
    event: Event, digest: bytes, event_time: datetime, arrived_at: datetime
) -> tuple[Facts | None, list[tuple[Table, Row]]]:
    if hopwatch.sent(event):
        # Its results are already recorded. Read as a test, each would be a second cause.
        return None, []
    if event_time != event.event_time:
        sender = event.job.namespace if event.job else event.producer
        reason = (
            f"the clock of {sender[:80]} is over five minutes fast, so its events count from their arrival"
        )
        event.run_facets.ignore("eventTime", reason)
        event.event_time = event_time
    try:
        facts = read_facts(event)
        return facts, list(derived_rows(event, facts, digest, arrived_at))
    except Exception:
        # The sender will not try again. The log keeps the event for a rebuild by a release that fixes this.
        logger.exception("Stored event %s without deriving anything from it", digest.hex())
        return None, []


class EnvironmentFilter:
    """Drops the events of environments that the config ignores."""

    def __init__(self, environments: Environments) -> None:
        self.reconfigure(environments)
        # A run's closing event often names no dataset, and kept alone it would be taken for production's.
        self._ignored_runs: OrderedDict[tuple[int, int], None] = OrderedDict()

    def reconfigure(self, environments: Environments) -> None:
        self._environments = environments
        self.is_needed = any(rule.ignore for rule in environments.rules)

    def kept(self, entries: Iterable[Entry]) -> list[Entry]:
        return [entry for entry in entries if not (self.is_needed and self._ignores(entry))]

    def _ignores(self, entry: Entry) -> bool:
        if entry.facts is None:
            return False
        spec, run = entry.facts.spec, (entry.facts.job_id, entry.facts.run_key)
        outputs = spec.outputs or ([DatasetRef(spec.presumed_output)] if spec.presumed_output else [])
        rule = self._environments.rule_for_run(spec.job, outputs, spec.inputs)
        if not (rule and rule.ignore):
            return not outputs and run in self._ignored_runs
        self._ignored_runs[run] = None
        if len(self._ignored_runs) > RUNS_REMEMBERED:
            self._ignored_runs.popitem(last=False)
        return True
