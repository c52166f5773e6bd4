"""Measures what all of a table's checks need in one scan."""

from collections.abc import Sequence
from contextlib import suppress

from monitors.checks.target import Aggregate, Target
from monitors.warehouses.engine import WarehouseError

Wanted = Sequence[tuple[Target, Sequence[Aggregate]]]


def scan_once(wanted: Wanted) -> None:
    """A check that gets nothing from here asks for itself, so one bad expression spoils only its own."""
    if len(wanted) < 2 or _scan(wanted):
        return
    # A typo shows without reading a row, and should not cost every other check a scan of its own.
    sound = [each for each in wanted if _compiles(*each)]
    if 1 < len(sound) < len(wanted):
        _scan(sound)


def _compiles(target: Target, aggregates: Sequence[Aggregate]) -> bool:
    engine = target.session.engine
    columns = (engine.aggregate(each.function, each.argument, each.condition) for each in aggregates)
    with suppress(WarehouseError):
        target.select(", ".join(columns), "1 = 0")
        return True
    return False


def _scan(wanted: Wanted) -> bool:
    session, source = wanted[0][0].session, wanted[0][0].source
    scopes = list(dict.fromkeys(" AND ".join(target.scope) for target, _ in wanted))

    def column(target: Target, aggregate: Aggregate) -> str:
        condition = aggregate.condition
        if target.scope and len(scopes) > 1:
            # CASE, because AND does not promise to skip a condition that would fail outside the scope.
            scope = " AND ".join(target.scope)
            condition = f"(CASE WHEN {scope} THEN {condition} ELSE FALSE END)" if condition else scope
        return session.engine.aggregate(aggregate.function, aggregate.argument, condition)

    columns = {
        (index, each): column(target, each)
        for index, (target, aggregates) in enumerate(wanted)
        for each in aggregates
    }
    distinct = list(dict.fromkeys(columns.values()))
    # Keeps the engine's pruning of partitions, unless some check needs the whole table anyway.
    where = f" WHERE {' OR '.join(f'({each})' for each in scopes)}" if all(scopes) else ""
    with suppress(WarehouseError):
        (row,) = session.rows(f"SELECT {', '.join(distinct)} FROM {source}{where}")
        values = dict(zip(distinct, row, strict=True))
        for (index, aggregate), sql in columns.items():
            wanted[index][0].measured[aggregate] = values[sql]
        return True
    return False
