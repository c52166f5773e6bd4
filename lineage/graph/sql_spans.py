"""The spans of dates that a run's SQL reads of each table, and those that it writes. Where in doubt, none."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from lineage.facts import DataInterval
from lineage.graph.sql_conditions import MIRRORED, conditions_of, ctes_in, parts_of, simplify
from lineage.graph.sql_dates import has_date, moment_of, solved
from lineage.graph.sql_inputs import dotted, statements_in, tables_in
from lineage.timestamps import EARLIEST, LATEST

# Each runs from its start to just before its end.
Spans = list[DataInterval]

ALWAYS = DataInterval(EARLIEST, LATEST)
# A bound further from the logical date than this is a constant, such as the end of time.
FURTHEST = timedelta(days=100)
# CTEs that each read the one before twice, with other dates, have exponentially many paths.
MOST_PATHS = 2000


@dataclass(frozen=True)
class Filter:
    """What a query's conditions say of one table's columns."""

    logical_date: datetime
    bounds: dict[str, Spans] = field(default_factory=dict)
    # The columns of conditions that were not understood, which may hold the other bound.
    doubted: frozenset[str] = frozenset()
    # Those that equal a date in some unknown way, and so are more likely to date the table than any range.
    equated: frozenset[str] = frozenset()
    has_other_dates: bool = False

    def narrowed(self, query: Any, source: Any) -> "Filter":
        """By the conditions of a query, in which `source` stands for the table."""
        from sqlglot import exp

        own = ("", source.alias_or_name.lower())

        def name(column: Any) -> str:
            table = column.table.lower()
            return column.name.lower() if table in own else f"{table}.{column.name.lower()}"

        def columns(conditions: Iterable[Any]) -> set[str]:
            return {name(column) for condition in conditions for column in condition.find_all(exp.Column)}

        bounds, unread = dict(self.bounds), []
        for condition in conditions_of(query):
            if bound := _bound(condition):
                bounds[name(bound[0])] = _common(bounds.get(name(bound[0]), [ALWAYS]), bound[1])
            else:
                unread.append(condition)
        equalities = [condition for condition in unread if condition.key == "eq"]
        for sides in ((equality.this, equality.expression) for equality in equalities):
            if all(side.key == "column" for side in sides) and bounds.keys() & set(map(name, sides)):
                shared = _common(*(bounds.get(name(side), [ALWAYS]) for side in sides))
                bounds |= dict.fromkeys(map(name, sides), shared)
        equated = columns(pair for pair in equalities if moment_of(pair.this) or moment_of(pair.expression))
        return Filter(
            self.logical_date,
            {column: spans for column, spans in bounds.items() if "." not in column},
            self.doubted | columns(condition for condition in unread if condition.key not in ("not", "is")),
            self.equated | {column for column in equated if "." not in column},
            self.has_other_dates or any(map(has_date, unread)),
        )

    def column(self, partition_column: str | None = None) -> str | None:
        """The likeliest to date the table: its partition column, one with two bounds, then the latest."""
        ranked = []
        for column, spans in self.bounds.items():
            if not spans:
                continue
            start, end, is_partition = spans[0].start, spans[-1].end, column == partition_column
            has_end = end < self.logical_date + FURTHEST
            is_closed = has_end and start > EARLIEST
            is_near = abs((end if has_end else start) - self.logical_date) < FURTHEST
            if self.equated and column not in self.equated and not (is_partition and is_closed):
                continue
            if is_closed or (is_near and column not in self.doubted and not self.has_other_dates):
                # A start alone may be a constant, which only spares the warehouse old partitions.
                ranked.append((is_closed or (is_partition and has_end), is_partition, start, end, column))
        return max(ranked)[-1] if ranked else None

    def spans(self, partition_column: str | None = None) -> Spans:
        return self.bounds.get(self.column(partition_column) or "", [])


@dataclass
class Dates:
    """Tables go by their dotted names. No spans means that the dates are not known."""

    read: dict[str, list[Filter]] = field(default_factory=dict)
    # The rows that it deletes in order to write them again.
    replaced: dict[str, list[Filter]] = field(default_factory=dict)
    # The dates of the rows that it makes: those that it puts on them, or else those that they had.
    written: Spans = field(default_factory=list)


@lru_cache(maxsize=2048)
def dates_in(text: str, dialect: str, logical_date: datetime) -> Dates:
    dates, unfiltered = Dates(), Filter(logical_date)
    try:
        for statement in statements_in(text, dialect):
            simplify(statement)
            tables, read = tables_in(statement), []
            by_name = defaultdict(list)
            for table in tables:
                by_name[dotted(table).lower()].append(table)
            ctes = ctes_in(statement)
            for table in tables:
                cte = ctes.get(dotted(table).lower())
                # A CTE may take the name of the table that it reads.
                if table.parent_select and (cte is None or _is_inside(table, cte)):
                    filters = list(_filters_on(table, unfiltered, by_name))
                    dates.read.setdefault(dotted(table), []).extend(filters)
                    read += [span for found in filters for span in found.spans()]
                elif statement.key == "delete" and table is statement.this:
                    deleted = unfiltered.narrowed(statement, table)
                    # Deleting all before some date only expires old rows.
                    if all(span.start > EARLIEST for span in deleted.spans()):
                        dates.replaced.setdefault(dotted(table), []).append(deleted)
            dates.written += _written_by(statement, read, logical_date)
    except (ValueError, OverflowError, RecursionError, AttributeError, LookupError, TypeError):
        # The parser lets some calls pass without their arguments.
        return Dates()
    return dates


def _filters_on(table: Any, unfiltered: Filter, by_name: dict[str, list[Any]]) -> Iterator[Filter]:
    """Follows a table out through subqueries and CTEs, for as long as their filters narrow what it gives."""
    waiting, seen = [(table, unfiltered)], set()
    while waiting:
        source, inner = waiting.pop()
        select = source.parent_select
        found = inner.narrowed(select, source)
        path = (id(select), *((column, *spans) for column, spans in found.bounds.items()), found.column())
        if path in seen:
            continue
        seen.add(path)
        if len(seen) > MOST_PATHS:
            raise OverflowError
        readers = _readers(select, by_name)
        if readers and not (found.column() and _mixes_dates(select, found)):
            waiting += [(reader, found) for reader in readers]
        else:
            yield found


def _mixes_dates(select: Any, found: Filter) -> bool:
    """If so, a later filter picks among its results and not among the table's rows."""
    from sqlglot import exp

    is_summed = any(value.find(exp.AggFunc) for value in select.expressions)
    is_by_date = any(
        value.key == "column" and value.name.lower() in found.bounds for value in select.expressions
    )
    return bool(select.find(exp.Window)) or (is_summed and not is_by_date)


