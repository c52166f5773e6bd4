"""The airflow-dq plugin's dialect: its way of reading a whole contract, and its twelve rule types."""

import re
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

from monitors.checks.limits import exactly
from monitors.contracts.compile import durations
from monitors.contracts.compile.draft import (
    ContractTable,
    MistakeError,
    RuleDraft,
    Settings,
    dataset_of,
    need_column,
    number_of,
    one_of,
    only_keys,
    physical_name,
    severity_of,
    values_of,
)
from monitors.contracts.compile.schema import columns_check
from monitors.contracts.compile.service_levels import PROPERTIES, length_of, sla_settings
from monitors.contracts.contract import Node, custom_of, nodes
from monitors.validation import Location

ENGINES = ("airflow-dq", "airflow_dq")
TOLERANCES = {
    "warnIfGreaterThan": "warn_rows",
    "failIfGreaterThan": "max_rows",
    "warnIfPercentGreaterThan": "warn_percent",
    "failIfPercentGreaterThan": "max_percent",
}
PARAMS = {
    "notNull": (),
    "unique": (),
    "schema": (),
    "valueRange": ("mustBeGreaterThan", "mustBeLessThan"),
    "acceptedValues": ("allowedValues",),
    "pattern": ("pattern",),
    "referentialIntegrity": ("refDataset", "refColumn"),
    "rowCount": ("mustBeGreaterThan",),
    "expression": ("expression",),
    "anomaly": ("sigma", "baselineWhere"),
    "freshness": ("mustBeLessThan", "mustBeAtLeast", "unit", "mode", "aggregate", "asOfDate"),
    "reconciliation": ("against", "metric", "column", "againstWhere", "tolerancePercent"),
}
ANY_RULE = ("where", "name", "dimension", *TOLERANCES)
KEYS = ("rule", "params", "property", "column", "severity", "name", "description")
# The plugin counts ages in these.
UNITS = {
    name: unit
    for unit in ("day", "hour")
    for name, length in durations.UNITS.items()
    if length == durations.UNITS[unit]
}
ON_TABLES = ("columns", "row_count", "age", "reconciliation")
_QUERY = re.compile(r"(\s|\(|--.*\n|/\*[\s\S]*?\*/)*+(select|with|from)\b", re.I)


@dataclass(frozen=True)
class Converted:
    """A contract as plain ODCS, with every rule where it was written, so that its line is still known."""

    document: Node
    # Keys that ODCS requires, and that this contract may lack.
    optional_keys: tuple[str, ...] = ()
    # Gives a rule the meaning for which ODCS has no key.
    adapt: Callable[[RuleDraft], RuleDraft] = lambda draft: draft


def convert(written: Node) -> Converted:
    """The only place that asks whether the plugin wrote a contract, in either of its layouts."""
    if "dqVersion" not in custom_of(written) and not isinstance(written.get("dataset"), str):
        return Converted(written)
    document = deepcopy(written)
    objects = nodes(document, "schema")
    table = dataset_of(document) or (physical_name(objects[0]) if objects else str(document.get("id")))
    document["schema"] = objects = objects or [{}]
    for node in objects:
        # All its rules are on one table. A relationship may still use the object's own name.
        node.update(id=node.get("id", node.get("name", table)), name=table, physicalName=table)
    columns = [column for node in objects for column in nodes(node, "properties")]
    for holder in (document, *objects, *columns):
        for rule in nodes(holder, "quality"):
            if (rule.get("metric") or rule.get("rule")) == "rowCount":
                rule.setdefault("params", {})
    for entry in nodes(document, "slaProperties"):
        _convert_service_level(entry, document.get("slaDefaultElement"))
    return Converted(document, ("apiVersion", "kind", "version", "status"), _adapt)


def _convert_service_level(entry: Node, default_element: object) -> None:
    entry["severity"] = entry.get("severity") or custom_of(entry).get("severity") or "warn"
    elements = str(entry.get("element") or default_element or "").split(",")
    entry["element"] = ",".join(element.rpartition(".")[2] for element in elements)
    if PROPERTIES.get(str(entry.get("property")).lower()) == "frequency":
        try:
            length_of(entry, "frequency")
        except MistakeError:
            entry.update(value=1, unit="d")


