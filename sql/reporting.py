"""The views for BI tools, one `.sql` file each. They are recreated with every upgrade."""

import re
from pathlib import Path

from sqlalchemy import Connection

from sql.clock import now_sql

FOLDER = Path(__file__).parent / "views"
VIEWS = sorted(FOLDER.glob("*.sql"))

# The files are plain SQL but for TIME(microseconds), NOW() in microseconds, and {name} for parts/name.sql.
_PART = re.compile(r"\{(\w+)\}")
_TIME = re.compile(r"\bTIME\(([^()]*)\)")
_AS_TIME = {
    "sqlite": r"strftime('%Y-%m-%d %H:%M:%f', (\1) / 1e6, 'unixepoch')",
    "postgresql": r"to_timestamp((\1) / 1e6)",
}


def create_views(connection: Connection) -> None:
    prefix = _prefix(connection)
    if prefix:
        connection.exec_driver_sql(f"CREATE SCHEMA IF NOT EXISTS {prefix[:-1]}")
    for path in VIEWS:
        statement = f"CREATE VIEW {prefix}{path.stem} AS\n{_expanded(connection, path)}"
        connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


def drop_views(connection: Connection) -> None:
    prefix = _prefix(connection)
    for path in VIEWS:
        connection.exec_driver_sql(f"DROP VIEW IF EXISTS {prefix}{path.stem}")


def _expanded(connection: Connection, path: Path) -> str:
    whole = _PART.sub(lambda match: (FOLDER / f"parts/{match[1]}.sql").read_text(), path.read_text())
    timed = _TIME.sub(_AS_TIME[connection.dialect.name], whole)
    return timed.replace("NOW()", now_sql(connection, per_transaction=True))


def _prefix(connection: Connection) -> str:
    """SQLite has no schemas. On PostgreSQL, a store outside `public` gets views of its own."""
    if connection.dialect.name == "sqlite":
        return ""
    schema = connection.exec_driver_sql("SELECT current_schema()").scalar_one()
    return "dq." if schema == "public" else connection.dialect.identifier_preparer.quote(f"{schema}_dq") + "."
