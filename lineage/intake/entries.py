"""Prepares an event for the log. All the work on one event is done here, before any transaction."""

import logging
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from typing import Any

from sqlalchemy import Table

from lineage.facts import Facts
from lineage.intake.decoding import MAX_BYTES, TOO_LARGE, BadEventError, canonical_json, decode
from lineage.intake.derived import derived_rows
from lineage.intake.events import Event, read_event
from lineage.intake.limits import require_within_limits
from lineage.producers import hopwatch
from lineage.producers.registry import read_facts
from lineage.redaction import may_hold_secrets, redact_event
from sql.upserts import Row

logger = logging.getLogger(__name__)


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


def entry_from_bytes(body: bytes, arrived_at: datetime) -> Entry:
    if len(body) > MAX_BYTES:
        raise BadEventError(TOO_LARGE)
    value, strict = decode(body)
    one_line = body.strip()
    keep_as_sent = strict and b"\n" not in one_line and b"\r" not in one_line
    return entry_from_value(value, strict, arrived_at, one_line if keep_as_sent else None)


def entry_from_value(value: Any, strict: bool, arrived_at: datetime, as_sent: bytes | None = None) -> Entry:
    require_within_limits(value)
    content, original = canonical_json(value, strict), None
    if may_hold_secrets(content) and (redacted := redact_event(value)) != value:
        value, original, as_sent = redacted, content, None
        content = canonical_json(value, strict)
    event, digest = read_event(value), digest_of(content)
    facts, rows = _derive(event, digest, arrived_at)
    return Entry(digest, event.event_time, arrived_at, as_sent or content, rows, facts, original)


def digest_of(content: bytes) -> bytes:
    """Of the event without its secrets, or a guess at a password could be tested against it."""
    return sha256(content).digest()[:16]


def redacted_body(body: bytes) -> bytes:
    """The very same bytes if the JSON holds no secret."""
    value, strict = decode(body)
    if may_hold_secrets(canonical_json(value, strict)) and (redacted := redact_event(value)) != value:
        return canonical_json(redacted, strict)
    return body


def rederive(body: bytes, digest: bytes, arrived_at: datetime) -> list[tuple[Table, Row]]:
    return _derive(read_event(decode(body)[0]), digest, arrived_at)[1]


def _derive(
    event: Event, digest: bytes, arrived_at: datetime
) -> tuple[Facts | None, list[tuple[Table, Row]]]:
    if hopwatch.sent(event):
        # Its results are already recorded. Read as a test, each would be a second cause.
        return None, []
    try:
        facts = read_facts(event)
        return facts, list(derived_rows(event, facts, digest, arrived_at))
    except Exception:
        # The sender will not try again. The log keeps the event for a rebuild by a mended release.
        logger.exception("Stored event %s without deriving anything from it", digest.hex())
        return None, []
