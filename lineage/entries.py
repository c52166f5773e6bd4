"""Prepares an event for the log. All the work on one event is done here, before any transaction."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Any

from sqlalchemy import Table

from lineage.decoding import MAX_BYTES, TOO_LARGE, BadEventError, canonical, decode
from lineage.derived import derived_rows
from lineage.events import Event, read_event
from sql.upserts import Row

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Entry:
    digest: bytes
    event_time: datetime
    arrived_at: datetime
    body: bytes
    rows: list[tuple[Table, Row]]


def entry_from_bytes(body: bytes, arrived_at: datetime) -> Entry:
    if len(body) > MAX_BYTES:
        raise BadEventError(TOO_LARGE)
    value, strict = decode(body)
    one_line = body.strip()
    keep_as_sent = strict and b"\n" not in one_line and b"\r" not in one_line
    return entry_from_value(value, strict, arrived_at, one_line if keep_as_sent else None)


def entry_from_value(value: Any, strict: bool, arrived_at: datetime, as_sent: bytes | None = None) -> Entry:
    event = read_event(value)
    content = canonical(value, strict)
    digest = sha256(content).digest()[:16]
    return Entry(
        digest, event.event_time, arrived_at, as_sent or content, list(_rows(event, digest, arrived_at))
    )


def rederive(body: bytes, digest: bytes, arrived_at: datetime) -> Iterator[tuple[Table, Row]]:
    return _rows(read_event(decode(body)[0]), digest, arrived_at)


def _rows(event: Event, digest: bytes, arrived_at: datetime) -> Iterator[tuple[Table, Row]]:
    try:
        yield from list(derived_rows(event, digest, arrived_at))
    except Exception:
        # The sender will not try again. The log keeps the event for a rebuild by a mended release.
        logger.exception("Stored event %s without deriving anything from it", digest.hex())
