"""A dataset's columns and where each comes from, as one run described them, and how two lists differ."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sqlalchemy import bindparam, select

from lineage.attempts import Run
from lineage.graph.edges import inputs_of, outputs_of
from lineage.graph.identity import canonical, spellings
from lineage.names import Name, ends_with
from lineage.producers.event import Camel, Facets, clean_name, prose
from lineage.snapshot import Snapshot, cached
from sql.schema import layouts

MAX_LABEL = 300

_BODY = select(layouts.c.body).where(layouts.c.layout_key == bindparam("key"))

SYNONYMS = {
    "smallint": ("int2", "int16", "short"),
    "integer": ("int", "int4", "int32", "serial", "mediumint"),
    "bigint": ("int8", "int64", "long", "bigserial"),
    "real": ("float4", "float32"),
    "double": ("double precision", "float8", "float64", "float"),
    "numeric": ("decimal", "number", "dec"),
    "boolean": ("bool",),
    "text": ("varchar", "character varying", "string", "nvarchar", "varchar2", "clob"),
    "char": ("character", "bpchar", "nchar"),
    "timestamp": ("timestamp without time zone", "datetime", "timestamp_ntz"),
    "timestamptz": ("timestamp with time zone", "timestamp_tz"),
    "time": ("time without time zone",),
    "timetz": ("time with time zone",),
    "binary": ("bytea", "blob", "bytes", "varbinary"),
}
_PLAIN = {synonym: name for name, synonyms in SYNONYMS.items() for synonym in synonyms}
_SIZE = re.compile(r"\s*\(([\d, ]+)\)")


class SchemaColumn(Camel):
    name: str
    type: str | None = None
    fields: "list[SchemaColumn] | None" = None


class Schema(Camel):
    fields: list[SchemaColumn] = []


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


@cached
def layout_in(snapshot: Snapshot, run: Run, dataset: Name) -> Layout:
    use = outputs_of(snapshot, run).get(dataset) or inputs_of(snapshot, run).get(dataset)
    body = snapshot.connection.scalar(_BODY, {"key": use.layout_key}) if use and use.layout_key else None
    facets = Facets(json.loads(body) if body else {}, {})
    schema = facets.get("schema", Schema)
    columns = dict(_flattened(schema.fields)) if schema else {}
    lineage = facets.get("lineage", ColumnLineage)
    if not (lineage and lineage.fields):
        lineage = facets.get("columnLineage", ColumnLineage) or ColumnLineage()
    for_all = set(_origins(snapshot, run, [*(lineage.dataset or ()), *(lineage.inputs or ())], indirect=True))
    origins = {name: set(for_all) for name in columns if for_all}
    for name, field in (lineage.fields or {}).items():
        origins[_label(name)] = for_all | set(_origins(snapshot, run, [*field.input_fields, *field.inputs]))
    return Layout(columns, origins)


def _flattened(fields: list[SchemaColumn], prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for field in fields:
        name = prefix + _label(field.name)
        yield name, prose(field.type, MAX_LABEL)
        yield from _flattened(field.fields or [], f"{name}.")


def _origins(
    snapshot: Snapshot, run: Run, fields: list[InputField], *, indirect: bool = False
) -> Iterator[Origin]:
    for column in fields:
        if column.name and column.field:
            kinds = {(step.type or "").upper() for step in column.transformations or ()}
            dataset = _own_input(snapshot, run, clean_name(column.namespace or "", column.name))
            yield Origin(dataset, _label(column.field), indirect or kinds == {"INDIRECT"})


@cached
def _own_input(snapshot: Snapshot, run: Run, spelling: Name) -> Name:
    """Column facets often drop the database from a name that the run's inputs give in full."""
    dataset, inputs = canonical(snapshot, spelling), inputs_of(snapshot, run)
    if dataset in inputs:
        return dataset
    alike = [
        source
        for source in inputs
        if any(ends_with(known.name, spelling.name) for known in (source, *spellings(snapshot, source)))
    ]
    return alike[0] if len(alike) == 1 else dataset


def _label(name: str) -> str:
    return prose(name, MAX_LABEL) or "(unnamed)"


def plain_type(name: str) -> str:
    bare = " ".join(_SIZE.sub("", name.lower()).split())
    return _PLAIN.get(bare, bare)


def same_type(one: str, other: str) -> bool:
    """A size counts only where both sides give one."""
    sizes = [match[1].replace(" ", "") for kind in (one, other) if (match := _SIZE.search(kind))]
    return plain_type(one) == plain_type(other) and len(set(sizes)) <= 1


def column_differences(before: Mapping[str, str | None], after: Mapping[str, str | None]) -> list[str]:
    old, new = ({name.lower(): (name, kind) for name, kind in columns.items()} for columns in (before, after))
    found = [f"{old[key][0]} was removed" for key in old if key not in new]
    found += [f"{new[key][0]} was added" for key in new if key not in old]
    for key, (name, kind) in new.items():
        was = old[key][1] if key in old else None
        if was and kind and not same_type(was, kind):
            found.append(f"{name} changed from {was} to {kind}")
    return found
