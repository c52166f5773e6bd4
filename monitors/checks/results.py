"""Writes check results, masked as the store requires at that moment."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import attrgetter

from sqlalchemy import Connection, delete, insert, select

from lineage.ingest.changes import mark_dataset
from lineage.names import Name, ends_with, key_of
from lineage.snapshot import CLOCK_SKEW
from lineage.text import storable
from lineage.timestamps import LATEST
from monitors.checks.base import CheckStatus, Result, Unmeasured
from monitors.checks.history import CheckResult, CheckResults, latest_result, overdue_after, say_the_same
from monitors.checks.masking import HIDDEN, masked_error, masked_row
from monitors.checks.monitor import Monitor, save_memory
from monitors.checks.runner import Evaluation
from sql.columns import to_json
from sql.schema import check_memories, check_results
from sql.store import Store
from sql.upserts import insert_new

logger = logging.getLogger(__name__)
logger.addHandler(logging.NullHandler())


Masks = Mapping[str, list[str]]

_KEY = key_of("masks in force")
_IS_MARKER = check_memories.c.check_key == _KEY

_PARTS = attrgetter("monitor", "result", "evaluated_at")
_NOT_ANSWERED = ("is_lowered", "unmeasured", "backlog", "latest_bucket")


def save_results(store: Store, evaluations: Sequence[Evaluation]) -> list[Evaluation]:
    """Returns them as they were stored, which is with any column masked that was classified meanwhile."""
    saved = []
    with store.write() as connection:
        masks = masks_in_force(connection)
        for evaluation in evaluations:
            monitor = evaluation.monitor
            result = masked_late(evaluation.result, monitor, missed_by(monitor, masks))
            saved.append(replace(evaluation, result=result))
            _note_change(connection, saved[-1])
            insert_results(connection, saved[-1:])
            save_memory(connection, monitor, evaluation.memory)
    return saved


def insert_results(connection: Connection, evaluations: Sequence[Evaluation]) -> None:
    rows = [
        {
            "check_key": monitor.key,
            "warehouse": monitor.warehouse_label,
            "dataset": storable(monitor.table),
            "check_name": monitor.name,
            "check_type": monitor.check.type,
            "status": result.status.value,
            "unmeasured": result.unmeasured and result.unmeasured.value,
            "value": result.value,
            "low": result.low,
            "high": result.high,
            "message": storable(result.message),
            "failing_rows": result.failing_rows,
            "sample": to_json(result.sample) if result.sample else None,
            "anomaly": to_json(result.backlog) if result.backlog else None,
            "evaluated_at": at,
        }
        for monitor, result, at in map(_PARTS, evaluations)
    ]
    if rows:
        connection.execute(insert(check_results), rows)


def as_answer(evaluations: Sequence[Evaluation]) -> CheckResults:
    return CheckResults(
        [
            CheckResult(
                monitor.table,
                monitor.name,
                warehouse=monitor.warehouse_label,
                type=monitor.check.type,
                evaluated_at=at,
                **{name: value for name, value in vars(result).items() if name not in _NOT_ANSWERED},
            )
            for monitor, result, at in map(_PARTS, evaluations)
        ]
    )


def masks_in_force(connection: Connection) -> Masks:
    """The masked columns by table, for results whose check began before a column was classified."""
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


def masked_late(result: Result, monitor: Monitor, missed: frozenset[str]) -> Result:
    if not missed:
        return result
    if result.status is CheckStatus.ERROR:
        known = f"{monitor.table} {monitor.check.own_text}"
        is_ours = result.unmeasured is Unmeasured.UNREACHABLE
        return result if is_ours else replace(result, message=masked_error(result.message, known))
    result = replace(result, sample=result.sample and [masked_row(row, missed) for row in result.sample])
    names_segments = (getattr(monitor.check, "by", None) or "").lower() in missed
    if names_segments or replace(monitor, masked=missed).quotes_masked(dialect=""):
        return replace(result, message=HIDDEN, value=None, low=None, high=None)
    return result


def _note_change(connection: Connection, evaluation: Evaluation) -> None:
    """Logs a new error, and marks the dataset for the next sweep unless its status cannot have changed."""
    monitor, result, at = evaluation.monitor, evaluation.result, evaluation.evaluated_at
    previous = latest_result(connection, monitor, at)
    has_changed = previous is None or not say_the_same(previous, result)
    if has_changed and result.status is CheckStatus.ERROR:
        fields = {"check": monitor.name, "dataset": monitor.table, "warehouse": monitor.warehouse_label}
        text = "The %s check on %s cannot measure: %r"
        logger.warning(text, monitor.name, monitor.table, result.message, extra=fields)
    was_overdue = at + CLOCK_SKEW >= (overdue_after(monitor, previous and previous.evaluated_at) or LATEST)
    if has_changed or was_overdue or result.status is CheckStatus.FAIL:
        mark_dataset(connection, monitor.dataset, at)
    if has_changed and monitor.warehouse is None:
        # The sweep looks for checks in error under the config's name, not the one that events gave.
        mark_dataset(connection, Name("", monitor.table), at)
