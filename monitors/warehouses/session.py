"""One connection to a warehouse, held for one poll, with deadlines. Every failure is a WarehouseError."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache
from queue import SimpleQueue
from threading import BoundedSemaphore, Lock, Thread
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import URL

from lineage.redaction import redact
from lineage.text import first_line, shorten, storable
from monitors.validation import misspelling_of
from monitors.warehouses.engine import (
    CONNECT_SECONDS,
    BusyError,
    CatalogEntry,
    Engine,
    Parameters,
    Rows,
    TableColumn,
    TimeKind,
    UnreachableError,
    WarehouseError,
    family_of,
)
from monitors.warehouses.quoting import quote_name, spelled_like, with_placeholders
from monitors.warehouses.registry import WarehouseConfig, table_parts

T = TypeVar("T")

# Calls that were given up on, and that the driver has not ended. Past this many, no more are started.
MOST_STUCK = 8
PING_TIMEOUT = timedelta(seconds=20)

CLOSE_SECONDS = 5


@dataclass(frozen=True)
class Table:
    """A table that the catalog has. `sql` is its quoted name."""

    name: str
    sql: str
    columns: list[TableColumn]
    pseudo_columns: tuple[TableColumn, ...] = ()

    def column(self, wanted: str) -> TableColumn:
        known = [*self.columns, *self.pseudo_columns]
        names = [column.name for column in known]
        if found := spelled_like(wanted, names):
            return known[names.index(found)]
        close = misspelling_of(wanted, names, 0.6)
        raise WarehouseError(
            f"{self.name} has no column {wanted}" + (f"; did you mean {close}?" if close else "")
        )


class Function(NamedTuple):
    """One that a user has defined."""

    schema: str
    name: str
    # Empty where it is withheld, or in a language other than SQL.
    body: str


class NoAnswerError(WarehouseError):
    """Our own deadline passed."""


class GuardedConnection:
    """Runs a driver on a thread of its own, so that its caller can stop waiting.

    A server's statement timeout does nothing once the server is frozen or cut off, and a socket's timeout
    starts again with every byte. After a call has passed its deadline, the connection is cut for good.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._connection: Any = None
        self._is_closing = False
        self._calls: SimpleQueue[tuple[Callable[[Any], Any], Future[Any]] | None] = SimpleQueue()
        # Not an executor, whose threads the interpreter waits for when it exits.
        self._thread = Thread(target=self._serve, name="warehouse", daemon=True)
        self._thread.start()

    @property
    def has_ended(self) -> bool:
        return not self._thread.is_alive()

    def open(self, timeout: timedelta) -> None:
        def connect(_: None) -> None:
            self._connection = self._engine.connect(timeout)

        self.call(connect, self._engine.connect_seconds(timeout))

    def call(self, work: Callable[[Any], T], seconds: float) -> T:
        """`work` is given the driver's connection."""
        answer: Future[T] = Future()
        self._calls.put((work, answer))
        try:
            if not wait([answer], seconds).done:
                raise NoAnswerError(f"it gave no answer within the time limit of {seconds:g} s")
        except BaseException:
            self._cut()
            raise
        return answer.result()

    def close(self) -> None:
        if not self._is_closing:
            self._is_closing = True
            self._calls.put(None)
            self._thread.join(CLOSE_SECONDS)
            if not self.has_ended:
                self._cut()

    def _cut(self) -> None:
        self._is_closing = True
        self._calls.put(None)
        if self._connection is not None:
            with suppress(Exception):
                self._engine.interrupt(self._connection)

    def _serve(self) -> None:
        for work, answer in iter(self._calls.get, None):
            try:
                answer.set_result(work(self._connection))
            except BaseException as error:
                answer.set_exception(error)
        if self._connection is not None:
            with suppress(Exception):
                self._connection.close()


