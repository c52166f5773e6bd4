"""Puts each message of a batch in the store: in the log if it is an event, and aside if not."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from collector import clock
from collector.live import Live
from lineage.ingest import log
from lineage.ingest.parse import Entry, Sieve, entry_from_bytes
from lineage.producers.event import BadEventError
from monitors.kafka.progress import followed_since
from monitors.kafka.rejects import Message, set_aside
from sql.errors import StoreUnavailableError

# A shorter wait in Kafka cannot be told from a producer's slow clock.
NOTABLE_WAIT = timedelta(minutes=5)
# The class of PostgreSQL's errors for a value past one of its limits.
PAST_A_LIMIT = "54"

Refusals = list[tuple[Message, str]]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tally:
    accepted: int
    ignored: int
    refused: int


class Intake:
    def __init__(self, live: Live, group: str) -> None:
        self._live, self._group, self._store = live, group, live.last.store
        self._environments = live.last.declared.environments
        self._sieve = Sieve(live.last.settings.environments)
        self._followed_since: datetime | None = None

    def take(self, messages: Sequence[Message]) -> Tally:
        """If this raises, give it the same messages again: what it had stored is not stored twice."""
        now, site = clock.now(), self._live.last
        self._followed_since = since = self._followed_since or followed_since(self._store, self._group, now)
        if site.declared.environments != self._environments:
            self._environments, self._sieve = site.declared.environments, Sieve(site.settings.environments)
        events: list[tuple[Message, Entry]] = []
        refused: Refusals = []
        for message in messages:
            try:
                if message.fault:
                    raise BadEventError(message.fault)
                entry = entry_from_bytes(message.body, _arrival(message, since, now))
                events += [(message, each) for each in self._sieve.kept([entry])]
            except Exception as error:
                refused.append((message, _why_unread(message, error)))
        ignored = len(messages) - len(events) - len(refused)
        refused += self._append(events) if events else []
        if refused:
            set_aside(self._store, refused, now)
            first, reason = refused[0]
            place = f"offset {first.offset} of {first.topic}, partition {first.partition}"
            logger.warning("Kafka messages set aside: %s, the first at %s: %r", len(refused), place, reason)
        return Tally(len(messages) - ignored - len(refused), ignored, len(refused))

    def _append(self, events: list[tuple[Message, Entry]]) -> Refusals:
        try:
            log.append(self._store, [entry for _, entry in events])
        except Exception as error:
            cause = getattr(error.__cause__ or error, "orig", error)
            is_too_much = (getattr(cause, "sqlstate", None) or "").startswith(PAST_A_LIMIT)
            if isinstance(error, StoreUnavailableError) and not is_too_much:
                raise
            if len(events) == 1:
                reason = str(cause).partition("\n")[0]
                return [(events[0][0], f"the store refused it: {reason}")]
            # One event that the store will never take must not hold up its partition.
            return self._append(events[: len(events) // 2]) + self._append(events[len(events) // 2 :])
        return []


def _arrival(message: Message, followed_since: datetime, now: datetime) -> datetime:
    """A failure that arrives days late is history and notifies nobody, but one that waited for us is news.

    So an event arrives when Kafka takes it, unless that was before we first read from there.
    """
    sent_at = message.sent_at
    return sent_at if sent_at and followed_since <= sent_at < now - NOTABLE_WAIT else now


def _why_unread(message: Message, error: Exception) -> str:
    if not isinstance(error, BadEventError):
        return f"it could not be read: {error!r}"
    if message.body[:2] == b"\0\0" and message.body[2:4] != b"\0{":
        return "it looks like Avro or Protobuf with a schema registry's prefix; send plain JSON"
    if message.body.startswith(b"\x1f\x8b"):
        return "it is gzip; send plain JSON, and set the producer's compression.type instead"
    if message.body.lstrip().startswith(b"["):
        return "it is an array; send one event in each message"
    return str(error)
