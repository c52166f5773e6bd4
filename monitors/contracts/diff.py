"""What differs between two versions of a contract, which differences break its users, and who they are."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from lineage.explore.impact import AffectedConsumer, AffectedDataset, Impact, impact_of
from lineage.graph.identity import datasets_declared_by, shown, spellings
from lineage.graph.schemas import same_type
from lineage.names import Name, name_parts
from lineage.settings import DeclaredDataset
from lineage.snapshot import Snapshot
from lineage.timestamps import format_duration
from monitors.config.sections import Config
from monitors.contracts.binding import bind
from monitors.contracts.compile.airflow_dq import TOLERANCES
from monitors.contracts.compile.classification import marks_column
from monitors.contracts.compile.draft import MistakeError, UnsupportedError, number_of, physical_name
from monitors.contracts.compile.schema import RULE_KEYS
from monitors.contracts.compile.service_levels import PROPERTIES, length_of
from monitors.contracts.contract import Contract, Node, nodes
from monitors.contracts.lint import read_contract, read_valid_contract
from monitors.contracts.registry import ContractVersion
from sql.errors import InputError, NotFoundError

BREAKING = ("table_removed", "column_removed", "type_changed", "newly_required", "newly_unique")
# It breaks no reader, but data that passed yesterday may fail today.
TIGHTENED = "tightened"
# Data that passed still passes, but a reader may have relied on the promise.
LOOSENED = (
    *("no_longer_required", "no_longer_unique", "no_longer_typed", "no_longer_classified"),
    *("rule_removed", "sla_removed", "retired"),
)
# They may promise more or less.
CHANGED = ("rule_changed", "sla_changed", "setting_changed")
# The keys that decide where and how rules run, or what is masked.
_SETTINGS = ("customProperties", "servers", "dataset", "classification")
_COMPARED_APART = ("schema", "quality", "slaProperties")

# The kind, the column and the message.
_Difference = tuple[str, str | None, str]

# The keys of one group stand in for one another. Upper limits come first, then lower ones.
CEILINGS = (
    ("mustBeLessThan", "mustBeLessOrEqualTo", "mustBe"),
    ("maximum", "exclusiveMaximum"),
    *((key,) for key in ("maxLength", "tolerancePercent", "sigma", *TOLERANCES)),
)
FLOORS = (
    ("mustBeGreaterThan", "mustBeGreaterOrEqualTo", "mustBeAtLeast"),
    ("minimum", "exclusiveMinimum"),
    ("minLength",),
)
EXCLUSIVE = ("mustBeLessThan", "mustBeGreaterThan", "exclusiveMaximum", "exclusiveMinimum")
VALUE_LISTS = ("validValues", "allowedValues")

NO_NULLS = ("notNull", "nullValues", "nullCount")
NO_DUPLICATES = ("unique", "duplicateValues", "duplicateCount")
_OUTLINED = ("name", "physicalName", "logicalType", "physicalType", "required", "unique", "quality")
_STRUCTURE = ("properties", "items", "primaryKey", "primaryKeyPosition")


@dataclass(frozen=True)
class ContractChange:
    kind: str
    table: str | None
    column: str | None
    breaking: bool
    message: str
    # Whom a breaking change hits.
    downstream: list[AffectedDataset] = field(default_factory=list)
    consumers: list[AffectedConsumer] = field(default_factory=list)


@dataclass(frozen=True)
class ContractDiff:
    # Null for a new contract.
    old: str | None
    new: str
    breaking: bool
    changes: list[ContractChange]
    owners: list[str]
    # Why the list of those who are hit may be incomplete.
    gaps: list[str]


@dataclass
class ColumnOutline:
    # A nested one is `address.city`, or `tags[]`.
    name: str
    logical_type: str | None
    physical_type: str | None
    required: bool
    unique: bool
    details: Node


@dataclass
class TableOutline:
    name: str
    # By name in lower case.
    columns: dict[str, ColumnOutline] = field(default_factory=dict)
    # The sets of several columns that are unique together.
    keys: list[frozenset[str]] = field(default_factory=list)
    # By column and label.
    rules: dict[tuple[str | None, str], list[Node]] = field(default_factory=dict)
    details: Node = field(default_factory=dict)

    @property
    def unique_sets(self) -> list[frozenset[str]]:
        return self.keys + [frozenset([key]) for key, column in self.columns.items() if column.unique]


def compare(
    snapshot: Snapshot, config: Config, old: ContractVersion | None, new: ContractVersion
) -> ContractDiff:
    before = read_contract(old.text, old.source) if old else None
    changes, owners, gaps = changes_between(before, read_valid_contract(new.text, new.source)), set(), []
    for index, change in enumerate(changes):
        if not (old and change.breaking and change.table):
            continue
        datasets = _datasets(snapshot, config, old, change.table)
        if not datasets:
            gaps.append(f"No event names {change.table}, so what reads it is not known.")
            continue
        impacts = [_impact(snapshot, dataset, change.column, gaps) for dataset in datasets]
        downstream = [dataset for impact in impacts for dataset in impact.datasets]
        consumers = [consumer for impact in impacts for consumer in impact.consumers]
        changes[index] = replace(change, downstream=downstream, consumers=consumers)
        owners |= {owner for impact in impacts for owner in impact.owners}
    breaking = any(change.breaking for change in changes)
    return ContractDiff(
        old.source if old else None, new.source, breaking, changes, sorted(owners), list(dict.fromkeys(gaps))
    )


def changes_between(old: Contract | None, new: Contract) -> list[ContractChange]:
    """The breaking ones come first, and then the tightened."""
    before, after = _outline(old) if old else [], _outline(new)
    found: list[tuple[str | None, _Difference]] = []
    for table, successor in _paired(before, after):
        if table and successor:
            found += [(table.name, change) for change in _table_changes(table, successor)]
        elif table:
            found.append((table.name, ("table_removed", None, f"The table {table.name} is removed.")))
        elif successor:
            found.append((successor.name, ("table_added", None, f"The table {successor.name} is added.")))
    found += _unmasked(old, new, after) if old else ()
    found += [(None, change) for change in (_contract_changes(old.document, new.document) if old else ())]
    changes = [
        ContractChange(kind, table, column, kind in BREAKING, text) for table, (kind, column, text) in found
    ]
    return sorted(changes, key=lambda change: (not change.breaking, change.kind != TIGHTENED))


def _datasets(snapshot: Snapshot, config: Config, version: ContractVersion, table: str) -> list[Name]:
    """Without a warehouse to place it in, a table is every dataset whose name ends so."""
    declared, parts = DeclaredDataset(table), name_parts(table)
    with suppress(InputError):
        bound = bind(version, config)
        full = next(
            (name for name in bound.compiled.tables if name_parts(name)[-len(parts) :] == parts), table
        )
        declared = DeclaredDataset(full, config.warehouses[bound.warehouse].dataset_name(full))
    return sorted(
        dataset for dataset in datasets_declared_by(snapshot, declared) if spellings(snapshot, dataset)
    )


def _impact(snapshot: Snapshot, dataset: Name, column: str | None, gaps: list[str]) -> Impact:
    # Lineage may know a nested field only by the column that holds it.
    for name in (column, re.split(r"[.\[]", column)[0]) if column else ():
        with suppress(NotFoundError):
            return impact_of(snapshot, dataset, name)
    impact = impact_of(snapshot, dataset)
    if column and impact.datasets:
        gaps.append(
            f"No event names {shown(snapshot, dataset).name}.{column}, "
            "so all readers of its table are listed."
        )
    return impact


def _paired(
    before: list[TableOutline], after: list[TableOutline]
) -> Iterator[tuple[TableOutline | None, TableOutline | None]]:
    """`orders` and `public.orders` are one table, unless either has a closer match."""
    names = [name_parts(earlier.name) for earlier in before]
    left = list(after)
    for table in before:
        own = name_parts(table.name)
        exact = (later for later in left if name_parts(later.name) == own)
        near = (
            later
            for later in left
            if (other := name_parts(later.name)) not in names and own[-len(other) :] == other[-len(own) :]
        )
        successor = next(exact, None) or next(near, None)
        left = [later for later in left if later is not successor]
        yield table, successor
    yield from ((None, later) for later in left)


def _table_changes(old: TableOutline, new: TableOutline) -> Iterator[_Difference]:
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
            versions = (table.rules.get((column_key, label), []) for table in (old, new))
            kind, words = _unless_tightened(f"rule_{verb}", verb, map(_tightened_rule, *versions))
            yield kind, column_key, f"The rule {label} on {place} is {words}."
    for key, verb in _differences(old.details, new.details):
        yield _detail_kind(key, verb, old.details.get(key)), None, f"`{key}` of {old.name} is {verb}."


def _column_changes(old: ColumnOutline, new: ColumnOutline, label: str) -> Iterator[_Difference]:
    types = [(old.physical_type, new.physical_type), (old.logical_type, new.logical_type)]
    differing = [(was, now) for was, now in types if not _is_same(was, now)]
    if changed := next((pair for pair in differing if all(pair)), None):
        yield "type_changed", old.name, f"{label} changes from {changed[0]} to {changed[1]}."
    elif differing:
        was, now = differing[0]
        said = f"is now declared as {now}" if now else f"is no longer declared as {was}"
        yield "detail_changed" if now else "no_longer_typed", old.name, f"{label} {said}."
    if new.required and not old.required:
        yield "newly_required", old.name, f"{label} is now required."
    if old.required and not new.required:
        yield "no_longer_required", old.name, f"{label} may now be null."
    for key, verb in _differences(old.details, new.details):
        tighter = [_tightened_rule({key: old.details.get(key)}, {key: new.details.get(key)})]
        kind, words = _unless_tightened(_detail_kind(key, verb, old.details.get(key)), verb, tighter)
        yield kind, old.name, f"`{key}` of {label} is {words}."


def _key_changes(old: TableOutline, new: TableOutline) -> Iterator[_Difference]:
    for kind, has, lacks, words in (
        ("newly_unique", new, old, "must now be unique"),
        ("no_longer_unique", old, new, "may now repeat"),
    ):
        for key in dict.fromkeys(has.unique_sets):
            # Columns that hold a key are unique already, and a column that comes or goes is a change itself.
            if not any(other <= key for other in lacks.unique_sets) and key & lacks.columns.keys():
                names = [column.name for lower, column in has.columns.items() if lower in key]
                label = f"{old.name}.{names[0]}" if len(key) == 1 else f"({', '.join(names)}) of {old.name}"
                yield kind, names[0] if len(key) == 1 else None, f"{label} {words}."


def _contract_changes(old: Node, new: Node) -> Iterator[_Difference]:
    before, after = _levels(old), _levels(new)
    for label, verb in _differences(before, after):
        tighter = map(_tightened_service_level, before.get(label, []), after.get(label, []))
        kind, words = _unless_tightened(f"sla_{verb}", verb, tighter)
        yield kind, None, f"The service level {label} is {words}."
    for key, verb in _differences(old, new):
        if key == "status" and str(new.get(key)).lower() == "retired":
            yield "retired", None, "The contract is retired, so none of its rules is monitored."
        elif key not in _COMPARED_APART:
            yield _detail_kind(key, verb, old.get(key)), None, f"`{key}` is {verb}."


def _detail_kind(key: str, verb: str, was: object) -> str:
    if key.partition(".")[0] in RULE_KEYS:
        return f"rule_{verb}"
    return "setting_changed" if key in _SETTINGS or marks_column(key, was) else "detail_changed"


def _unmasked(old: Contract, new: Contract, tables: list[TableOutline]) -> Iterator[tuple[str, _Difference]]:
    def masked(contract: Contract, table: str) -> set[str]:
        plans = (plan for plan in contract.plans if plan.table == table)
        return {name.lower() for plan in plans for name in plan.settings.get("masked_columns", ())}

    for table in tables:
        lost = masked(old, table.name) - masked(new, table.name)
        for name in (column.name for key, column in table.columns.items() if key in lost):
            yield table.name, ("no_longer_classified", name, f"{table.name}.{name} is no longer classified.")


def _unless_tightened(kind: str, verb: str, tighter: Iterable[list[str]]) -> tuple[str, str]:
    limits = [limit for found in tighter for limit in found]
    return (TIGHTENED, f"tightened: {'; '.join(limits)}") if limits else (kind, verb)


def _levels(document: Node) -> dict[str, list[Node]]:
    levels: dict[str, list[Node]] = {}
    for level in nodes(document, "slaProperties"):
        label = (
            f"{level.get('property')} of {level['element']}"
            if level.get("element")
            else level.get("property")
        )
        levels.setdefault(str(label), []).append(level)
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


def _tightened_rule(old: Node, new: Node) -> list[str]:
    """Each limit that is stricter, in words."""
    before, after = _flat(old), _flat(new)
    if before.get("unit") != after.get("unit"):
        return []
    found = [words for keys in CEILINGS for words in _moved(before, after, keys, outward=1)]
    found += [words for keys in FLOORS for words in _moved(before, after, keys, outward=-1)]
    for key in VALUE_LISTS:
        was, now = before.get(key, ()), after.get(key, ())
        are_lists = isinstance(was, list) and isinstance(now, list)
        if are_lists and (gone := [value for value in was if value not in now]):
            found.append(f"{key} no longer has {', '.join(map(str, gone[:5]))}")
    return found


def _tightened_service_level(old: Node, new: Node) -> list[str]:
    with suppress(MistakeError, UnsupportedError):
        if kind := PROPERTIES.get(str(new.get("property")).lower()):
            was, now = length_of(old, kind), length_of(new, kind)
            if now > was if kind == "retention" else now < was:
                return [f"from {format_duration(was)} to {format_duration(now)}"]
    return []


def _moved(before: Node, after: Node, keys: tuple[str, ...], outward: int) -> Iterator[str]:
    def reach(settings: Node, key: str) -> tuple[float, bool]:
        return outward * number_of(settings[key], key), key not in EXCLUSIVE

    was, now = (next((key for key in keys if key in side), None) for side in (before, after))
    with suppress(MistakeError):
        if was and now and reach(after, now) < reach(before, was):
            yield f"from {was} {before[was]} to {'' if now == was else f'{now} '}{after[now]}"


def _flat(node: Node) -> dict[str, Any]:
    """Limits lie at several depths, as under `arguments` or `implementation`."""
    flat = dict(node)
    for inner in node.values():
        flat |= _flat(inner) if isinstance(inner, dict) else {}
    if isinstance(ends := flat.get("mustBeBetween"), list):
        flat |= zip(("mustBeGreaterThan", "mustBeLessThan"), ends, strict=False)
    return flat


def _outline(contract: Contract) -> list[TableOutline]:
    objects, names = nodes(contract.document, "schema"), contract.tables
    tables = {name: TableOutline(name) for name in names}
    for node in objects:
        own = physical_name(node)
        # airflow-dq's `dataset` puts every object on one table.
        alike = (name for name in names if len(names) == 1 or f".{name}".endswith(f".{own}"))
        name = next(alike, own)
        _add_object(tables.setdefault(name, TableOutline(name)), node)
    for table in list(tables.values())[:1]:
        _add_rules(table, contract.document, None)
    return list(tables.values())


def _add_object(table: TableOutline, node: Node) -> None:
    properties, key = list(_flattened(node, "")), []
    for name, prop in properties:
        is_key = prop.get("primaryKey") is True
        key += [name.lower()] * is_key
        types = prop.get("logicalType"), prop.get("physicalType")
        flags = is_key or prop.get("required") is True, prop.get("unique") is True
        table.columns[name.lower()] = ColumnOutline(name, *types, *flags, _details(prop))
    _add_key(table, key)
    table.details |= _details(node)
    for column, holder in ((None, node), *properties):
        _add_rules(table, holder, column)


def _flattened(node: Node, prefix: str) -> Iterator[tuple[str, Node]]:
    for prop in nodes(node, "properties"):
        name = prefix + physical_name(prop)
        while True:
            yield name, prop
            yield from _flattened(prop, f"{name}.")
            if not isinstance(prop.get("items"), dict):
                break
            name, prop = f"{name}[]", prop["items"]


def _add_rules(table: TableOutline, holder: Node, column: str | None) -> None:
    for rule in nodes(holder, "quality"):
        inner = _mapping(rule.get("implementation"))
        kind = inner.get("rule") or rule.get("metric") or rule.get("rule") or rule.get("type")
        arguments = _mapping(inner.get("params") or rule.get("params") or rule.get("arguments"))
        on = column or inner.get("property")
        label = str(rule.get("id") or rule.get("name") or arguments.get("name") or kind)
        table.rules.setdefault((on and str(on).lower(), label), []).append(rule)
        if not _tolerates_none(rule, kind):
            continue
        if kind in NO_NULLS and (found := table.columns.get(str(on).lower())):
            found.required = True
        elif kind in NO_DUPLICATES:
            together = [on] if on else arguments.get("properties") or []
            _add_key(table, [str(name).lower() for name in together])


def _tolerates_none(rule: Node, kind: object) -> bool:
    return kind in ("notNull", "unique") or 0 in (rule.get("mustBe"), rule.get("mustBeLessOrEqualTo"))


def _add_key(table: TableOutline, columns: list[str]) -> None:
    if len(columns) > 1:
        table.keys.append(frozenset(columns))
    elif columns and columns[0] in table.columns:
        table.columns[columns[0]].unique = True


def _details(node: Node) -> Node:
    details = {str(key): value for key, value in node.items() if key not in (*_OUTLINED, *_STRUCTURE)}
    # Each option is a rule of its own, so that a tightened one cannot hide a dropped one.
    for key, value in _mapping(details.pop("logicalTypeOptions", None)).items():
        group = next((keys[0] for keys in (*CEILINGS, *FLOORS) if key in keys), key)
        details.setdefault(f"logicalTypeOptions.{group}", {})[key] = value
    return details


def _mapping(value: object) -> Node:
    return value if isinstance(value, dict) else {}
