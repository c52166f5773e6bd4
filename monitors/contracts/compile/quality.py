"""The standard's own quality rules: library metrics and SQL."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from monitors.checks.templates import COLUMN, TABLE
from monitors.contracts.compile import airflow_dq
from monitors.contracts.compile.draft import (
    ContractTable,
    MistakeError,
    RuleDraft,
    Settings,
    UnsupportedError,
    need_column,
    number_of,
    only_keys,
    refused,
    severity_of,
    values_of,
)
from monitors.contracts.compile.placeholders import with_own_placeholders
from monitors.contracts.contract import Node, custom_of, entries
from monitors.validation import Location, misspelling_of

OPERATORS = {
    "mustBe": "equals",
    "mustNotBe": "not_equals",
    "mustBeGreaterThan": "greater_than",
    "mustBeGreaterOrEqualTo": "min",
    "mustBeLessThan": "less_than",
    "mustBeLessOrEqualTo": "max",
    "mustBeBetween": "between",
    "mustNotBeBetween": "not_between",
}
# Each metric's arguments.
METRICS = {
    "nullValues": (),
    "missingValues": ("missingValues",),
    "invalidValues": ("validValues", "pattern"),
    "duplicateValues": ("properties",),
    "rowCount": (),
}
# Version 3.0's names. Its rules needed no operator.
OLD_METRICS = {
    "nullCheck": "nullValues",
    "validValues": "invalidValues",
    "duplicateCount": "duplicateValues",
    "countCheck": "rowCount",
}


def quality_drafts(
    node: Node, location: Location, table: ContractTable | None, column: str | None
) -> Iterator[RuleDraft]:
    for index, entry in entries(node, "quality"):
        place, kind = (*location, "quality", index), entry.get("type", "library")
        metric, name = entry.get("metric") or entry.get("rule"), entry.get("name") or entry.get("id")
        has_operator = any(key.startswith("must") for key in entry)
        if table and airflow_dq.is_plugin_rule(entry):
            yield airflow_dq.draft_of(entry, place, table, column)
            continue
        named = entry.get("property") or entry.get("column")
        subject = table.column(named) if table and named else column
        if table is None:
            build = refused("it is under no table; move it into a schema object")
        elif kind == "custom":
            build = refused(f"it is for the engine {entry.get('engine')}, which Hopwatch does not run")
        elif kind == "sql" or (kind == "library" and metric):
            build = partial(_standard, entry, table, subject)
        elif kind == "library" and (has_operator or "query" in entry):
            build = partial(_incomplete, entry)
        else:
            kind, build = "text", refused("it is a description for people, with nothing to run")
        label = str(metric if kind == "library" and metric else kind)
        yield RuleDraft(place, "quality", label, table, subject, build, str(name) if name else None, entry)


def _incomplete(entry: Node) -> Settings:
    raise MistakeError("a query needs `type: sql`" if "query" in entry else "the rule has no metric; add one")


def _standard(entry: Node, table: ContractTable, column: str | None) -> Settings:
    settings = _sql(entry, column) if entry.get("type") == "sql" else _library(entry, table, column)
    where = custom_of(entry).get("where") or entry.get("arguments", {}).get("where")
    if where and settings["type"] == "query" and not TABLE.search(settings["query"]):
        raise MistakeError("`where` needs {object} in the query; or write the condition into it")
    return settings | {"where": where, "severity": severity_of(entry.get("severity"), "error")}


def _sql(entry: Node, column: str | None) -> Settings:
    query = with_own_placeholders(str(entry.get("query", "")))
    if COLUMN.search(query):
        need_column(column, "the query's placeholder")
    limits = _limits(entry, is_count=False)
    return {"type": "query", "query": query, "column": column, "one_value": True, **limits}


def _library(entry: Node, table: ContractTable, column: str | None) -> Settings:
    written = str(entry.get("metric") or entry["rule"])
    metric = OLD_METRICS.get(written, written)
    if metric not in METRICS:
        if meant := misspelling_of(written, [*METRICS, *OLD_METRICS, *airflow_dq.PARAMS], 0.85):
            raise MistakeError(f"unknown metric {written!r}; did you mean {meant!r}?", "metric")
        fix = f"the library's metrics are {', '.join(METRICS)}; write a sql rule"
        # Version 3.0 left the names of rules open.
        raise (
            MistakeError(f"unknown metric {written!r}; {fix}", "metric")
            if "metric" in entry
            else UnsupportedError(fix)
        )
    arguments = only_keys(
        entry.get("arguments", {}), (*METRICS[metric], "where"), f"the arguments of {metric}"
    )
    arguments = arguments | {key: entry[key] for key in ("validValues",) if key in entry}
    unit = str(entry.get("unit", "rows")).lower()
    unit = {"row": "rows", "%": "percent", "percentage": "percent"}.get(unit, unit)
    if unit not in ("rows", "percent") or (metric, unit) == ("rowCount", "percent"):
        raise MistakeError(f"the unit of {metric} is rows{' or percent' * (metric != 'rowCount')}", "unit")
    if written in OLD_METRICS and not any(key.startswith("must") for key in entry):
        entry = entry | ({"mustBeGreaterThan": 0} if metric == "rowCount" else {"mustBe": 0})
    limits = _limits(entry, is_count=True)
    if metric == "rowCount":
        return {"type": "row_count", **limits}
    return _counted(metric, arguments, table, column) | {"expect": limits, "value_in": unit}


def _counted(metric: str, arguments: Node, table: ContractTable, column: str | None) -> Settings:
    if metric == "duplicateValues":
        names = [table.column(name) for name in values_of(arguments.get("properties", []), "properties")]
        if not names and not column:
            raise UnsupportedError("it names no columns; list them in arguments.properties")
        return {"type": "unique", "columns": names or [column]}
    about = {"column": need_column(column, metric)}
    if metric == "nullValues":
        return {"type": "not_null", **about}
    if metric == "missingValues":
        sentinels = values_of(arguments.get("missingValues", [""]), "missingValues")
        return {"type": "not_null", **about, "sentinels": sentinels}
    if "validValues" in arguments:
        values = values_of(arguments["validValues"], "validValues")
        return {"type": "accepted_values", **about, "values": values, "pattern": arguments.get("pattern")}
    if "pattern" not in arguments:
        raise MistakeError("invalidValues needs validValues or a pattern in its arguments")
    return {"type": "pattern", **about, "pattern": arguments["pattern"]}


def _limits(entry: Node, *, is_count: bool) -> Settings:
    """If there are several operators, all must hold."""
    limits: Settings = {}
    for key in (name for name in entry if name in OPERATORS):
        found = _limit(key, entry[key], is_count=is_count)
        if set(found) & set(limits):
            raise MistakeError(f"{key} repeats a limit that the rule already has; keep one", key)
        limits |= found
    if not limits:
        raise MistakeError(f"the rule has no operator; add one of: {', '.join(OPERATORS)}")
    return limits


def _limit(key: str, value: object, *, is_count: bool) -> Settings:
    if key.endswith("Between"):
        if not isinstance(value, list) or len(value) != 2:
            raise MistakeError(f"{key} must be a list of two numbers", key)
        low, high = (number_of(end, key) for end in value)
        if low >= high:
            raise MistakeError(f"{key} must list the smaller number first", key)
        if key == "mustBeBetween":
            return {"greater_than": low, "less_than": high}
        return {"not_between": (low, high)}
    if not is_count and key in ("mustBe", "mustNotBe") and isinstance(value, bool | str):
        with suppress(MistakeError):
            value = number_of(value, key)
        if key == "mustNotBe" and isinstance(value, str):
            raise UnsupportedError("mustNotBe compares numbers only; make the query count the rows")
        return {OPERATORS[key]: value}
    return {OPERATORS[key]: number_of(value, key)}