class Session:
    def __init__(self, name: str, config: WarehouseConfig) -> None:
        self.name = name
        self.engine = config.engine
        self._config = config
        self._traffic = _traffic_of(name, self.engine.url, config.concurrency)
        self._connection: GuardedConnection | None = None
        self.unreachable: UnreachableError | None = None
        self._tables: dict[str, Table] = {}
        self._time_kinds: dict[tuple[str, TableColumn], TimeKind | None] = {}
        self._primary_keys: dict[str, list[str]] = {}
        self._functions: dict[str, list[Function] | None] = {}
        self._bound: dict[str, Any] = {}

    def bind(self, value: str | date, literal: str) -> str:
        """SQL that stands for a caller's value in this session's queries. Equal values get equal SQL."""
        if not self.engine.binds_values:
            return literal
        name = next((name for name, bound in self._bound.items() if repr(bound) == repr(value)), None)
        self._bound[name := name or f"hopwatch_{len(self._bound)}"] = value
        return f":{name}"

    def rows(self, sql: str, parameters: Parameters | None = None) -> Rows:
        """Each `:name` in the SQL is bound to the parameter of that name."""
        given = {**self._bound, **(parameters or {})}

        def fetch(connection: Any) -> Rows:
            marked, used = sql, set[str]()
            if given and ":" in sql:
                marks = {name: self.engine.placeholder(name, value) for name, value in given.items()}
                marked, used = with_placeholders(sql, self.engine.dialect, marks)
            return self.engine.fetch(connection, marked, {name: given[name] for name in used} or None)

        return self._ask(fetch)

    def catalog(self) -> list[CatalogEntry]:
        return self._ask(self.engine.catalog)

    def quote(self, name: str) -> str:
        return quote_name([name], self.engine.dialect)

    def literal(self, value: object, column: TableColumn) -> str:
        """YAML reads the code 404 as a number, which strict engines will not compare with a text."""
        if isinstance(value, int | float) and family_of(column.type) == "text":
            value = str(value).lower()
        return self.engine.literal(value, column)

    def table(self, name: str) -> Table:
        if name not in self._tables:
            found = self._ask(lambda connection: self.engine.find_table(connection, table_parts(name)))
            if found is None:
                raise WarehouseError(
                    f"the warehouse {self.name} has no table {name}, or our user may not see it"
                )
            sql = quote_name(found[0], self.engine.dialect)
            self._tables[name] = Table(name, sql, found[1], self.engine.pseudo_columns)
        return self._tables[name]

    def full_name(self, name: str) -> Sequence[str]:
        """With at least a schema, and as the catalog spells it if the table exists yet."""
        parts: Sequence[str] = table_parts(name)
        with suppress(WarehouseError):
            parts = self._spelled_parts(self.table(name))
        full = self.engine.full_name(parts)
        # What SQLite calls its one schema.
        return full if full[1:] else ["main", *full]

    def _spelled_parts(self, table: Table) -> list[str]:
        import sqlglot

        return [token.text for token in sqlglot.tokenize(table.sql, self.engine.dialect)[::2]]

    def time_kind(self, table: Table, column: TableColumn) -> TimeKind:
        if (table.sql, column) not in self._time_kinds:
            self._time_kinds[table.sql, column] = self._ask(
                lambda connection: self.engine.time_kind(
                    connection, table.sql, self.quote(column.name), column
                )
            )
        kind = self._time_kinds[table.sql, column]
        if kind is None:
            raise WarehouseError(
                f"{column.name} ({column.type}) holds no dates or times; choose another time_column"
            )
        return kind

    def primary_key(self, table: Table) -> list[str]:
        """Empty where the table has none, or the engine does not list it cheaply."""
        if table.sql not in self._primary_keys:
            self._primary_keys[table.sql] = []
            with suppress(WarehouseError):
                if query := self.engine.primary_key_query(self._spelled_parts(table)):
                    self._primary_keys[table.sql] = [name for (name,) in self.rows(query)]
        return self._primary_keys[table.sql]

    def view_definition(self, table: Table) -> str | None:
        """None for what is no view, and empty where our user may not read the definition."""
        rows = self.rows(self.engine.view_query(self._spelled_parts(table)))
        return str(rows[0][0] or "") if rows else None

    def functions(self, table: Table) -> list[Function] | None:
        """Those of the table's database. None if the warehouse will not list them."""
        if table.sql not in self._functions:
            self._functions[table.sql] = None
            with suppress(WarehouseError):
                query = self.engine.functions_query(self._spelled_parts(table))
                rows = self.rows(query) if query else []
                self._functions[table.sql] = [Function(*(cell or "" for cell in row)) for row in rows]
        return self._functions[table.sql]

    def try_to_connect(self) -> None:
        """Sets `unreachable` if it is. A login proves too little, since a pooler grants one by itself."""
        with suppress(UnreachableError):
            connection = self._connect()
            seconds = self.engine.answer_seconds(min(self._config.timeout, PING_TIMEOUT))
            try:
                connection.call(lambda opened: self.engine.fetch(opened, "SELECT 1"), seconds)
            except Exception as error:
                self._give_up(error)
            self._let_writers_in()

    def close(self) -> None:
        if self._connection is not None:
            connection, self._connection = self._connection, None
            self._traffic.close(connection)

    def _ask(self, work: Callable[[Any], T]) -> T:
        connection, queued_at = self._connect(), time.monotonic()
        with self._traffic.turns:
            if (silence := self._traffic.silence) and silence[0] > queued_at:
                # Or each caller in the queue would wait out the deadline in turn.
                self.close()
                self.unreachable = silence[1]
                raise self.unreachable
            started_at = time.monotonic()
            try:
                return connection.call(work, self.engine.answer_seconds(self._config.timeout))
            except Exception as error:
                # Drivers share no base error, and some leave the connection unusable after one.
                self.close()
                # A slow failure may be the driver's own timeout.
                if isinstance(error, NoAnswerError) or time.monotonic() - started_at > CONNECT_SECONDS:
                    self._require_answer()
                raise WarehouseError(self._reason(error)) from error
            finally:
                self._let_writers_in()

    def _let_writers_in(self) -> None:
        """Between two queries, a poll may wait minutes for the store or for another warehouse."""
        if self.engine.locks_out_writers:
            self.close()

    def _require_answer(self) -> None:
        """One slow query or lost connection is that check's error. It is an outage if a new one fails too."""
        self.try_to_connect()
        if self.unreachable:
            self._traffic.silence = time.monotonic(), self.unreachable
            raise self.unreachable

    def _connect(self) -> GuardedConnection:
        if self.unreachable:
            raise self.unreachable
        if self._connection is None:
            if (stuck := self._traffic.count_stuck()) >= MOST_STUCK:
                raise self._give_up(NoAnswerError(f"{stuck} earlier connections still wait for its answer"))
            self._connection = GuardedConnection(self.engine)
            try:
                self._connection.open(self._config.timeout)
            except Exception as error:
                raise self._give_up(error) from error
        return self._connection

    def _give_up(self, error: Exception) -> UnreachableError:
        """Remembered, so that twenty checks do not each wait out a deadline."""
        self.close()
        message = f"the warehouse {self.name} is unreachable: {self._reason(error)}"
        self.unreachable = UnreachableError(message, is_busy=isinstance(error, BusyError))
        return self.unreachable

    def _reason(self, error: Exception) -> str:
        text = redact(first_line(str(error))) or type(error).__name__
        password = self.engine.url.password
        return shorten(storable(text.replace(password, "***") if password else text), 500)


