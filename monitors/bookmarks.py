"""Small facts that the sweep keeps between runs, such as when it last ran."""

from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, select

from sql.schema import bookmarks
from sql.upserts import insert_new


class Bookmarks(dict[str, datetime]):
    def __init__(self, connection: Connection) -> None:
        super().__init__((row.name, row.instant) for row in connection.execute(select(bookmarks)))
        self._stored = dict(self)

    def save(self, connection: Connection) -> None:
        changed = sorted(name for name in {*self, *self._stored} if self.get(name) != self._stored.get(name))
        if changed:
            connection.execute(
                delete(bookmarks).where(bookmarks.c.name == bindparam("old")),
                [{"old": each} for each in changed],
            )
            insert_new(
                connection,
                bookmarks,
                [{"name": each, "instant": self[each]} for each in changed if each in self],
            )
