"""A dataset's columns and where each comes from, as one run described them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import bindparam, select

from lineage.graph import inputs_of, outputs_of
from lineage.identity import canonical, spellings
from lineage.intake.events import clean_name
from lineage.intake.facets import Camel, Facets, prose
from lineage.names import Name, ends_with
from lineage.runs import Run
from lineage.view import View, per_view
from sql.schema import layouts

MAX_LABEL = 300

_BODY = select(layouts.c.body).where(layouts.c.layout_key == bindparam("key"))


class Field(Camel):
    name: str
    type: str | None = None
    fields: "list[Field] | None" = None


class Schema(Camel):
    fields: list[Field] = []


class Transformation(Camel):
    type: str | None = None


class InputField(Camel):
    namespace: str | None = None
    name: str | None = None
    field: str | None = None
    transformations: list[Transformation] | None = None


class FieldLineage(Camel):
    input_fields: list[InputField] = []
    inputs: list[InputField] = []


class ColumnLineage(Camel):
    """Both the `columnLineage` and the `lineage` facet."""

    fields: dict[str, FieldLineage] | None = None
    dataset: list[InputField] | None = None
    inputs: list[InputField] | None = None


@dataclass(frozen=True, order=True)
class Origin:
    dataset: Name
    column: str
    # It decides which rows there are, as in a join or a filter, but its values are not copied.
    indirect: bool = False


@dataclass(frozen=True)
class Layout:
    # Name to type. A name listed twice is one column.
    columns: dict[str, str | None]
    origins: dict[str, set[Origin]]


@per_view
def layout_in(view: View, run: Run, dataset: Name) -> Layout:
    use = outputs_of(view, run).get(dataset) or inputs_of(view, run).get(dataset)
    body = view.connection.scalar(_BODY, {"key": use.layout_key}) if use and use.layout_key else None
    facets = Facets(json.loads(body) if body else {}, {})
    schema = facets.get("schema", Schema)
    columns = dict(_flattened(schema.fields)) if schema else {}
    lineage = facets.get("lineage", ColumnLineage)
    if not (lineage and lineage.fields):
        lineage = facets.get("columnLineage", ColumnLineage) or ColumnLineage()
    for_all = set(_origins(view, run, [*(lineage.dataset or ()), *(lineage.inputs or ())], indirect=True))
    origins = {name: set(for_all) for name in columns if for_all}
    for name, field in (lineage.fields or {}).items():
        origins[_label(name)] = for_all | set(_origins(view, run, [*field.input_fields, *field.inputs]))
    return Layout(columns, origins)


def _flattened(fields: list[Field], prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for field in fields:
        name = prefix + _label(field.name)
        yield name, prose(field.type, MAX_LABEL)
        yield from _flattened(field.fields or [], f"{name}.")


def _origins(view: View, run: Run, fields: list[InputField], *, indirect: bool = False) -> Iterator[Origin]:
    for each in fields:
        if each.name and each.field:
            kinds = {(step.type or "").upper() for step in each.transformations or ()}
            dataset = _own_input(view, run, clean_name(each.namespace or "", each.name))
            yield Origin(dataset, _label(each.field), indirect or kinds == {"INDIRECT"})


@per_view
def _own_input(view: View, run: Run, spelling: Name) -> Name:
    """Column facets often drop the database from a name that the run's inputs give in full."""
    dataset, inputs = canonical(view, spelling), inputs_of(view, run)
    if dataset in inputs:
        return dataset
    alike = [
        each
        for each in inputs
        if any(ends_with(known.name, spelling.name) for known in (each, *spellings(view, each)))
    ]
    return alike[0] if len(alike) == 1 else dataset


def _label(name: str) -> str:
    return prose(name, MAX_LABEL) or "(unnamed)"