def _adapt(draft: RuleDraft) -> RuleDraft:
    table, column, entry = draft.table, draft.column, draft.entry
    if table and draft.origin == "schema":
        if draft.kind == "schema":
            return replace(draft, build=partial(columns_check, table, only_required=True))
        rule = {"required": "notNull", "unique": "unique"}.get(draft.kind)
        # A flag on one of the table's own columns, and not within a nested value or its options.
        if rule and len(draft.location) == len(("schema", 0, "properties", 0, "flag")):
            return replace(draft, kind=rule, build=partial(_settings, {"rule": rule}, table, column))
    if column and draft.origin == "sla":
        kind, unit = PROPERTIES.get(draft.kind.lower()), UNITS.get(str(entry.get("unit", "day")).lower())
        is_count = str(entry.get("value")).replace(".", "").isdigit()
        if unit and is_count and kind in ("latency", "retention"):
            return replace(
                draft, build=partial(_whole_age, entry, column, unit, is_latency=kind == "latency")
            )
    return draft


def _whole_age(entry: Node, column: str, unit: str, *, is_latency: bool) -> Settings:
    count = number_of(entry.get("value"), "value")
    limit = {"less_than": count} if is_latency else {"of": "oldest", "min": count}
    return {"type": "age", "unit": unit, **limit, **sla_settings(entry, column)}


def is_plugin_rule(entry: Node) -> bool:
    """Any contract may hold such a rule, in any of the plugin's layouts."""
    kind, metric = entry.get("type", "library"), entry.get("metric") or entry.get("rule")
    has_operator = any(key.startswith("must") for key in entry)
    if kind == "sql":
        return not has_operator and not _QUERY.match(str(entry.get("query")))
    if kind == "library" and metric == "rowCount":
        # ODCS has this metric too.
        return not has_operator and ("params" in entry or "arguments" in entry)
    return str(metric) in PARAMS if kind == "library" else kind == "custom" and entry.get("engine") in ENGINES


def draft_of(entry: Node, location: Location, table: ContractTable, column: str | None) -> RuleDraft:
    body = _body(entry)
    params = body["params"] if isinstance(body.get("params"), dict) else {}
    named = body.get("property") or body.get("column") or entry.get("property") or entry.get("column")
    column, rule = table.column(named) if named else column, str(body.get("rule"))
    name = entry.get("name") or body.get("name") or params.get("name") or entry.get("id")
    build = partial(_settings, entry, table, column)
    # A rule on some of the rows must not switch off what the schema requires of all.
    replaces = rule if rule in ("notNull", "unique", "schema") and not params.get("where") else None
    return RuleDraft(
        location, "quality", rule, table, column, build, str(name) if name else None, entry, replaces
    )


def _body(entry: Node) -> Node:
    """The `implementation`, whichever of the plugin's layouts the entry has."""
    if entry.get("type") == "custom":
        return entry["implementation"] if isinstance(entry.get("implementation"), dict) else {}
    params = {
        key: value
        for part in ("arguments", "params")
        if isinstance(entry.get(part), dict)
        for key, value in entry[part].items()
    }
    if entry.get("type") == "sql":
        return {"rule": "expression", "params": params | {"expression": entry.get("query")}}
    return {"rule": entry.get("rule") or entry.get("metric"), "params": params}


def _settings(entry: Node, table: ContractTable, column: str | None) -> Settings:
    body = only_keys(_body(entry), KEYS, "the implementation")
    if "rule" not in body:
        raise MistakeError("the implementation must be a mapping with a `rule`", "implementation")
    rule = one_of(body["rule"], PARAMS, "rule")
    params = only_keys(body.get("params", {}), (*PARAMS[rule], *ANY_RULE), f"the params of {rule}")
    settings = _check(rule, params, table, column)
    settings["severity"] = severity_of(body.get("severity") or entry.get("severity"), "warn")
    settings["where"] = params.get("where") or custom_of(entry).get("where")
    if settings["type"] in ON_TABLES:
        return settings
    tolerances = {ours: number_of(params[key], key) for key, ours in TOLERANCES.items() if key in params}
    whole = {key: int(value) if key.endswith("rows") else value for key, value in tolerances.items()}
    return settings | {"allow_empty": True} | whole | ({"severity": "error"} if whole else {})


