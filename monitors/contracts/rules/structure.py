"""What a schema object promises by its columns' types, flags and options."""

import re
from collections.abc import Iterator
from functools import partial

from monitors.contracts.contract import Node, entries
from monitors.contracts.rules.draft import Draft, Settings, UnsupportedError, refused, values_of
from monitors.contracts.rules.tables import Table, physical_name
from monitors.validation.yaml_files import Location
from monitors.warehouses.families import Family, family_of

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
PROMISES = ("required", "unique", "primaryKey", "enum", "logicalTypeOptions", "relationships", "quality")
NESTED = "rules on the parts of a nested value are not compiled; write a sql rule"


def stored_columns(table: Table) -> list[Node]:
    """A measure is computed by a semantic layer, and is no column of the table."""
    return [each for _, each in entries(table.node, "properties") if each.get("semanticType") != "measure"]


def columns_check(table: Table, *, only_required: bool) -> Settings:
    columns = stored_columns(table)
    if not columns:
        raise UnsupportedError("the schema lists no properties to compare the table with")
    optional = [physical_name(each) for each in columns if only_required and not each.get("required")]
    return {
        "type": "columns",
        "columns": {physical_name(each): _family(each) for each in columns},
        "optional": optional,
    }


def structure_drafts(table: Table, location: Location, *, is_dq: bool) -> Iterator[Draft]:
    if stored_columns(table):
        build = partial(columns_check, table, only_required=is_dq)
        yield Draft((*location, "properties"), "schema", "schema", table, None, build)
    properties = entries(table.node, "properties")
    if key := [(index, each) for index, each in properties if each.get("primaryKey") is True]:
        names = [physical_name(each) for _, each in key]
        unique = {"type": "unique", "columns": names, "count_nulls": True}
        yield Draft(
            (*location, "properties", key[0][0], "primaryKey"),
            "schema",
            "primaryKey",
            table,
            None,
            unique.copy,
        )
    for index, each in properties:
        yield from _column_drafts(table, each, (*location, "properties", index), is_dq=is_dq)


def _column_drafts(table: Table, node: Node, location: Location, *, is_dq: bool) -> Iterator[Draft]:
    column = physical_name(node)
    usual = {"column": column} | ({"severity": "warn", "allow_empty": True} if is_dq else {})
    if node.get("required") is True:
        build = {"type": "not_null", **usual}.copy
        yield Draft(
            (*location, "required"), "schema", "notNull" if is_dq else "required", table, column, build
        )
    if node.get("unique") is True:
        build = {"type": "unique", "count_nulls": is_dq, **usual}.copy
        yield Draft((*location, "unique"), "schema", "unique", table, column, build)
    if "enum" in node:
        yield Draft((*location, "enum"), "schema", "enum", table, column, partial(_enum, node))
    options = node.get("logicalTypeOptions")
    for key in options if isinstance(options, dict) else ():
        # Before 3.1, these two were flags on `minimum` and `maximum`.
        if not (key.startswith("exclusive") and isinstance(node["logicalTypeOptions"][key], bool)):
            place = (*location, "logicalTypeOptions", key)
            yield Draft(place, "schema", key, table, column, partial(_option, node, key))
    yield from _nested_drafts(table, node, location, column)


def _nested_drafts(table: Table, node: Node, location: Location, path: str) -> Iterator[Draft]:
    parts: list[tuple[Location, Node]] = [
        (("properties", index), each) for index, each in entries(node, "properties")
    ]
    halves = node["map"] if isinstance(node.get("map"), dict) else {}
    others = [(("items",), node.get("items")), *((("map", key), each) for key, each in halves.items())]
    parts += [(steps, each) for steps, each in others if isinstance(each, dict)]
    for steps, part in parts:
        place, name = (*location, *steps), f"{path}.{part.get('name', steps[-1])}"
        for key in filter(part.get, PROMISES):
            yield Draft((*place, key), "schema", key, table, name, refused(NESTED))
        yield from _nested_drafts(table, part, place, name)


def _family(node: Node) -> Family | None:
    """A stated physical type wins: a date that is kept as text is no drift."""
    return family_of(str(node.get("physicalType", ""))) or FAMILIES.get(str(node.get("logicalType")))


def _enum(node: Node) -> Settings:
    values = values_of([each.get("value") for _, each in entries(node, "enum")], "enum")
    return {"type": "accepted_values", "column": physical_name(node), "values": values}


def _option(node: Node, key: str) -> Settings:
    options, column = node["logicalTypeOptions"], {"column": physical_name(node)}
    value, family = options[key], FAMILIES.get(str(node.get("logicalType")))
    if key in BOUNDS:
        if family == "time" and not _ISO.fullmatch(str(value)):
            raise UnsupportedError(f"{value!r} could be read in several ways; write it as 2026-03-01")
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
