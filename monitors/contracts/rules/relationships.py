"""Foreign keys, on a property or on a schema object."""

from collections.abc import Iterator
from functools import partial

from monitors.contracts.contract import Node, entries
from monitors.contracts.rules.draft import Draft, MistakeError, Settings, UnsupportedError
from monitors.contracts.rules.tables import Table, find_table, physical_name
from monitors.validation.yaml_files import Location


def relationship_drafts(table: Table, location: Location, tables: list[Table]) -> Iterator[Draft]:
    holders: list[tuple[Location, Node, str | None]] = [(location, table.node, None)]
    for index, each in entries(table.node, "properties"):
        holders.append(((*location, "properties", index), each, physical_name(each)))
    for place, node, column in holders:
        for index, entry in entries(node, "relationships"):
            build = partial(_references, entry, table, column, tables)
            name = str(entry["id"]) if entry.get("id") else None
            yield Draft(
                (*place, "relationships", index), "schema", "foreignKey", table, column, build, name, entry
            )


def _references(entry: Node, table: Table, column: str | None, tables: list[Table]) -> Settings:
    columns = [column] if column else [table.column(_split(each)[1]) for each in _listed(entry.get("from"))]
    ends = [_split(each) for each in _listed(entry.get("to"))]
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
        "columns": columns,
        "parent": parent.physical if parent else ends[0][0],
        "parent_columns": [parent.column(name) if parent else name for _, name in ends],
    }


def _listed(references: object) -> list[str]:
    return [str(each) for each in references] if isinstance(references, list) else [str(references)]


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