def _is_inside(node: Any, query: Any) -> bool:
    while node and node is not query:
        node = node.parent
    return node is query


def _readers(select: Any, by_name: dict[str, list[Any]]) -> list[Any]:
    """Where the query stands in the FROM of another."""
    from sqlglot import exp

    outer = select.parent
    while isinstance(outer, exp.SetOperation):
        outer = outer.parent
    found: list[Any] = [outer] if isinstance(outer, exp.Subquery) else []
    if isinstance(outer, exp.CTE):
        found = by_name[outer.alias.lower()]
    return [node for node in found if isinstance(node.parent, exp.From | exp.Join) and node.parent_select]


def _bound(condition: Any) -> tuple[Any, Spans] | None:
    """The column that the condition holds to some dates, and those dates."""
    kind, side = condition.key, condition.this
    if kind == "or":
        parts = parts_of(condition, "or")
        bounds = [bound for part in parts if (bound := _bound(part))]
        is_whole = len(bounds) == len(parts) and len({bound[0] for bound in bounds}) == 1
        return (bounds[0][0], _union(span for _, spans in bounds for span in spans)) if is_whole else None
    if kind == "and":
        bounds = [bound for part in parts_of(condition, "and") if (bound := _bound(part))]
        is_pair = len(bounds) == 2 and bounds[0][0] == bounds[1][0]
        return (bounds[0][0], _common(bounds[0][1], bounds[1][1])) if is_pair else None
    if kind == "between":
        values = [condition.args["low"], condition.args["high"]]
    elif kind == "in":
        values = condition.expressions
    elif kind in MIRRORED and moment_of(side):
        kind, side, values = MIRRORED[kind], condition.expression, [side]
    elif kind in MIRRORED:
        values = [condition.expression]
    else:
        return None
    moments = [moment for value in values if (moment := moment_of(value))]
    solution = solved(side, moments) if moments and len(moments) == len(values) else None
    if solution is None:
        return None
    side, spans = solution
    first, last = spans[0], spans[-1]
    ranges = {
        "between": DataInterval(first.start, last.end),
        "gte": DataInterval(first.start, LATEST),
        "gt": DataInterval(first.end, LATEST),
        "lte": DataInterval(EARLIEST, first.end),
        "lt": DataInterval(EARLIEST, first.start),
    }
    return side, [ranges[kind]] if kind in ranges else _union(spans)


def _union(spans: Iterable[DataInterval]) -> Spans:
    """In order and without overlaps. Days that only touch stay apart."""
    merged: Spans = []
    for span in sorted(spans):
        if merged and span.start < merged[-1].end:
            merged[-1] = DataInterval(merged[-1].start, max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return merged


def _common(these: Spans, those: Spans) -> Spans:
    """Each is in order and without overlaps."""
    shared, reached = [], EARLIEST
    for span in sorted((*these, *those)):
        if span.start < min(reached, span.end):
            shared.append(DataInterval(span.start, min(reached, span.end)))
        reached = max(reached, span.end)
    return shared


def _written_by(statement: Any, read: Spans, near: datetime) -> Spans:
    from sqlglot import exp

    values = [column for select in statement.find_all(exp.Select) for column in select.expressions]
    values += [pair for part in statement.find_all(exp.Partition) for pair in part.expressions]
    # Of several dates on a row, such as its month and its day, an upsert goes by those in its key.
    values = [value for value in _key_values(statement) if moment_of(value)] or values
    moments = (moment_of(value.expression if value.key == "eq" else value) for value in values)
    if stamps := [moment.span for moment in moments if moment and abs(moment.at - near) < FURTHEST]:
        return stamps
    if any(has_date(value) or value.find(exp.Max, exp.Min) for value in values):
        # It may date its rows by that.
        return []
    outermost = statement.find(exp.Select)
    source = outermost and outermost.args.get("from_")
    return (Filter(near).narrowed(outermost, source.this).spans() if source else []) or read


def _key_values(statement: Any) -> list[Any]:
    from sqlglot import exp

    conflict = statement.args.get("conflict")
    keys = conflict.args.get("conflict_keys") if conflict else [statement.args.get("on")]
    names = {name.name.lower() for key in keys or () if key for name in key.find_all(exp.Identifier)}
    select = statement.find(exp.Select)
    values = select.expressions if select else []
    listed = statement.this.expressions if isinstance(statement.this, exp.Schema) else values
    return [value for name, value in zip(listed, values, strict=False) if name.alias_or_name.lower() in names]