def _check(rule: str, params: Node, table: ContractTable, column: str | None) -> Settings:
    given = partial(_given, rule, params)
    if rule == "schema":
        return columns_check(table, only_required=True)
    if rule == "rowCount":
        return {"type": "row_count", "greater_than": _number(params, "mustBeGreaterThan", 0)}
    if rule == "expression":
        return {"type": "expression", "invalid_when": given("expression")}
    if rule == "reconciliation":
        return _reconciliation(params, table) | {"against": given("against")}
    return _column_check(rule, params, need_column(column, rule))


def _column_check(rule: str, params: Node, column: str) -> Settings:
    about, given = {"column": column}, partial(_given, rule, params)
    match rule:
        case "notNull":
            return {"type": "not_null", **about}
        case "unique":
            return {"type": "unique", **about, "count_nulls": True}
        case "valueRange":
            low, high = (_number(params, key, None) for key in PARAMS[rule])
            if low is None and high is None:
                raise MistakeError("valueRange needs mustBeGreaterThan or mustBeLessThan in its params")
            return {"type": "range", **about, "greater_than": low, "less_than": high}
        case "acceptedValues":
            values = values_of(given("allowedValues"), "allowedValues")
            return {"type": "accepted_values", **about, "values": values}
        case "pattern":
            return {"type": "pattern", **about, "pattern": given("pattern")}
        case "referentialIntegrity":
            parent = {"parent": given("refDataset"), "parent_column": given("refColumn")}
            return {"type": "references", **about, **parent}
        case "anomaly":
            baseline = {"baseline_where": params.get("baselineWhere"), "min_baseline": 2}
            return {"type": "zscore", **about, "sigma": _number(params, "sigma", 3), **baseline}
    return _freshness(params) | {"time_column": column}


def _freshness(params: Node) -> Settings:
    unit = UNITS[one_of(str(params.get("unit", "day")).lower(), UNITS, "unit")]
    counting = {"unit": unit, "as_of": params.get("asOfDate")}
    most = {"less_than": _number(params, "mustBeLessThan", 1)}
    if one_of(params.get("mode", "max_age"), ("max_age", "row_age"), "mode") == "row_age":
        return {"type": "row_age", **counting, **most}
    is_newest = one_of(params.get("aggregate", "max"), ("max", "min"), "aggregate") == "max"
    limit = {"min": _number(params, "mustBeAtLeast", None)} if "mustBeAtLeast" in params else most
    return {"type": "age", "of": "newest" if is_newest else "oldest", **counting, **limit}


def _reconciliation(params: Node, table: ContractTable) -> Settings:
    metric = one_of(params.get("metric", "rowCount"), ("rowCount", "sum", "avg", "min", "max"), "metric")
    if metric != "rowCount" and not params.get("column"):
        raise MistakeError(f"a reconciliation by {metric} needs column in its params")
    return {
        "type": "reconciliation",
        "measure": "count(*)" if metric == "rowCount" else f"{metric}({{column}})",
        "column": table.column(params["column"]) if params.get("column") else None,
        "against_where": params.get("againstWhere"),
        "tolerance": float(exactly(_number(params, "tolerancePercent", 0) or 0) / 100),
        "null_as_zero": True,
    }


def _given(rule: str, params: Node, key: str) -> object:
    if params.get(key) in (None, "", []):
        raise MistakeError(f"{rule} needs {key} in its params")
    return params[key]


def _number(params: Node, key: str, default: int | None) -> int | float | None:
    return default if params.get(key) is None else number_of(params[key], key)
