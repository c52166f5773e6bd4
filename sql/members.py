"""The processes that serve one store. Each renews a row of its own, and counts as dead once it stops."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any
from uuid import uuid4

from sqlalchemy import Connection, column, delete, event, func, insert, select, table, text, update

from sql.columns import now_column, store_time
from sql.schema.serving import members
from sql.store import Store

RENEW_EVERY = timedelta(seconds=2)
LASTS = timedelta(seconds=10)
FORGOTTEN_AFTER = timedelta(minutes=10)

_SESSIONS = table("pg_stat_activity", column("pid"))
_END_TRANSACTIONS = text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = ANY(:names) AND usename = session_user AND datname = current_database()
      AND xact_start < clock_timestamp() - :lasts
""")

_member = members.c


class Duty(StrEnum):
    INGEST = "ingest"
    # Serves everything but ingest.
    API = "api"
    MONITORS = "monitors"


class Member:
    def __init__(self, store: Store, server: str, duty: Duty) -> None:
        self.id, self._server, self._duty = f"hopwatch-{uuid4().hex[:16]}", server, duty
        if not store.path:
            _name_sessions(store, self.id)
        # One connection of its own: a busy pool cannot delay a renewal, and its end tells of our death.
        self.store = Store(store.url.render_as_string(hide_password=False))

    def renew(self, connection: Connection, now: datetime, **values: Any) -> None:
        values |= {"expires_at": now + LASTS, "session": None if self.store.path else func.pg_backend_pid()}
        if not connection.execute(update(members).where(_member.id == self.id).values(values)).rowcount:
            own = {"id": self.id, "server": self._server, "duty": self._duty.value}
            connection.execute(insert(members).values(own | values))
            _forget_the_dead(connection, now)
        if self.store.path:
            # A file has one server, so any other is our own earlier life.
            is_peer = (_member.duty == Duty.MONITORS.value) == (self._duty is Duty.MONITORS)
            earlier = (_member.id != self.id) & is_peer & (_member.expires_at > now)
            connection.execute(update(members).where(earlier).values(expires_at=now))

    def leave(self) -> None:
        with self.store.write() as connection:
            now = store_time(connection)
            connection.execute(update(members).where(_member.id == self.id).values(expires_at=now))

    def unblock(self) -> None:
        """A process that froze, or was cut off, inside a transaction would keep its locks for hours."""
        if self.store.path:
            return
        with self.store.connect() as connection:
            expired = (_member.expires_at <= now_column(connection)) & (_member.id != self.id)
            if names := connection.scalars(select(_member.id).where(expired)).all():
                connection.execute(_END_TRANSACTIONS, {"names": list(names), "lasts": LASTS})


def living(connection: Connection) -> Sequence[Any]:
    query = select(members).where(_member.expires_at > now_column(connection))
    if connection.dialect.name == "postgresql":
        # A killed process's connections close, so nobody need wait for its time to run out.
        query = query.where(_member.session.in_(select(_SESSIONS.c.pid)))
    return connection.execute(query.order_by(_member.id)).all()


def replicas_with(store: Store, duty: Duty) -> list[str]:
    """Their names. A SQLite file has no replicas."""
    if store.path:
        return []
    with store.read() as connection:
        return sorted({member.server for member in living(connection) if member.duty == duty})


def is_monitored_by_a_replica(store: Store) -> bool:
    return bool(replicas_with(store, Duty.MONITORS))


def last_ingesting(connection: Connection) -> datetime | None:
    at: datetime | None = connection.scalar(select(func.max(_member.ingested_at)))
    return at


def _forget_the_dead(connection: Connection, now: datetime) -> None:
    # The last that ingested stays: it dates the start of our downtime.
    is_spent = _member.ingested_at.is_(None) | (_member.ingested_at < (last_ingesting(connection) or now))
    old = select(_member.id).where(_member.expires_at < now - FORGOTTEN_AFTER, is_spent)
    connection.execute(delete(members).where(_member.id.in_(old.with_for_update(skip_locked=True))))


def _name_sessions(store: Store, name: str) -> None:
    """In the URL too, for the stores that child processes open from it."""
    store.url = store.url.update_query_dict({"application_name": name})

    @event.listens_for(store.engine, "do_connect")
    def add_name(_dialect: Any, _record: Any, _arguments: Any, options: dict[str, Any]) -> None:
        options["application_name"] = name

    store.engine.dispose()
