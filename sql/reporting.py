"""The views for BI tools, one `.sql` file each. They are recreated with every upgrade."""

import re
from pathlib import Path

from sqlalchemy import Connection

VIEWS = sorted((Path(__file__).parent / "views").glob("*.sql"))

# The files are plain SQL but for TIME(microseconds), NOW() in microseconds, and the prefix `dq.`.
_TIME = re.compile(r"\bTIME\(([^()]*)\)")
_SQLITE = {
    "time": r"strftime('%Y-%m-%d %H:%M:%f', (\1) / 1e6, 'unixepoch')",
    "now": "CAST((julianday('now') - 2440587.5) * 864e8 AS INTEGER)",
}
_POSTGRES = {"time": r"to_timestamp((\1) / 1e6)", "now": "CAST(extract(epoch FROM now()) * 1e6 AS BIGINT)"}


def create_views(connection: Connection) -> None:
    prefix = _prefix(connection)
    if prefix:
        connection.exec_driver_sql(f"CREATE SCHEMA IF NOT EXISTS {prefix[:-1]}")
    words = _POSTGRES if prefix else _SQLITE
    for path in VIEWS:
        body = (
            _TIME.sub(words["time"], path.read_text()).replace("NOW()", words["now"]).replace("dq.", prefix)
        )
        connection.exec_driver_sql(
            f"CREATE VIEW {prefix}{_name(path)} AS\n{body}", execution_options={"no_parameters": True}
        )


def drop_views(connection: Connection) -> None:
    prefix = _prefix(connection)
    for path in reversed(VIEWS):
        connection.exec_driver_sql(f"DROP VIEW IF EXISTS {prefix}{_name(path)}")


def _prefix(connection: Connection) -> str:
    """SQLite has no schemas. On PostgreSQL, a store outside `public` gets views of its own."""
    if connection.dialect.name == "sqlite":
        return ""
    schema = connection.exec_driver_sql("SELECT current_schema()").scalar_one()
    return "dq." if schema == "public" else connection.dialect.identifier_preparer.quote(f"{schema}_dq") + "."


def _name(path: Path) -> str:
    """The number in a file's name puts it after the views that it reads."""
    return path.stem.partition("_")[2]
