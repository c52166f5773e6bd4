"""The rules that a schema object states by its columns' types, flags, options and foreign keys."""

import re
from collections.abc import Iterator
from functools import partial

from monitors.checks.time_limits import time_in
from monitors.contracts.compile.draft import (
    ContractTable,
    MistakeError,
    RuleDraft,
    Settings,
    UnsupportedError,
    find_table,
    physical_name,
    refused,
    severity_of,
    values_of,
)
from monitors.contracts.contract import Node, custom_of, entries, nodes
from monitors.validation import Location
from monitors.warehouses.engine import Family, family_of

FAMILIES: dict[str, Family] = {
    **dict.fromkeys(("string", "text"), "text"),
    **dict.fromkeys(("number", "integer", "decimal"), "number"),
    **dict.fromkeys(("date", "timestamp", "time", "datetime"), "time"),
    "boolean": "boolean",
}
BOUNDS = {
    "minimum": "min",
    "maximum": "max",
    "exclusiveMinimum": "greater_than",
    "exclusiveMaximum": "less_than",
}
_OCTET = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
FORMATS = {
    "uuid": "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$",
    "email": "^[^@ ]+@[^@ ]+$",
    "ipv4": f"^{_OCTET}([.]{_OCTET}){{3}}$",
    "uri": "^[A-Za-z][A-Za-z0-9+.-]*:[^ ]*$",
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ].+)?|\d\d:\d\d.*")
RULE_KEYS = ("required", "unique", "primaryKey", "enum", "logicalTypeOptions", "relationships", "quality")
NESTED = "rules on the parts of a nested value are not compiled; write a sql rule"


def stored_columns(table: ContractTable) -> list[Node]:
    """A measure is computed by a semantic layer, and is no column of the table."""
    return [prop for prop in nodes(table.node, "properties") if prop.get("semanticType") != "measure"]


def columns_check(table: ContractTable, *, only_required: bool = False) -> Settings:
    columns = stored_columns(table)
    if not columns:
        raise UnsupportedError("the schema lists no properties to compare the table with")
    optional = [physical_name(prop) for prop in columns if only_required and not prop.get("required")]
    return {
        "type": "columns",
        "columns": {physical_name(prop): _family(prop) for prop in columns},
        "optional": optional,
    }


def structure_drafts(table: ContractTable, location: Location) -> Iterator[RuleDraft]:
    if stored_columns(table):
        yield RuleDraft(
            (*location, "properties"), "schema", "schema", table, None, partial(columns_check, table)
        )
    properties = entries(table.node, "properties")
    if key := {index: physical_name(node) for index, node in properties if node.get("primaryKey") is True}:
        place = (*location, "properties", min(key), "primaryKey")
        unique = {"type": "unique", "columns": list(key.values()), "count_nulls": True}
        yield RuleDraft(place, "schema", "primaryKey", table, None, unique.copy)
    for index, node in properties:
        yield from _column_drafts(table, node, (*location, "properties", index))


def relationship_drafts(
    table: ContractTable, location: Location, tables: list[ContractTable]
) -> Iterator[RuleDraft]:
    holders: list[tuple[Location, Node, str | None]] = [(location, table.node, None)]
    for index, prop in entries(table.node, "properties"):
        holders.append(((*location, "properties", index), prop, physical_name(prop)))
    for place, node, column in holders:
        for index, entry in entries(node, "relationships"):
            build = partial(_references, entry, table, column, tables)
            name = str(entry["id"]) if entry.get("id") else None
            yield RuleDraft(
                (*place, "relationships", index), "schema", "foreignKey", table, column, build, name, entry
            )


def _column_drafts(table: ContractTable, node: Node, location: Location) -> Iterator[RuleDraft]:
    column = physical_name(node)
    for flag, check in (("required", "not_null"), ("unique", "unique")):
        if node.get(flag) is True:
            yield RuleDraft(
                (*location, flag), "schema", flag, table, column, {"type": check, "column": column}.copy
            )
    if "enum" in node:
        yield RuleDraft((*location, "enum"), "schema", "enum", table, column, partial(_enum, node))
    options = node.get("logicalTypeOptions")
    for key, value in options.items() if isinstance(options, dict) else ():
        # Before 3.1, these two were flags on `minimum` and `maximum`.
        if not (key.startswith("exclusive") and isinstance(value, bool)):
            place = (*location, "logicalTypeOptions", key)
            yield RuleDraft(place, "schema", key, table, column, partial(_option, node, key))
    yield from _nested_drafts(table, node, location, column)


