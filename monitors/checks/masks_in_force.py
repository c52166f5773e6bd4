"""The masks that the store knows of, for results whose check began before a column was classified."""

import json
from collections.abc import Mapping
from dataclasses import replace

from sqlalchemy import Connection, delete, select

from lineage.names import ends_with, key_of
from monitors.checks.base import CheckStatus, Verdict
from monitors.checks.masking import HIDDEN, masked_error, masked_row
from monitors.checks.monitor import Monitor
from monitors.warehouses.engine import UNREACHABLE
from sql.schema import check_memories
from sql.upserts import insert_new

Masks = Mapping[str, list[str]]

_KEY = key_of("masks in force")
_IS_MARKER = check_memories.c.check_key == _KEY


def masks_in_force(connection: Connection) -> Masks:
    """The masked columns by table."""
    masks: Masks = json.loads(connection.scalar(select(check_memories.c.body).where(_IS_MARKER)) or "{}")
    return masks


def put_in_force(connection: Connection, masks: Masks) -> None:
    connection.execute(delete(check_memories).where(_IS_MARKER))
    insert_new(connection, check_memories, [{"check_key": _KEY, "body": json.dumps(masks)}])


def missed_by(monitor: Monitor, masks: Masks) -> frozenset[str]:
    own = [name for name in (monitor.table, monitor.stands_for) if name]
    columns = frozenset(
        column
        for table, names in masks.items()
        if any(ends_with(table, name) or ends_with(name, table) for name in own)
        or monitor.check.may_query(table)
        for column in names
    )
    return columns - monitor.masked


def masked_late(verdict: Verdict, monitor: Monitor, missed: frozenset[str]) -> Verdict:
    if not missed:
        return verdict
    if verdict.status is CheckStatus.ERROR:
        known = f"{monitor.table} {monitor.check.own_text}"
        is_ours = UNREACHABLE in verdict.message
        return verdict if is_ours else replace(verdict, message=masked_error(verdict.message, known))
    verdict = replace(verdict, sample=verdict.sample and [masked_row(row, missed) for row in verdict.sample])
    names_segments = (getattr(monitor.check, "by", None) or "").lower() in missed
    if names_segments or replace(monitor, masked=missed).quotes_masked(dialect=""):
        return replace(verdict, message=HIDDEN, value=None, low=None, high=None)
    return verdict
