"""The twelve rule types of the airflow-dq plugin, with the meaning that they have there."""

from functools import partial

from monitors.checks.numbers import exactly
from monitors.contracts.contract import Node, custom_of
from monitors.contracts.rules.draft import (
    Draft,
    MistakeError,
    Settings,
    need_column,
    number_of,
    one_of,
    only_keys,
    severity_of,
    values_of,
)
from monitors.contracts.rules.structure import columns_check
from monitors.contracts.rules.tables import Table
from monitors.validation.yaml_files import Location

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
UNITS = {**dict.fromkeys(("day", "days", "d"), "day"), **dict.fromkeys(("hour", "hours", "h", "hr"), "hour")}
ON_TABLES = ("columns", "row_count", "age", "reconciliation")


def draft_of(entry: Node, location: Location, table: Table, column: str | None) -> Draft:
    body = _body(entry)
    params = body["params"] if isinstance(body.get("params"), dict) else {}
    named = body.get("property") or body.get("column") or entry.get("property") or entry.get("column")
    column, rule = table.column(named) if named else column, str(body.get("rule"))
    name = entry.get("name") or body.get("name") or params.get("name") or entry.get("id")
    build = partial(_settings, entry, table, column)
    # A rule on some of the rows must not switch off what the schema promises of all.
    replaces = rule if rule in ("notNull", "unique", "schema") and not params.get("where") else None
    return Draft(
        location, "quality", rule, table, column, build, str(name) if name else None, entry, replaces
    )


def _body(entry: Node) -> Node:
    """The `implementation`, whichever of the plugin's layouts the entry has."""
    if entry.get("type") == "custom":
        return entry["implementation"] if isinstance(entry.get("implementation"), dict) else {}
    params = {
        key: each
        for part in ("arguments", "params")
        if isinstance(entry.get(part), dict)
        for key, each in entry[part].items()
    }
    if entry.get("type") == "sql":
        return {"rule": "expression", "params": params | {"expression": entry.get("query")}}
    return {"rule": entry.get("rule") or entry.get("metric"), "params": params}


def _settings(entry: Node, table: Table, column: str | None) -> Settings:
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
    whole = {key: int(each) if key.endswith("rows") else each for key, each in tolerances.items()}
    return settings | {"allow_empty": True} | whole | ({"severity": "error"} if whole else {})


def _check(rule: str, params: Node, table: Table, column: str | None) -> Settings:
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
            return {
                "type": "accepted_values",
                **about,
                "values": values_of(given("allowedValues"), "allowedValues"),
            }
        case "pattern":
            return {"type": "pattern", **about, "pattern": given("pattern")}
        case "referentialIntegrity":
            return {
                "type": "references",
                **about,
                "parent": given("refDataset"),
                "parent_column": given("refColumn"),
            }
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


def _reconciliation(params: Node, table: Table) -> Settings:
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
