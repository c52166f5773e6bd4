"""A drafted table, and how drafts are written as ODCS."""

import io
import re
import textwrap
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString, SingleQuotedScalarString

from lineage.graph.schemas import plain_type
from monitors.contracts.contract import Node

LOGICAL_TYPES = {
    "array": r".*\]$|array\b|list\b",
    "integer": r"(u?(tiny|small|big|huge)?int(eger)?\d*)( unsigned)?$",
    "number": r"(numeric|bignumeric|real|double)$",
    "boolean": r"boolean$",
    "timestamp": r"timestamp|datetime",
    "date": r"date$",
    "time": r"time(tz)?$",
    "string": r"(text|char)$",
    "object": r"(struct|record)\b",
}
# Readers of YAML 1.1 take these for truth values, dates or numbers in base 60.
_AMBIGUOUS = re.compile(r"(y|n|yes|no|on|off|[-+]?\d[\d:_-]*)$", re.IGNORECASE)


@dataclass
class TableDraft:
    """`entry` is the table's item under `schema`. `left_out` says what the source had that it lacks."""

    entry: Node
    owner: str | None = None
    slas: list[Node] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.entry["name"])

    def column(self, name: str) -> Node:
        columns: list[Node] = self.entry.setdefault("properties", [])
        if not any(column["name"].lower() == name.lower() for column in columns):
            columns.append({"name": name})
        return next(column for column in columns if column["name"].lower() == name.lower())

    def add_latency(self, value: object, unit: str, column: str) -> None:
        self.slas.append(
            {"property": "latency", "value": value, "unit": unit, "element": f"{self.name}.{column}"}
        )


def types_of(physical: str | None) -> Node:
    plain = plain_type(physical or "")
    logical = next((name for name, pattern in LOGICAL_TYPES.items() if re.match(pattern, plain)), None)
    return {"logicalType": logical, "physicalType": physical or None}


def as_id(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name).strip("._-") or "contract"


def id_for(tables: list[TableDraft]) -> str:
    """From its tables, since dbt's files are nearly all called `schema.yml`."""
    names = sorted(table.name for table in tables)
    return as_id("_".join(names[:2]) + "_and_more" * bool(names[2:]))


def contract_text(contract_id: str, tables: list[TableDraft], origin: str, warehouse: str | None) -> str:
    owners = {table.owner for table in tables}
    custom = {"owner": owners.pop() if len(owners) == 1 else None, "warehouse": warehouse}
    document = {
        "apiVersion": "v3.1.0",
        "kind": "DataContract",
        "id": contract_id,
        "version": "1.0.0",
        "status": "draft",
        "schema": [table.entry for table in tables],
        "slaProperties": [sla for table in tables for sla in table.slas],
        "customProperties": [{"property": key, "value": value} for key, value in custom.items() if value],
    }
    remarks = [f"Drafted from {origin}."]
    remarks += [note for table in tables for note in table.notes]
    remarks += [f"Not imported: {reason}" for table in tables for reason in table.left_out]
    stream, writer = io.StringIO(), YAML()
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.width = 4096
    writer.dump(_tidy(document), stream)
    return "".join(map(_comment, remarks)) + stream.getvalue()


def _comment(remark: str) -> str:
    plain = "".join(character if character.isprintable() else " " for character in remark)
    return textwrap.fill(plain, 110, initial_indent="# ", subsequent_indent="#   ") + "\n"


def _tidy(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tidy(inner) for key, inner in value.items() if inner not in (None, [], {})}
    if isinstance(value, list):
        return [_tidy(item) for item in value]
    return styled(value)


def styled(value: Any) -> Any:
    """A scalar as it should be written, so that every reader of YAML reads it alike."""
    if isinstance(value, str) and "\n" in value and value.replace("\n", "").isprintable():
        return LiteralScalarString(value)
    if isinstance(value, str) and _AMBIGUOUS.match(value):
        return SingleQuotedScalarString(value)
    return value