def _nested_drafts(table: ContractTable, node: Node, location: Location, path: str) -> Iterator[RuleDraft]:
    parts: list[tuple[Location, Node]] = [
        (("properties", index), prop) for index, prop in entries(node, "properties")
    ]
    halves = node["map"] if isinstance(node.get("map"), dict) else {}
    others = [(("items",), node.get("items")), *((("map", key), inner) for key, inner in halves.items())]
    parts += [(steps, inner) for steps, inner in others if isinstance(inner, dict)]
    for steps, part in parts:
        place, name = (*location, *steps), f"{path}.{part.get('name', steps[-1])}"
        for key in filter(part.get, RULE_KEYS):
            yield RuleDraft((*place, key), "schema", key, table, name, refused(NESTED))
        yield from _nested_drafts(table, part, place, name)


def _family(node: Node) -> Family | None:
    """A stated physical type wins: a date that is kept as text is no drift."""
    return family_of(str(node.get("physicalType", ""))) or FAMILIES.get(str(node.get("logicalType")))


def _enum(node: Node) -> Settings:
    values = values_of([option.get("value") for option in nodes(node, "enum")], "enum")
    return {"type": "accepted_values", "column": physical_name(node), "values": values}


def _option(node: Node, key: str) -> Settings:
    options = node["logicalTypeOptions"]
    column: Settings = {"column": physical_name(node)}
    value, family = options[key], FAMILIES.get(str(node.get("logicalType")))
    if key in BOUNDS:
        if family == "time" and not _ISO.fullmatch(str(value)):
            raise UnsupportedError(f"{value!r} could be read in several ways; write it as 2026-03-01")
        if family == "time" and time_in(value) is None:
            raise MistakeError(
                f"{key} {str(value)[:60]!r} is no date or time; write it as 2026-03-01T10:30:00Z"
            )
        column["timezone"] = options.get("defaultTimezone")
        is_exclusive = options.get(flag := f"exclusive{key.capitalize()}") is True
        return {"type": "range", **column, BOUNDS[flag if is_exclusive else key]: value}
    if key == "minLength" and value == 0:
        raise UnsupportedError("every text has at least 0 characters")
    if key in ("minLength", "maxLength"):
        return {"type": "length", **column, key[:3]: value}
    if key == "multipleOf":
        return {"type": "multiple_of", **column, "factor": value}
    if key == "pattern" or (key == "format" and str(value) in FORMATS):
        return {"type": "pattern", **column, "pattern": value if key == "pattern" else FORMATS[value]}
    if key == "format" and family == "text":
        raise UnsupportedError(f"the formats that are checked are {', '.join(FORMATS)}; give a pattern")
    if key in ("format", "timezone", "defaultTimezone"):
        raise UnsupportedError("it says how values are stored or written, which the column's type decides")
    raise UnsupportedError("no check has this meaning; write a sql rule")


def _references(
    entry: Node, table: ContractTable, column: str | None, tables: list[ContractTable]
) -> Settings:
    columns = (
        [column]
        if column
        else [table.column(_split(reference)[1]) for reference in _listed(entry.get("from"))]
    )
    ends = [_split(reference) for reference in _listed(entry.get("to"))]
    if len(ends) != len(columns):
        if column:
            raise UnsupportedError("it has several targets; give each a relationship of its own")
        raise MistakeError("`from` and `to` must list as many columns")
    if len({name for name, _ in ends}) != 1:
        raise MistakeError("the columns in `to` must be of one table", "to")
    parent = find_table(ends[0][0], tables)
    if parent is None and find_table(ends[0][0].split(".")[0], tables):
        raise UnsupportedError("it points into a nested value")
    return {
        "type": "references",
        "where": custom_of(entry).get("where"),
        "severity": severity_of(custom_of(entry).get("severity"), "error"),
        "columns": columns,
        "parent": parent.physical if parent else ends[0][0],
        "parent_columns": [parent.column(name) if parent else name for _, name in ends],
    }


def _listed(references: object) -> list[str]:
    return [str(reference) for reference in references] if isinstance(references, list) else [str(references)]


def _split(reference: str) -> tuple[str, str]:
    """`orders.id` or `schema/orders/properties/id`, as table and column."""
    if "#" in reference:
        raise UnsupportedError("it points into another contract; name the table and column as table.column")
    if "/" not in reference:
        table, _, column = reference.rpartition(".")
        return table, column
    steps = reference.strip("/").split("/")
    if steps[::2] != ["schema", "properties"] or len(steps) != 4:
        raise UnsupportedError("it does not point at a table's column")
    return steps[1], steps[3]
