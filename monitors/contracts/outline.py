"""What a contract promises about its tables and columns, in a form that can be compared."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from monitors.contracts.compiling import compile_contract
from monitors.contracts.contract import Contract, Node

NO_NULLS = ("notNull", "nullValues", "nullCount")
NO_DUPLICATES = ("unique", "duplicateValues", "duplicateCount")
_COMPARED_APART = ("name", "physicalName", "logicalType", "physicalType", "required", "unique", "quality")
_STRUCTURE = ("properties", "items", "primaryKey", "primaryKeyPosition")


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
        return self.keys + [frozenset([key]) for key, each in self.columns.items() if each.unique]


def outline(contract: Contract) -> list[TableOutline]:
    objects, names = nodes(contract.document.get("schema")), compile_contract(contract).tables
    tables = {name: TableOutline(name) for name in names}
    for each in objects:
        own = str(each.get("physicalName") or each.get("name"))
        # airflow-dq's `dataset` puts every object on one table.
        name = names[0] if len(names) == 1 else next((n for n in names if f".{n}".endswith(f".{own}")), own)
        _add_object(tables.setdefault(name, TableOutline(name)), each)
    for table in list(tables.values())[:1]:
        _add_rules(table, contract.document, None)
    return list(tables.values())


def nodes(value: object) -> list[Node]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _add_object(table: TableOutline, node: Node) -> None:
    properties, key = list(_flattened(node, "")), []
    for name, each in properties:
        is_key = each.get("primaryKey") is True
        key += [name.lower()] * is_key
        types = each.get("logicalType"), each.get("physicalType")
        promises = is_key or each.get("required") is True, each.get("unique") is True
        table.columns[name.lower()] = ColumnOutline(name, *types, *promises, _details(each))
    _add_key(table, key)
    table.details |= _details(node)
    for column, holder in ((None, node), *properties):
        _add_rules(table, holder, column)


def _flattened(node: Node, prefix: str) -> Iterator[tuple[str, Node]]:
    for each in nodes(node.get("properties")):
        name = prefix + str(each.get("physicalName") or each.get("name"))
        while True:
            yield name, each
            yield from _flattened(each, f"{name}.")
            if not isinstance(each.get("items"), dict):
                break
            name, each = f"{name}[]", each["items"]


def _add_rules(table: TableOutline, holder: Node, column: str | None) -> None:
    for rule in nodes(holder.get("quality")):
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
            _add_key(table, [str(each).lower() for each in together])


def _tolerates_none(rule: Node, kind: object) -> bool:
    return kind in ("notNull", "unique") or 0 in (rule.get("mustBe"), rule.get("mustBeLessOrEqualTo"))


def _add_key(table: TableOutline, columns: list[str]) -> None:
    if len(columns) > 1:
        table.keys.append(frozenset(columns))
    elif columns and columns[0] in table.columns:
        table.columns[columns[0]].unique = True


def _details(node: Node) -> Node:
    return {key: value for key, value in node.items() if key not in (*_COMPARED_APART, *_STRUCTURE)}


def _mapping(value: object) -> Node:
    return value if isinstance(value, dict) else {}
