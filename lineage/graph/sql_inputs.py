"""The tables that a job's SQL reads or replaces. Each query is parsed once, never while a sender waits."""

import logging
import re
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import filterfalse
from math import inf
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, select, update

from lineage.facts import JobSpec, Role
from lineage.ingest import log
from lineage.ingest.changes import mark_jobs
from lineage.ingest.rows import edge_rows
from lineage.names import Name, normal_name, scheme_of
from lineage.snapshot import Snapshot, cached
from lineage.text import first_line, shorten
from sql.columns import to_json
from sql.schema import datasets, edges, queries, shapes
from sql.store import Store
from sql.upserts import merge_rows

if TYPE_CHECKING:
    from sqlglot import exp


DIALECTS = {"sqlserver": "tsql", "awsathena": "athena", "unitycatalog": "databricks", "fabric": "tsql"}
# Kinds of statement, by sqlglot's keys.
HARMLESS = ("select", "union", "transaction", "commit", "set", "use", "analyze", "grant")
EMPTYING = ("truncatetable", "delete", "drop")

# A step is one call inside the parser, and a million take about a second. Ordinary SQL needs under 10 for
# each character. Steps are counted in place of seconds, so that a busy machine gives the same answer.
LEAST_STEPS, STEPS_PER_CHARACTER, MOST_STEPS = 400_000, 40, 5_000_000

# sqlglot warns about each statement that it leaves unparsed, quoting the SQL.
logging.getLogger("sqlglot").setLevel(logging.ERROR)

BATCH = 200
# How long one sweep, or one question, spends on SQL that has not been parsed yet.
PARSING_SECONDS = 5

# As Python's drivers write them, which few dialects parse.
_PARAMETER = re.compile(r"(?<![\w%])%(?:\(\w+\))?s\b")
_QUOTED_DATE = re.compile(r"'\d{4}-\d\d-\d\d(?:[T ][\d:.+-]{5,24}Z?)?'")
_QUERY = select(queries).where(queries.c.query_key == bindparam("key"))
_TEXT = _QUERY.with_only_columns(queries.c.text)


class Parsed(msgspec.Struct, omit_defaults=True):
    """Tables as dotted names, with as many parts as the SQL gave."""

    reads: list[str] = []
    replaces: list[str] = []
    error: str | None = None
    # Some statement adds or changes rows.
    fills: bool = True
    # Those that get a plain INSERT, and that no other statement changes.
    appends: list[str] = []
    # Those whose rows it deletes, merges or overwrites in part.
    rewrites: list[str] = []
    # It only reads, or creates what is missing.
    keeps_rows: bool = False


class _OutOfSteps(BaseException):
    """Not an `Exception`, which the parser might catch in order to backtrack."""


def _parse_statements(text: str, dialect: str | None) -> "list[exp.Expr]":
    """Raises `SqlglotError`, also past the limit on steps: some joins and nestings take exponential time."""
    import sqlglot

    grammar = sqlglot.Dialect.get_or_raise(dialect)
    steps = min(LEAST_STEPS + STEPS_PER_CHARACTER * len(text), MOST_STEPS)

    def count(frame: FrameType, event: str, argument: Any) -> None:
        nonlocal steps
        steps -= 1
        # Raised in a finalizer that happens to run, it would be ignored.
        if steps < 0 and frame.f_globals.get("__name__", "").startswith("sqlglot"):
            raise _OutOfSteps

    tracer = sys.gettrace()
    sys.settrace(count)
    try:
        return [statement for statement in grammar.parse(text) if statement and statement.key != "semicolon"]
    except _OutOfSteps:
        raise sqlglot.errors.ParseError("it takes too long to parse") from None
    finally:
        sys.settrace(tracer)


def parse_query(text: str, dialect: str) -> "exp.Expr":
    """One statement or expression, within the same limit on steps."""
    import sqlglot

    statements = _parse_statements(text, dialect)
    if len(statements) != 1:
        raise sqlglot.errors.ParseError("it is not one statement")
    return statements[0]


def statements_in(text: str, dialect: str) -> "list[exp.Expr]":
    """Of a job's SQL. Raises `ValueError` if it cannot be parsed."""
    import sqlglot

    dialect = DIALECTS.get(dialect, dialect)
    try:
        return _parse_statements(_PARAMETER.sub("?", text), dialect if sqlglot.Dialect.get(dialect) else None)
    except (sqlglot.errors.SqlglotError, RecursionError, TypeError, IndexError) as error:
        raise ValueError(str(error)) from error


