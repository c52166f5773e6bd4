"""`slaProperties`: latency, frequency and retention."""

from collections.abc import Iterator
from datetime import timedelta
from functools import partial

from monitors.contracts.compile.draft import (
    ContractTable,
    MistakeError,
    RuleDraft,
    Settings,
    UnsupportedError,
    find_table,
    only_table,
    physical_name,
    severity_of,
)
from monitors.contracts.compile.durations import duration_of
from monitors.contracts.compile.schema import FAMILIES
from monitors.contracts.contract import Node, custom_of, entries, nodes
from monitors.validation import misspelling_of

PROPERTIES = {
    **dict.fromkeys(("latency", "ly", "freshness"), "latency"),
    **dict.fromkeys(("frequency", "fy"), "frequency"),
    **dict.fromkeys(("retention", "re"), "retention"),
}


def sla_drafts(document: Node, tables: list[ContractTable]) -> Iterator[RuleDraft]:
    """Adds to `tables` one that only an element names, if the contract has no schema."""
    has_schema = bool(tables)
    for index, entry in entries(document, "slaProperties"):
        written = str(entry.get("property"))
        kind = PROPERTIES.get(written.lower())
        elements = str(entry.get("element") or document.get("slaDefaultElement") or "") if kind else ""
        for element in (part.strip() for part in elements.split(",")):
            name, _, column = element.rpartition(".")
            if name and not has_schema and not find_table(name, tables):
                tables.append(ContractTable(name, name, {}))
            table = _table(name, column, tables)
            found = (
                (table.column(column) if column else time_column(table, document)) if table and kind else None
            )
            build = partial(_settings, entry, element, table, found)
            own = str(entry["id"]) if entry.get("id") else None
            yield RuleDraft(("slaProperties", index), "sla", written, table, found, build, own, entry)


def time_column(table: ContractTable, document: Node) -> str | None:
    """The one that is named, or else the only date or time that the table is partitioned by."""
    named = custom_of(table.node).get("timeColumn") or custom_of(document).get("timeColumn")
    partitions = [
        physical_name(prop)
        for prop in nodes(table.node, "properties")
        if prop.get("partitioned") and FAMILIES.get(str(prop.get("logicalType"))) == "time"
    ]
    return table.column(named) if named else partitions[0] if len(partitions) == 1 else None


def _table(name: str, column: str, tables: list[ContractTable]) -> ContractTable | None:
    if found := name and (find_table(name, tables) or find_table(name.rpartition(".")[2], tables)):
        return found
    holders = [table for table in tables if table.find_column(column)]
    if name:
        return holders[0] if holders and len(tables) == 1 else None
    return holders[0] if len(holders) == 1 else only_table(tables)


def _settings(entry: Node, element: str, table: ContractTable | None, column: str | None) -> Settings:
    written = str(entry.get("property"))
    kind = PROPERTIES.get(written.lower())
    if kind is None:
        if meant := misspelling_of(written, [name for name in PROPERTIES if len(name) > 2], 0.85):
            raise MistakeError(f"unknown property {written!r}; did you mean {meant!r}?", "property")
        raise UnsupportedError(
            "only latency (or freshness), frequency and retention can be measured on a table"
        )
    if table is None or column is None:
        why = f"its element {element} is in no table of the schema" if element else "it has no element"
        raise UnsupportedError(f"{why}; name the time column as table.column")
    length, usual = length_of(entry, kind), sla_settings(entry, column)
    if kind == "frequency":
        return {"type": "row_count", "since_interval": True, "interval": length, **usual}
    return {"type": "freshness", "max_age" if kind == "latency" else "min_oldest_age": length, **usual}


def sla_settings(entry: Node, column: str) -> Settings:
    custom = custom_of(entry)
    severity = severity_of(entry.get("severity") or custom.get("severity"), "error")
    return {"time_column": column, "severity": severity, "where": custom.get("where")}


def length_of(entry: Node, kind: str) -> timedelta:
    # Nobody keeps data for minutes.
    return duration_of(entry.get("value"), entry.get("unit"), m_is_months=kind == "retention")
