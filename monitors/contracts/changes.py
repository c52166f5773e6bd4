"""What differs between two versions of a contract, and which differences break its users."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from lineage.explore.impact import AffectedConsumer, AffectedDataset
from lineage.graph.schemas import same_type
from lineage.names import name_parts
from monitors.contracts.contract import Contract, Node
from monitors.contracts.outline import ColumnOutline, TableOutline, nodes, outline
from monitors.contracts.tightening import tightened_rule, tightened_service_level

BREAKING = ("table_removed", "column_removed", "type_changed", "newly_required", "newly_unique")
# No reader is harmed by it, but data that passed yesterday may fail today.
TIGHTENED = "tightened"
_COMPARED_APART = ("schema", "quality", "slaProperties")

# The kind, the column and the message.
Found = tuple[str, str | None, str]


@dataclass(frozen=True)
class Change:
    kind: str
    table: str | None
    column: str | None
    breaking: bool
    message: str
    # Whom a breaking change hits.
    downstream: list[AffectedDataset] = field(default_factory=list)
    consumers: list[AffectedConsumer] = field(default_factory=list)


def changes_between(old: Contract | None, new: Contract) -> list[Change]:
    """The breaking ones come first, and then the tightened."""
    before, after = outline(old) if old else [], outline(new)
    found: list[tuple[str | None, Found]] = []
    for table, successor in _paired(before, after):
        if table and successor:
            found += [(table.name, each) for each in _table_changes(table, successor)]
        elif table:
            found.append((table.name, ("table_removed", None, f"The table {table.name} is removed.")))
        elif successor:
            found.append((successor.name, ("table_added", None, f"The table {successor.name} is added.")))
    found += [(None, each) for each in (_contract_changes(old.document, new.document) if old else ())]
    changes = [Change(kind, table, column, kind in BREAKING, text) for table, (kind, column, text) in found]
    return sorted(changes, key=lambda each: (not each.breaking, each.kind != TIGHTENED))


def _paired(
    before: list[TableOutline], after: list[TableOutline]
) -> Iterator[tuple[TableOutline | None, TableOutline | None]]:
    """`orders` and `public.orders` are one table, unless either has a closer match."""
    names = [name_parts(each.name) for each in before]
    left = list(after)
    for table in before:
        own = name_parts(table.name)
        exact = (each for each in left if name_parts(each.name) == own)
        near = (
            each
            for each in left
            if (other := name_parts(each.name)) not in names and own[-len(other) :] == other[-len(own) :]
        )
        successor = next(exact, None) or next(near, None)
        left = [each for each in left if each is not successor]
        yield table, successor
    yield from ((None, each) for each in left)


def _table_changes(old: TableOutline, new: TableOutline) -> Iterator[Found]:
    for key, column in old.columns.items():
        if key in new.columns:
            yield from _column_changes(column, new.columns[key], f"{old.name}.{column.name}")
        elif _parent(key) in (None, *new.columns):
            yield "column_removed", column.name, f"{old.name}.{column.name} is removed."
    for key, column in new.columns.items():
        if key not in old.columns and _parent(key) in (None, *old.columns):
            kind, how = ("newly_required", ", and required") if column.required else ("column_added", "")
            yield kind, column.name, f"{old.name}.{column.name} is added{how}."
    yield from _key_changes(old, new)
    gone = old.columns.keys() - new.columns.keys()
    for (column_key, label), verb in _differences(old.rules, new.rules):
        if column_key not in gone:
            place = f"{old.name}.{column_key}" if column_key else old.name
            versions = (each.rules.get((column_key, label), []) for each in (old, new))
            kind, words = _unless_tightened(f"rule_{verb}", verb, map(tightened_rule, *versions))
            yield kind, column_key, f"The rule {label} on {place} is {words}."
    for key, verb in _differences(old.details, new.details):
        yield "detail_changed", None, f"`{key}` of {old.name} is {verb}."


def _column_changes(old: ColumnOutline, new: ColumnOutline, label: str) -> Iterator[Found]:
    types = [(old.physical_type, new.physical_type), (old.logical_type, new.logical_type)]
    differing = [(was, now) for was, now in types if not _is_same(was, now)]
    if changed := next((pair for pair in differing if all(pair)), None):
        yield "type_changed", old.name, f"{label} changes from {changed[0]} to {changed[1]}."
    elif differing:
        was, now = differing[0]
        said = f"is now declared as {now}" if now else f"is no longer declared as {was}"
        yield "detail_changed", old.name, f"{label} {said}."
    if new.required and not old.required:
        yield "newly_required", old.name, f"{label} is now required."
    if old.required and not new.required:
        yield "no_longer_required", old.name, f"{label} may now be null."
    for key, verb in _differences(old.details, new.details):
        tighter = [tightened_rule({key: old.details.get(key)}, {key: new.details.get(key)})]
        kind, words = _unless_tightened("detail_changed", verb, tighter)
        yield kind, old.name, f"`{key}` of {label} is {words}."


def _key_changes(old: TableOutline, new: TableOutline) -> Iterator[Found]:
    for kind, has, lacks, words in (
        ("newly_unique", new, old, "must now be unique"),
        ("no_longer_unique", old, new, "may now repeat"),
    ):
        for key in dict.fromkeys(has.unique_sets):
            # Columns that hold a key are unique already, and a column that comes or goes is a change itself.
            if not any(each <= key for each in lacks.unique_sets) and key & lacks.columns.keys():
                names = [each.name for lower, each in has.columns.items() if lower in key]
                label = f"{old.name}.{names[0]}" if len(key) == 1 else f"({', '.join(names)}) of {old.name}"
                yield kind, names[0] if len(key) == 1 else None, f"{label} {words}."


def _contract_changes(old: Node, new: Node) -> Iterator[Found]:
    before, after = _levels(old), _levels(new)
    for label, verb in _differences(before, after):
        tighter = map(tightened_service_level, before.get(label, []), after.get(label, []))
        kind, words = _unless_tightened(f"sla_{verb}", verb, tighter)
        yield kind, None, f"The service level {label} is {words}."
    for key, verb in _differences(old, new):
        if key not in _COMPARED_APART:
            yield "detail_changed", None, f"`{key}` is {verb}."


def _unless_tightened(kind: str, verb: str, tighter: Iterable[list[str]]) -> tuple[str, str]:
    limits = [each for found in tighter for each in found]
    return (TIGHTENED, f"tightened: {'; '.join(limits)}") if limits else (kind, verb)


def _levels(document: Node) -> dict[str, list[Node]]:
    levels: dict[str, list[Node]] = {}
    for each in nodes(document.get("slaProperties")):
        label = (
            f"{each.get('property')} of {each['element']}" if each.get("element") else each.get("property")
        )
        levels.setdefault(str(label), []).append(each)
    return levels


def _differences(old: Mapping[Any, Any], new: Mapping[Any, Any]) -> Iterator[tuple[Any, str]]:
    for key in {**old, **new}:
        if old.get(key) != new.get(key):
            yield key, "added" if key not in old else "removed" if key not in new else "changed"


def _parent(column: str) -> str | None:
    return column[:-2] if column.endswith("[]") else column.rpartition(".")[0] or None


def _is_same(was: str | None, now: str | None) -> bool:
    """`int4` and `INTEGER` are one type."""
    return same_type(str(was), str(now)) if was and now else not (was or now)