# Each sweep reads the SQL of every run since an open interval, so a smaller cache would never be hit.
@lru_cache(maxsize=4096)
def parse_sql(text: str, dialect: str) -> Parsed:
    try:
        statements = statements_in(text, dialect)
    except ValueError as error:
        return Parsed(error=shorten(first_line(str(error)), 200))
    reads = {dotted(table) for statement in statements for table in tables_in(statement)}
    replaces = {dotted(table) for statement in statements for table in _replaced(statement)}
    writes = [statement for statement in statements if statement.key not in HARMLESS]
    return Parsed(
        sorted(reads),
        sorted(replaces - _temporary(statements)),
        fills=any(statement.key not in EMPTYING for statement in writes),
        appends=sorted(_appended(writes)),
        rewrites=sorted(
            {dotted(table) for write in filter(_rewrites, writes) for table in tables_in(write)[:1]}
        ),
        keeps_rows=all(map(_keeps_rows, writes)),
    )


def _temporary(statements: "list[exp.Expr]") -> set[str]:
    """Such a table's bare name would match a real table's."""
    from sqlglot import exp

    creates = (
        create for create in statements if create.key == "create" and create.find(exp.TemporaryProperty)
    )
    return {dotted(table) for create in creates if (table := create.this.find(exp.Table))}


def _appended(writes: "list[exp.Expr]") -> set[str]:
    inserted, changed = set[str](), set[str]()
    for statement in filterfalse(_keeps_rows, writes):
        tables = [dotted(table) for table in tables_in(statement)]
        if not tables:
            # A procedure, say, which may change any table.
            return set()
        (inserted if _is_plain_insert(statement) else changed).update(
            tables if statement.key == "truncatetable" else tables[:1]
        )
    return inserted - changed


def _keeps_rows(statement: Any) -> bool:
    """Whether it is a CREATE that leaves the rows of every existing table as they are."""
    return statement.key == "create" and (
        bool(statement.args.get("exists")) or statement.kind not in ("TABLE", "VIEW")
    )


def _rewrites(statement: Any) -> bool:
    return statement.key in ("delete", "merge") or (statement.key == "insert" and _is_guarded(statement))


def _is_guarded(insert: Any) -> bool:
    return any(insert.args.get(key) for key in ("overwrite", "conflict", "ignore", "alternative"))


def _is_plain_insert(statement: Any) -> bool:
    if statement.key != "insert" or _is_guarded(statement):
        return False
    # One that reads its own target picks the rows that are not there yet.
    tables = [dotted(table) for table in tables_in(statement)]
    return bool(tables) and tables.count(tables[0]) == 1


def tables_in(statement: Any) -> "list[exp.Table]":
    """Without table functions."""
    from sqlglot import exp

    return [
        table for table in statement.find_all(exp.Table) if isinstance(table.this, exp.Identifier | exp.Dot)
    ]


def _replaced(statement: Any) -> "list[exp.Table]":
    from sqlglot import exp

    match statement:
        case exp.TruncateTable():
            return [] if statement.find(exp.Partition) else tables_in(statement)
        case exp.Delete():
            # BigQuery wants a WHERE, so people write one that is always true.
            where = statement.args.get("where")
            is_unfiltered = not where or where.this.unnest().sql().replace(" ", "") in ("TRUE", "1=1")
            # SQL Server's TOP (n) is parsed as one more table.
            is_limited = statement.find(exp.Join, exp.Limit, exp.Partition) or any(
                table.name.lower() == "top" for table in statement.args.get("tables") or ()
            )
            is_whole = is_unfiltered and not is_limited
        case exp.Create():
            is_whole = not _keeps_rows(statement)
        case exp.Insert():
            is_whole = bool(statement.args.get("overwrite")) and not statement.find(exp.Partition)
        case _:
            return []
    target = is_whole and statement.this and statement.this.find(exp.Table)
    return [target] if target else []


def dotted(table: "exp.Table") -> str:
    return ".".join(part.name for part in table.parts)


WAITING = Parsed(error="it is still waiting to be parsed")


@dataclass
class Budget:
    seconds: float


@cached
def query_text(snapshot: Snapshot, query_key: int) -> str:
    return snapshot.connection.scalar(_TEXT, {"key": query_key}) or ""


def query_with_dialect(snapshot: Snapshot, spec: JobSpec) -> tuple[str, str]:
    row = snapshot.connection.execute(_QUERY, {"key": spec.query_key}).first()
    return (row.text, _dialect(spec, row.dialect)) if row else ("", "")


def parsed_query(snapshot: Snapshot, spec: JobSpec) -> Parsed | None:
    return _parse(snapshot.connection, spec, snapshot.lasting.setdefault(Budget, Budget(PARSING_SECONDS)))


