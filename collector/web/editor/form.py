"""Lays a contract out as a form, and writes what was changed in the form back into its text."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from collector.web.editor.fields import (
    BOUNDED,
    BOUNDS,
    KINDS,
    OPTIONS,
    FormField,
    custom_property,
    field_at,
    items_at,
    key_of,
    kind_of,
    rule_fields,
)
from collector.web.editor.yaml_patch import END, SOURCE, Edit, Path, Put, Remove, edited, value_at
from monitors.contracts.yaml_text import load_tree
from sql.errors import InputError

TYPES = ("", "string", "integer", "number", "boolean", "date", "timestamp", "time", "array", "object")
STATUSES = ("proposed", "draft", "active", "deprecated", "retired")
FIRST_BOUNDS = {"": 0, "integer": 0, "number": 0, "date": "2000-01-01", "timestamp": "2000-01-01T00:00:00Z"}
NEW_SLA = {"property": "latency", "value": 1, "unit": "d"}


@dataclass(frozen=True)
class Item:
    """A column, a rule or an SLA."""

    path: Path
    title: str
    fields: list[FormField]
    column: str | None = None
    # What removing it takes away, if not all that is at its path.
    parts: tuple[Path, ...] = ()

    @property
    def key(self) -> str:
        return key_of(self.path)


@dataclass(frozen=True)
class TableForm:
    table: Item
    columns: list[Item]
    rules: list[Item]


@dataclass(frozen=True)
class ContractForm:
    about: list[FormField]
    tables: list[TableForm]
    # airflow-dq also reads rules at the top.
    rules: list[Item]
    slas: list[Item]

    def items(self) -> Iterator[Item]:
        for table in self.tables:
            yield from (table.table, *table.columns, *table.rules)
        yield from (*self.rules, *self.slas)


# One request asks several times, and a large contract takes seconds to parse.
@lru_cache(maxsize=4)
def form_of(text: str) -> ContractForm:
    tree = load_tree(text, SOURCE)
    if not isinstance(tree, dict):
        raise InputError("The form needs a YAML mapping, with keys such as `id` and `schema`.")
    about = [
        field_at(tree, ("id",), "Id"),
        field_at(tree, ("name",), "Name"),
        field_at(tree, ("status",), "Status", "choice", STATUSES),
        custom_property(tree, (), "owner", "Owner"),
        custom_property(tree, (), "warehouse", "Warehouse"),
    ]
    tables = [_table(tree, path) for path in items_at(tree, ("schema",))]
    slas = [_sla(tree, path) for path in items_at(tree, ("slaProperties",))]
    return ContractForm(about, tables, _rules(tree, (), None), slas)


def apply_form(text: str, sent: Mapping[str, str], action: str) -> str:
    """Only what differs from the text is written, so an untouched form changes not a byte."""
    form, edits = form_of(text), list[Edit]()
    for field in (*form.about, *(field for item in form.items() for field in item.fields)):
        if (typed := sent.get(field.key)) is None:
            continue
        if field.control == "limit":
            typed += "\n" + sent.get(f"{field.key}.value", "").strip()
        if typed.strip() != field.shown:
            edits += field.change(typed.strip())
    return edited(text, [*edits, *_act(form, sent, action)])


def _act(form: ContractForm, sent: Mapping[str, str], action: str) -> list[Edit]:
    verb, _, key = action.partition(":")
    if verb == "remove":
        removed = (item for item in form.items() if item.key == key)
        return [
            Remove(path) for item in removed for path in (*(item.parts or [item.path]), *_slas_on(form, item))
        ]
    edits: list[Edit] = [Put(("slaProperties", END), NEW_SLA)] if verb == "add-sla" else []
    # A name that was typed is added whichever button was pressed, Enter included.
    if name := sent.get("new-table", "").strip():
        edits.append(Put(("schema", END), {"name": name.rpartition(".")[2], "physicalName": name}))
    for table in form.tables:
        if name := sent.get(f"{table.table.key}.new-column", "").strip():
            edits.append(Put((*table.table.path, "properties", END), {"name": name}))
        if verb == "add-rule" and key == table.table.key:
            edits += _new_rule(table, sent.get(f"{key}.new-rule", ""), sent.get(f"{key}.new-rule-on", ""))
    return edits


def _slas_on(form: ContractForm, removed: Item) -> Iterator[Path]:
    """Those that would be left measuring a column that is gone."""
    for table in form.tables:
        names = {"", *(field.shown.lower() for field in table.table.fields)}
        names |= {name.rpartition(".")[2] for name in names}
        gone = {column.title.lower() for column in table.columns if removed in (column, table.table)}
        for sla in form.slas:
            holder, _, column = sla.fields[-1].shown.lower().rpartition(".")
            if holder in names and column in gone:
                yield sla.path


def _new_bounds(column: Item | None) -> list[Edit]:
    kind = column.fields[1].shown if column else None
    if column is None or kind not in FIRST_BOUNDS:
        raise InputError("A range is for a column of numbers or times. Choose one, or set its type first.")
    typed = [] if kind else [Put((*column.path, "logicalType"), "number")]
    return [*typed, Put((*column.path, OPTIONS, "minimum"), FIRST_BOUNDS[kind])]


def _new_rule(table: TableForm, kind: str, column_key: str) -> list[Edit]:
    column = next((column for column in table.columns if column.key == column_key), None)
    if kind not in KINDS:
        return []
    if kind == BOUNDED:
        has_bounds = column and any(rule.path == (*column.path, OPTIONS) for rule in table.rules)
        return [] if has_bounds else _new_bounds(column)
    holder = table.table if column is None or kind == "rowCount" else column
    return [Put((*holder.path, "quality", END), KINDS[kind].rule)]


def _table(tree: Any, path: Path) -> TableForm:
    fields = [
        field_at(tree, (*path, "name"), "Table"),
        field_at(tree, (*path, "physicalName"), "Name in the warehouse", hint="schema.table"),
    ]
    columns = [_column(tree, place) for place in items_at(tree, (*path, "properties"))]
    rules = [
        rule
        for column in columns
        for rule in (*_bounds(tree, column), *_rules(tree, column.path, column.title))
    ]
    return TableForm(Item(path, fields[0].shown, fields), columns, rules + _rules(tree, path, None))


def _column(tree: Any, path: Path) -> Item:
    fields = [
        field_at(tree, (*path, "name"), "Column"),
        field_at(tree, (*path, "logicalType"), "Type", "choice", TYPES),
        field_at(tree, (*path, "required"), "Required", "flag"),
        field_at(tree, (*path, "unique"), "Unique", "flag"),
    ]
    return Item(path, fields[0].shown, fields)


def _bounds(tree: Any, column: Item) -> list[Item]:
    options = (*column.path, OPTIONS)
    paths = {(*options, key): label for key, label in BOUNDS.items()}
    given = tuple(path for path in paths if value_at(tree, path) is not None)
    fields = [field_at(tree, path, label, "value") for path, label in paths.items()]
    return [Item(options, KINDS[BOUNDED].label, fields, column.title, given)] if given else []


def _rules(tree: Any, owner: Path, column: str | None) -> list[Item]:
    kinds = {path: kind_of(value_at(tree, path)) for path in items_at(tree, (*owner, "quality"))}
    return [
        Item(path, KINDS[kind].label if kind in KINDS else kind, rule_fields(tree, path), column)
        for path, kind in kinds.items()
    ]


def _sla(tree: Any, path: Path) -> Item:
    fields = [
        field_at(tree, (*path, "property"), "Property", "choice", ("latency", "frequency", "retention")),
        field_at(tree, (*path, "value"), "Value", "value"),
        field_at(tree, (*path, "unit"), "Unit", "choice", ("m", "h", "d", "y")),
        field_at(tree, (*path, "element"), "Time column", hint="table.column"),
    ]
    return Item(path, fields[0].shown, fields)
