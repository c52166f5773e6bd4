"""The kinds of rule that the form offers, and the controls of each."""

from dataclasses import dataclass
from typing import Any

from collector.web.editing.edits import END, Edit, Path, Put, Remove, value_at
from collector.web.editing.fields import Control, Field, field_at, key_of, read_value, show_value

OPERATORS = (
    "mustBe",
    "mustNotBe",
    "mustBeLessThan",
    "mustBeLessOrEqualTo",
    "mustBeGreaterThan",
    "mustBeGreaterOrEqualTo",
    "mustBeBetween",
    "mustNotBeBetween",
)

Setting = tuple[str, str, Control]

ARGUMENTS: dict[str, tuple[Setting, ...]] = {
    "invalidValues": (("validValues", "Valid values", "values"), ("pattern", "Pattern", "text")),
    "missingValues": (("missingValues", "Values that count as missing", "values"),),
}
# Of airflow-dq's rule types.
PARAMETERS: dict[str, tuple[Setting, ...]] = {
    "valueRange": (("mustBeGreaterThan", "Greater than", "value"), ("mustBeLessThan", "Less than", "value")),
    "acceptedValues": (("allowedValues", "Valid values", "values"),),
    "pattern": (("pattern", "Pattern", "text"),),
    "referentialIntegrity": (("refDataset", "Parent table", "text"), ("refColumn", "Parent column", "text")),
    "rowCount": (("mustBeGreaterThan", "More rows than", "value"),),
    "expression": (("expression", "A row is bad when", "sql"),),
    "anomaly": (("sigma", "Standard deviations", "value"), ("baselineWhere", "Baseline rows", "sql")),
    "freshness": (("mustBeLessThan", "Younger than", "value"), ("unit", "Unit (day or hour)", "text")),
    "reconciliation": (
        ("against", "Other table", "text"),
        ("metric", "Metric (rowCount, sum, avg, min, max)", "text"),
        ("column", "Of the column", "text"),
        ("tolerancePercent", "Tolerance, in percent", "value"),
    ),
}


@dataclass(frozen=True)
class Kind:
    label: str
    rule: dict[str, Any]


def _library(metric: str, operator: str = "mustBe") -> dict[str, Any]:
    return {"type": "library", "metric": metric, operator: 0}


def _custom(rule: str) -> dict[str, Any]:
    return {"type": "custom", "engine": "airflow-dq", "severity": "error", "implementation": {"rule": rule}}


KINDS = {
    "nullValues": Kind("No NULLs", _library("nullValues")),
    "missingValues": Kind("No missing values", _library("missingValues")),
    "duplicateValues": Kind("No duplicates", _library("duplicateValues")),
    "invalidValues": Kind("Valid values, or a pattern", _library("invalidValues")),
    "valueRange": Kind("Within a range", _custom("valueRange")),
    "referentialIntegrity": Kind("Has a parent row", _custom("referentialIntegrity")),
    "anomaly": Kind("No outliers", _custom("anomaly")),
    "rowCount": Kind("Row count", _library("rowCount", "mustBeGreaterThan")),
    "expression": Kind("A condition on each row", _custom("expression")),
    "reconciliation": Kind("Agrees with another table", _custom("reconciliation")),
    "sql": Kind("A query's result", {"type": "sql", "mustBe": 0}),
}


def kind_of(rule: dict[str, Any]) -> str:
    named = value_at(rule, ("implementation", "rule")) or rule.get("metric") or rule.get("rule")
    return str(named or rule.get("engine") or rule.get("type") or "rule")


def rule_fields(tree: Any, path: Path) -> list[Field]:
    rule = value_at(tree, path)
    kind, severities = kind_of(rule), ("", "error", "warning")
    if value_at(rule, ("implementation", "rule")) or ("params" in rule and kind in PARAMETERS):
        holder = (*path, "implementation", "params") if "implementation" in rule else (*path, "params")
        settings: tuple[Setting, ...] = (*PARAMETERS.get(kind, ()), ("where", "Only rows where", "sql"))
        fields = [field_at(tree, (*holder, key), label, control) for key, label, control in settings]
    elif rule.get("type") == "sql":
        hint = "SELECT count(*) FROM {object} WHERE ..."
        fields = [field_at(tree, (*path, "query"), "Query", "sql", hint=hint), *_limit(rule, path)]
    elif rule.get("type", "library") == "library":
        fields = [
            *(
                field_at(tree, (*path, "arguments", key), label, control)
                for key, label, control in ARGUMENTS.get(kind, ())
            ),
            *_limit(rule, path),
            field_at(tree, (*path, "unit"), "Counted in", "choice", ("", "rows", "percent")),
            _where(tree, path),
        ]
    else:
        return [
            field_at(tree, (*path, "name"), "Rule name"),
            field_at(tree, (*path, "description"), "Description", "prose"),
        ]
    return [
        *fields,
        field_at(tree, (*path, "severity"), "Severity", "choice", severities),
        field_at(tree, (*path, "name"), "Rule name"),
    ]


def _limit(rule: dict[str, Any], path: Path) -> list[Field]:
    """The first operator and its limit, as one value, since the operator is the key of the limit."""
    old = next((each for each in OPERATORS if each in rule), None)
    limits = [] if old is None else rule[old] if isinstance(rule[old], list) else [rule[old]]

    def change(typed: str) -> list[Edit]:
        operator, _, written = typed.partition("\n")
        if operator not in OPERATORS:
            return [Remove((*path, old))] if old else []
        parts = written.split(",") if "Between" in operator else [written]
        values = [read_value(each.strip()) for each in parts]
        replaced = old if operator != old else None
        return [Put((*path, operator), values if values[1:] else values[0], replaced)]

    shown = f"{old or ''}\n{', '.join(map(show_value, limits))}".strip()
    choices = OPERATORS if old else ("", *OPERATORS)
    return [Field(key_of((*path, "limit")), "Result", "limit", shown, change, choices)]


def _where(tree: Any, path: Path) -> Field:
    label = "Only rows where"
    if value_at(tree, (*path, "arguments", "where")):
        return field_at(tree, (*path, "arguments", "where"), label, "sql")
    return custom_property(tree, path, "where", label, "sql")


def custom_property(tree: Any, owner: Path, name: str, label: str, control: Control = "text") -> Field:
    path = (*owner, "customProperties")
    found = (each for each in items_at(tree, path) if value_at(tree, (*each, "property")) == name)
    entry = next(found, None)

    def change(typed: str) -> list[Edit]:
        if entry is None:
            return [Put((*path, END), {"property": name, "value": typed})]
        return [Put((*entry, "value"), typed) if typed else Remove(entry)]

    shown = field_at(tree, (*entry, "value"), label, control).shown if entry else ""
    return Field(key_of((*path, name)), label, control, shown, change)


def items_at(tree: Any, path: Path) -> list[Path]:
    """The mappings in a list. Anything else there is left for lint to report."""
    items = value_at(tree, path)
    found = enumerate(items) if isinstance(items, list) else ()
    return [(*path, index) for index, each in found if isinstance(each, dict)]