def tables_read(spec: JobSpec, parsed: Parsed) -> list[Name]:
    """The query's tables, named as the job's own datasets are."""
    home = _home(spec)
    if home is None:
        return []
    prefix = home.name.split(".")
    # A bare name cannot be placed, and generated SQL writes every reference in full.
    qualified = [table.split(".") for table in parsed.reads if "." in table]
    return [
        Name(home.namespace, ".".join(prefix[: max(0, len(prefix) - len(parts))] + parts))
        for parts in qualified
    ]


class UnlinkedInput(NamedTuple):
    """An edge that only SQL shows, and that is not indexed yet."""

    job_id: int
    namespace: str
    name: str
    first_seen: datetime
    last_seen: datetime
    role: int = Role.READS.value


def include_unlinked_inputs(snapshot: Snapshot) -> None:
    """Lets this snapshot see the edges that `link_parsed_inputs` would index, without writing them."""
    found: dict[tuple[str, int], list[UnlinkedInput]] = {}
    for row, spec, parsed in _parse_waiting(snapshot.connection, Budget(PARSING_SECONDS), limit=None):
        for table in tables_read(spec, parsed) if row.first_seen <= snapshot.at else ():
            edge = UnlinkedInput(row.job_id, table.namespace, table.name, row.first_seen, row.last_seen)
            for end in (("job", row.job_id), ("dataset", normal_name(table).key)):
                found.setdefault(end, []).append(edge)
    snapshot.lasting[UnlinkedInput] = found


def unlinked_inputs(snapshot: Snapshot, end: Literal["job", "dataset"], key: int) -> list[UnlinkedInput]:
    return list(snapshot.lasting.get(UnlinkedInput, {}).get((end, key), ()))


def link_parsed_inputs(store: Store, seconds: float = inf) -> None:
    """Stores each parse, and indexes the edges that only SQL shows, so that they lead downstream too."""
    budget = Budget(seconds)
    while budget.seconds > 0:
        with store.read() as connection:
            parses = list(_parse_waiting(connection, budget))
        if not parses:
            return
        found = [
            (table, edge)
            for row, spec, parsed in parses
            for table, edge in edge_rows(
                row.job_id,
                [(table, Role.READS) for table in tables_read(spec, parsed)],
                {"first_seen": row.first_seen, "last_seen": row.last_seen},
            )
        ]
        with store.write() as connection:
            # It takes rows in another order than ingest does.
            log.hold(connection, alone=True)
            tables = (datasets, edges)
            merge_rows(
                connection, {table: [row for target, row in found if target is table] for table in tables}
            )
            done = update(shapes).where(shapes.c.shape_key == bindparam("key")).values(awaits_parsing=False)
            connection.execute(done, [{"key": key} for key in sorted(row.shape_key for row, _, _ in parses)])
            saved = [{"key": spec.query_key, "parsed": to_json(parsed)} for _, spec, parsed in parses]
            connection.execute(update(queries).where(queries.c.query_key == bindparam("key")), saved)
            # A sweep may have looked at these jobs while their SQL was waiting.
            mark_jobs(connection, {(row.job_id, row.last_seen) for row, _, _ in parses})


def _parse_waiting(
    connection: Connection, budget: Budget, limit: int | None = BATCH
) -> Iterator[tuple[Any, JobSpec, Parsed]]:
    for row in connection.execute(select(shapes).where(shapes.c.awaits_parsing).limit(limit)).all():
        spec = msgspec.json.decode(row.body, type=JobSpec)
        if (parsed := _parse(connection, spec, budget)) is not WAITING:
            yield row, spec, parsed or Parsed()


def _parse(connection: Connection, spec: JobSpec, budget: Budget) -> Parsed | None:
    row = connection.execute(_QUERY, {"key": spec.query_key}).first() if spec.query_key else None
    if row is None:
        return None
    if row.parsed:
        return msgspec.json.decode(row.parsed, type=Parsed)
    # Only a query that will be parsed later may be put off.
    if budget.seconds <= 0 and spec.query_names_inputs:
        return WAITING
    started = time.monotonic()
    # Each run of a partitioned job has SQL of its own. With the dates masked, one parse does for them all.
    text = _QUOTED_DATE.sub(lambda date: re.sub(r"\d", "1", date[0]), row.text)
    parsed = parse_sql(text, _dialect(spec, row.dialect))
    budget.seconds -= time.monotonic() - started
    return parsed


def _dialect(spec: JobSpec, stated: str | None) -> str:
    home = _home(spec)
    return stated or (scheme_of(home.namespace) if home else "")


def _home(spec: JobSpec) -> Name | None:
    return next((use.dataset for use in (*spec.outputs, *spec.inputs)), None)
