"""Removes passwords and keys from everything that an earlier release has stored."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column, Connection, select, tuple_, update

from lineage.ingest import log
from lineage.redaction import redact
from monitors.kafka.rejects import scrub_rejects
from sql import schema
from sql.columns import to_json
from sql.errors import StoreUnavailableError
from sql.schema import incident_entries, incidents, observations, outbox
from sql.schema.gates import gate_runs
from sql.store import Store

ROWS_PER_WRITE = 500
# These quote producers' error messages, and no rebuild writes them again.
JSON_COLUMNS = (incidents.c.body, outbox.c.payload, gate_runs.c.body)
TEXT_COLUMNS = (incident_entries.c.note, observations.c.detail)


@dataclass(frozen=True)
class Scrubbed:
    events: int
    rejected_messages: int
    records: int


def scrub_secrets(store: Store, on_progress: Callable[[int], object] = lambda _: None) -> Scrubbed:
    """Counts what held a secret. One transaction, so that an interrupted scrub changes nothing."""
    with store.write() as connection:
        events = log.scrub(connection, on_progress)
        rejects = scrub_rejects(connection)
        records = sum(_rewrite(connection, column, _redact_document) for column in JSON_COLUMNS)
        records += sum(_rewrite(connection, column, redact) for column in TEXT_COLUMNS)
    _erase_old_rows(store)
    return Scrubbed(events, rejects, records)


def _rewrite(connection: Connection, column: Column[Any], clean: Callable[[str], str]) -> int:
    keys, changed = list(column.table.primary_key), 0
    query = select(column, *keys).where(column.is_not(None)).order_by(*keys).limit(ROWS_PER_WRITE)
    page = connection.execute(query).all()
    while page:
        for text, *key in page:
            if (cleaned := clean(text)) != text:
                row = update(column.table).where(tuple_(*keys) == tuple(key))
                changed += connection.execute(row.values({column: cleaned})).rowcount
        page = connection.execute(query.where(tuple_(*keys) > tuple(page[-1][1:]))).all()
    return changed


def _redact_document(text: str) -> str:
    cleaned = _redact_sentences(value := json.loads(text))
    return text if cleaned == value else to_json(cleaned)


def _redact_sentences(value: object) -> object:
    """A text without a space is a name or a key, which must stay as it is."""
    if isinstance(value, dict):
        return {key: _redact_sentences(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_redact_sentences(item) for item in value]
    return redact(value) if isinstance(value, str) and " " in value else value


def _erase_old_rows(store: Store) -> None:
    """Both databases keep a replaced row's bytes until the space is used again."""
    with store.connect() as connection:
        if not store.path:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            # The planner's statistics hold samples of values too.
            connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {', '.join(schema.metadata.tables)}")
            return
        connection.exec_driver_sql("VACUUM")
        if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
            raise StoreUnavailableError(
                f"Another program is reading {store.path}, so its files still hold the old rows. "
                "Close it, and scrub again."
            )
