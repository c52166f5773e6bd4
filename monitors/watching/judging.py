"""Turns one look at a table's catalog entry into verdicts, and into what is remembered of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import msgspec

from lineage.timestamps import format_timestamp
from monitors.checks.base import CheckStatus, Verdict
from monitors.checks.kinds.schema_drift import judge_drift
from monitors.warehouses.engine import CatalogEntry
from monitors.watching.rhythm import Writes, judge_freshness
from monitors.watching.sizes import Sizes, judge_volume

FRESHNESS, VOLUME, SCHEMA = "auto_freshness", "auto_volume", "auto_schema"
DROP_REPORTED_FOR = timedelta(days=7)
# Stands for a signal that has vanished, as counters do when statistics are reset.
LOST = ""

NO_SIGNAL = "Nothing to learn from: the catalog shows no writes to it. Declare a freshness check instead."
NO_COUNT = "Nothing to learn from: the catalog has no row count for it. Declare a volume check instead."


class Learned(msgspec.Struct, omit_defaults=True):
    signal: str | None = None
    writes: Writes = msgspec.field(default_factory=Writes)
    sizes: Sizes = msgspec.field(default_factory=Sizes)
    schema: dict[str, Any] = {}
    missing_since: datetime | None = None
    # Each running check's latest stored result.
    stored: dict[str, tuple[CheckStatus, str]] = {}

    def is_failing(self, check: str) -> bool:
        return check in self.stored and self.stored[check][0] is CheckStatus.FAIL


@dataclass(frozen=True)
class Look:
    at: datetime
    # Whether polls were missed before this one.
    was_blind: bool
    # When each failing check was last accepted.
    accepted: Mapping[str, datetime]


def judge_entry(learned: Learned, entry: CatalogEntry, look: Look) -> dict[str, Verdict]:
    is_new, learned.missing_since = not learned.schema, None
    columns: dict[str, str | None] = {each.name: each.type for each in entry.columns}
    schema = {SCHEMA: judge_drift(columns, learned.schema, look.at, look.accepted.get(SCHEMA))}
    if entry.signals_error:
        # Writes that we cannot see are not silence, and cure no failure either.
        return {
            check: Verdict(CheckStatus.FAIL, None, learned.stored[check][1])
            if learned.is_failing(check)
            else Verdict(CheckStatus.LEARNING, None, entry.signals_error)
            for check in (FRESHNESS, VOLUME)
        } | schema
    _note_writes(learned, entry, look, is_new=is_new)
    return {
        FRESHNESS: Verdict(CheckStatus.LEARNING, None, NO_SIGNAL)
        if learned.signal is None
        else judge_freshness(learned.writes, look.at, by_count=learned.signal.startswith("rows")),
        VOLUME: _volume(learned, entry.row_count, look),
    } | schema


def judge_absence(learned: Learned, look: Look) -> dict[str, Verdict]:
    """Empty once the table is to be forgotten. The first look only warns: it may be in mid-rebuild."""
    status = CheckStatus.FAIL if learned.missing_since or learned.is_failing(SCHEMA) else CheckStatus.WARN
    since = learned.missing_since = learned.missing_since or look.at
    accepted_at = look.accepted.get(SCHEMA)
    if look.at - since > DROP_REPORTED_FOR or (accepted_at and accepted_at >= since):
        return {}
    message = f"It was dropped, renamed or hidden from our user: missing since {format_timestamp(since)}."
    # Vanishing cures nothing.
    standing = {
        check: Verdict(CheckStatus.FAIL, None, text)
        for check, (_, text) in learned.stored.items()
        if learned.is_failing(check)
    }
    return standing | {SCHEMA: Verdict(status, None, message)}


def _note_writes(learned: Learned, entry: CatalogEntry, look: Look, *, is_new: bool) -> None:
    before, signal = learned.signal, _signal(entry, learned.signal)
    if signal == before:
        return
    learned.signal = signal
    if signal == LOST:
        # A write may have been lost with the counters, but that is no reason to call a stale table fresh.
        if not learned.is_failing(FRESHNESS):
            learned.writes.add(look.at, is_sure=False)
    elif not is_new:
        # After missed polls the write is dated as late as it can be, and its gap teaches nothing.
        learned.writes.add(look.at, is_sure=not look.was_blind)


def _signal(entry: CatalogEntry, before: str | None) -> str | None:
    if entry.write_signal is not None or entry.modified_at is not None:
        return f"writes {entry.write_signal} {entry.modified_at}"
    # An estimate moves without any write, so it never stands in for a better signal.
    if entry.row_count and (before is None or before.startswith("rows")):
        return f"rows {entry.row_count}"
    return None if before is None else LOST if not before.startswith("rows") else before


def _volume(learned: Learned, rows: int | None, look: Look) -> Verdict:
    if rows is not None:
        return judge_volume(
            learned.sizes, rows, look.at, was_blind=look.was_blind, accepted_at=look.accepted.get(VOLUME)
        )
    if learned.sizes.days:
        # The days around a lost count do not show true growth.
        learned.sizes.days[-1].is_whole = False
    if learned.is_failing(VOLUME):
        return Verdict(CheckStatus.FAIL, None, learned.stored[VOLUME][1])
    return Verdict(CheckStatus.LEARNING, None, NO_COUNT)
