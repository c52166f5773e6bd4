"""What a check carries from one run to the next."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert, select

from lineage.decisions import accepted_until
from lineage.instants import EARLIEST
from lineage.names import key_of
from lineage.view import View
from monitors.checks.monitor import Monitor
from sql.schema import check_memories

_BODY = select(check_memories.c.body).where(check_memories.c.check_key == bindparam("key"))


@dataclass(frozen=True)
class Memory:
    learned: dict[str, Any] = field(default_factory=dict)
    accepted_at: datetime | None = None


def recall(view: View, monitors: Sequence[Monitor]) -> dict[Monitor, Memory]:
    memories = {}
    for monitor in monitors:
        stored = json.loads(view.connection.scalar(_BODY, {"key": monitor.key}) or "{}")
        learned = stored["learned"] if stored.get("under") == _definition(monitor) else {}
        accepted_at = accepted_until(view, monitor.key)
        memories[monitor] = Memory(learned, accepted_at if accepted_at > EARLIEST else None)
    return memories


def save_memory(connection: Connection, monitor: Monitor, learned: dict[str, Any] | None) -> None:
    """None leaves what is stored as it is."""
    if learned is not None:
        connection.execute(delete(check_memories).where(check_memories.c.check_key == monitor.key))
        body = json.dumps({"under": _definition(monitor), "learned": learned})
        connection.execute(insert(check_memories), {"check_key": monitor.key, "body": body})


def _definition(monitor: Monitor) -> int:
    """What was learned under another definition of the check does not hold for this one."""
    settings = monitor.check.model_dump(exclude={"every", "severity", "after_write"}, exclude_defaults=True)
    return key_of(repr(settings), monitor.time_column or "", monitor.timezone)
