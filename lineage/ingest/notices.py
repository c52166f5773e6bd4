"""What senders did that their events do not show, such as being refused or having no token."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, delete, select

from sql.schema import notices
from sql.store import Store
from sql.upserts import merge_rows


class Notice(StrEnum):
    DOUBLED_PATH = "doubled_path"
    REFUSED_EVENTS = "refused_events"
    OVER_LIMIT = "over_limit"
    SPOOL = "spool"
    SENT_WITHOUT_TOKEN = "sent_without_token"


def note(store: Store, kind: Notice, subject: str, now: datetime) -> None:
    with store.write() as connection:
        row = {"kind": kind.value, "subject": subject, "first_seen": now, "last_seen": now}
        merge_rows(connection, {notices: [row]})


def forget(connection: Connection, kind: Notice) -> None:
    connection.execute(delete(notices).where(notices.c.kind == kind.value))


def notices_since(connection: Connection, since: datetime) -> Sequence[Any]:
    return connection.execute(
        select(notices).where(notices.c.last_seen >= since).order_by(notices.c.kind, notices.c.subject)
    ).all()
