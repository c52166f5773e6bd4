"""Brings a store up to the newest revision, and recreates the views for BI tools, one `.sql` file each."""

import re
from pathlib import Path

from sqlalchemy import Connection, inspect, text

from sql.columns import now_sql
from sql.errors import InputError

MIGRATIONS = Path(__file__).parent / "migrations"
VERSION_TABLE = "hopwatch_version"
ADVISORY_LOCK = 0x686F7077

# File names start with their revision, so an up-to-date store opens without importing Alembic.
REVISIONS = sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
NEWEST = REVISIONS[-1]

VIEW_FOLDER = Path(__file__).parent / "views"
VIEWS = sorted(VIEW_FOLDER.glob("*.sql"))

# The files are plain SQL but for TIME(microseconds), NOW() in microseconds, and {name} for parts/name.sql.
_PART = re.compile(r"\{(\w+)\}")
_TIME = re.compile(r"\bTIME\(([^()]*)\)")
_AS_TIME = {
    "sqlite": r"strftime('%Y-%m-%d %H:%M:%f', (\1) / 1e6, 'unixepoch')",
    "postgresql": r"to_timestamp((\1) / 1e6)",
}


def is_current(connection: Connection) -> bool:
    return known_revision(connection) == NEWEST


def known_revision(connection: Connection) -> str | None:
    revision = stored_revision(connection) if inspect(connection).has_table(VERSION_TABLE) else None
    if revision is not None and revision not in REVISIONS:
        raise InputError(f"The store was written by a newer Hopwatch (format {revision}). Upgrade this one.")
    return revision


def stored_revision(connection: Connection) -> str | None:
    revision: str | None = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
    return revision


def is_served(connection: Connection) -> bool:
    """Whether a server has renewed its membership lately. The store may be in any format."""
    if not inspect(connection).has_table("members"):
        return False
    alive = text(f"SELECT 1 FROM members WHERE expires_at > {now_sql(connection)} LIMIT 1")
    return connection.scalar(alive) is not None


def lock_format(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        # Replicas that start together must not both create the tables.
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": ADVISORY_LOCK})


def upgrade(connection: Connection, to: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    lock_format(connection)
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    drop_views(connection)
    command.upgrade(config, to)
    if to == "head":
        # The views are written for the newest tables.
        create_views(connection)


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
    whole = _PART.sub(lambda match: (VIEW_FOLDER / f"parts/{match[1]}.sql").read_text(), path.read_text())
    timed = _TIME.sub(_AS_TIME[connection.dialect.name], whole)
    return timed.replace("NOW()", now_sql(connection, per_transaction=True))


def _prefix(connection: Connection) -> str:
    """SQLite has no schemas. On PostgreSQL, a store outside `public` gets views of its own."""
    if connection.dialect.name == "sqlite":
        return ""
    schema = connection.exec_driver_sql("SELECT current_schema()").scalar_one()
    return "dq." if schema == "public" else connection.dialect.identifier_preparer.quote(f"{schema}_dq") + "."
