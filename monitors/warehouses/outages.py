"""Which warehouses cannot be reached. An outage is one finding, however many checks it stops."""

from datetime import datetime
from typing import Any

from sqlalchemy import Connection, delete, select

from monitors.warehouses.session import Session
from sql.schema import outages
from sql.store import Store
from sql.upserts import insert_new


def note_reachability(store: Store, session: Session, now: datetime) -> None:
    with store.write() as connection:
        if session.unreachable:
            insert_new(
                connection,
                outages,
                [{"warehouse": session.name, "since": now, "reason": str(session.unreachable)}],
            )
        else:
            connection.execute(delete(outages).where(outages.c.warehouse == session.name))


def open_outages(connection: Connection) -> dict[str, Any]:
    return {row.warehouse: row for row in connection.execute(select(outages))}
