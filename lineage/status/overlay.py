"""Rows that are stored with the statuses, and how to read them with what has changed since laid on top."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import BindParameter, Column, Connection, Select, bindparam, delete, select

from lineage.names import Name
from lineage.snapshot import Snapshot
from lineage.status.refresh import has_stored_statuses, pending_statuses
from lineage.status.table import StatusUpdate
from sql.schema import marks
from sql.upserts import Row, delete_among, insert_new

# A name can be longer than a PostgreSQL index entry, which holds about 2,700 bytes.
SORTED_BYTES = 1000
# With more changed jobs, as after an import, working out one answer is quicker than doing the sweep's work.
MOST_CHANGED_JOBS = 1000


@dataclass(frozen=True)
class Overlay:
    """The rows that take the place of some of a table's."""

    key: Column[int]
    # The keys whose stored rows no longer hold. None for all of them.
    replaced: Collection[int] | None
    rows: list[Row]

    def stored(self, snapshot: Snapshot, query: Select[*tuple[Any, ...]]) -> list[Row]:
        """Runs the query on the stored rows that still hold."""
        if self.replaced is None:
            return []
        if self.replaced:
            # Written into the statement, since there may be more keys than a statement may have parameters.
            keys: BindParameter[Any] = bindparam(
                "replaced", list(self.replaced), expanding=True, literal_execute=True
            )
            query = query.where(self.key.not_in(keys))
        return [dict(row) for row in snapshot.connection.execute(query).mappings()]

    def save(self, connection: Connection) -> None:
        if self.replaced is None:
            connection.execute(delete(self.key.table))
        else:
            delete_among(connection, self.key, self.replaced)
        insert_new(connection, self.key.table, self.rows)


def changes_since_sweep(snapshot: Snapshot) -> StatusUpdate | None:
    """None where stored rows are of no use: at another time, under another config, or far behind."""
    if StatusUpdate not in snapshot.lasting:
        holds = snapshot.at > snapshot.now and has_stored_statuses(snapshot) and not _is_far_behind(snapshot)
        snapshot.lasting[StatusUpdate] = pending_statuses(snapshot) if holds else None
    update: StatusUpdate | None = snapshot.lasting[StatusUpdate]
    return update


def sort_key(name: Name, key: int) -> bytes:
    """Bytes, which Python and both databases order alike. The key settles ties."""
    text = f"{name.name}\x00{name.namespace}\x00".encode(errors="surrogatepass")
    return text[:SORTED_BYTES] + key.to_bytes(8, signed=True)


def _is_far_behind(snapshot: Snapshot) -> bool:
    changed = select(marks.c.job_id).where(marks.c.due_at <= snapshot.at).distinct()
    return snapshot.connection.execute(changed.offset(MOST_CHANGED_JOBS).limit(1)).first() is not None
