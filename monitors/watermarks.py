"""Named times that the sweep keeps between runs, such as when it last ran."""

from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, select

from sql.schema import bookmarks
from sql.upserts import insert_new


class Watermarks(dict[str, datetime]):
    def __init__(self, connection: Connection) -> None:
        super().__init__((row.name, row.instant) for row in connection.execute(select(bookmarks)))
        self._stored = dict(self)

    def save(self, connection: Connection) -> None:
        changed = sorted(name for name in {*self, *self._stored} if self.get(name) != self._stored.get(name))
        if changed:
            outdated = delete(bookmarks).where(bookmarks.c.name == bindparam("old"))
            connection.execute(outdated, [{"old": name} for name in changed])
            rows = [{"name": name, "instant": self[name]} for name in changed if name in self]
            insert_new(connection, bookmarks, rows)
