"""What a check carries from one run to the next."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, delete, select

from lineage.graph.overrides import accepted_until
from lineage.names import key_of
from lineage.snapshot import Snapshot
from lineage.timestamps import EARLIEST
from monitors.checks.monitor import Monitor
from sql.schema import check_memories
from sql.upserts import insert_new

# The settings that do not change what a check measures.
NOT_MEASURING = ("every", "severity", "after_write")

_BODY = select(check_memories.c.body).where(check_memories.c.check_key == bindparam("key"))


@dataclass(frozen=True)
class Memory:
    learned: dict[str, Any] = field(default_factory=dict)
    accepted_at: datetime | None = None
    # The status and the sample of its latest result, for a run that may show that sample again.
    last_status: str | None = None
    last_sample: list[dict[str, Any]] | None = None


def recall(snapshot: Snapshot, monitors: Sequence[Monitor]) -> dict[Monitor, Memory]:
    memories = {}
    for monitor in monitors:
        accepted_at = accepted_until(snapshot, monitor.key)
        learned = learned_by(snapshot.connection, monitor)
        memories[monitor] = Memory(learned, accepted_at if accepted_at > EARLIEST else None)
    return memories


def learned_by(connection: Connection, monitor: Monitor) -> dict[str, Any]:
    return _learned(_stored(connection, monitor), monitor)


def is_redefined(connection: Connection, monitor: Monitor) -> bool:
    """Whether its last result answered another question."""
    return _stored(connection, monitor).get("ran_as") != _definition(monitor)


def save_memory(connection: Connection, monitor: Monitor, learned: dict[str, Any] | None) -> None:
    """With None, what it had learned stays."""
    stored = _stored(connection, monitor)
    body = {
        "ran_as": _definition(monitor),
        "under": _definition(monitor, *NOT_MEASURING),
        "learned": _learned(stored, monitor) if learned is None else learned,
    }
    if body != stored:
        connection.execute(delete(check_memories).where(check_memories.c.check_key == monitor.key))
        insert_new(connection, check_memories, [{"check_key": monitor.key, "body": json.dumps(body)}])


def _stored(connection: Connection, monitor: Monitor) -> dict[str, Any]:
    stored: dict[str, Any] = json.loads(connection.scalar(_BODY, {"key": monitor.key}) or "{}")
    return stored


def _learned(stored: dict[str, Any], monitor: Monitor) -> dict[str, Any]:
    """What was learned under another definition of the check does not hold for this one."""
    return stored["learned"] if stored.get("under") == _definition(monitor, *NOT_MEASURING) else {}


def _definition(monitor: Monitor, *without: str) -> int:
    settings = monitor.check.model_dump(exclude=set(without), exclude_defaults=True)
    return key_of(repr(settings), monitor.time_column or "", monitor.timezone)
