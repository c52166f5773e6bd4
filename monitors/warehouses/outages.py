"""What is stored of each warehouse's health: its outage, if it has one, and its last catalog poll."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, delete, select

from monitors.warehouses.session import Session
from sql.schema import catalog_polls, outages
from sql.store import Store
from sql.upserts import insert_new


def note_reachability(store: Store, session: Session, now: datetime) -> None:
    """An outage is one fault, however many checks it stops."""
    with store.write() as connection:
        if error := session.unreachable:
            row = {"warehouse": session.name, "since": now, "reason": str(error), "is_busy": error.is_busy}
            insert_new(connection, outages, [row])
        else:
            connection.execute(delete(outages).where(outages.c.warehouse == session.name))


def open_outages(connection: Connection) -> dict[str, Any]:
    return {row.warehouse: row for row in connection.execute(select(outages))}


def outage_at(connection: Connection, warehouses: Iterable[str | None], at: datetime) -> str | None:
    """Why one of the warehouses has been out of reach since `at` or earlier."""
    query = select(outages.c.reason).where(outages.c.warehouse.in_(list(filter(None, warehouses))))
    reason: str | None = connection.scalar(query.where(outages.c.since <= at).limit(1))
    return reason


def last_poll(connection: Connection, warehouse: str | None) -> Any:
    return connection.execute(select(catalog_polls).where(catalog_polls.c.warehouse == warehouse)).first()