class Sessions:
    """At most one session per warehouse, opened when first asked for."""

    def __init__(self, warehouses: Mapping[str, WarehouseConfig]) -> None:
        self._warehouses = warehouses
        self.opened: dict[str, Session] = {}

    def __getitem__(self, name: str | None) -> Session:
        if name is None:
            raise WarehouseError("the dataset has no warehouse, so only what events report of it is known")
        if name not in self.opened:
            self.opened[name] = Session(name, self._warehouses[name])
        return self.opened[name]

    def close(self) -> None:
        for session in self.opened.values():
            session.close()


@dataclass
class _Traffic:
    """What all sessions on one warehouse share, since checks on other warehouses query it too."""

    turns: BoundedSemaphore
    # When it was last found to have stopped answering, by the monotonic clock.
    silence: tuple[float, UnreachableError] | None = None
    _closed: list[GuardedConnection] = field(default_factory=list)
    _lock: Lock = field(default_factory=Lock)

    def close(self, connection: GuardedConnection) -> None:
        connection.close()
        with self._lock:
            self._closed.append(connection)

    def count_stuck(self) -> int:
        with self._lock:
            self._closed = [connection for connection in self._closed if not connection.has_ended]
            return len(self._closed)


@cache
def _traffic_of(warehouse: str, url: URL, concurrency: int) -> _Traffic:
    return _Traffic(BoundedSemaphore(concurrency))
