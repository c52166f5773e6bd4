"""The controls of the form and the kinds of rule that it offers. A control knows the edits that change it."""

import json
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

from ruamel.yaml.scalarfloat import ScalarFloat

from collector.web.editor.yaml_patch import END, Edit, Path, Put, Remove, value_at
from monitors.contracts.yaml_text import dump_tree

# `value` is a number if it reads as one, and `values` has one such on each line.
Control = Literal["text", "prose", "sql", "value", "values", "flag", "choice", "limit"]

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

# The kind of rule that ODCS writes as options of the column's type.
BOUNDED, OPTIONS = "bounds", "logicalTypeOptions"
BOUNDS = {
    "minimum": "At least",
    "maximum": "At most",
    "exclusiveMinimum": "Greater than",
    "exclusiveMaximum": "Less than",
}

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
class FormField:
    key: str
    label: str
    control: Control
    shown: str
    change: Callable[[str], list[Edit]]
    choices: Sequence[str] = ()
    hint: str = ""


def key_of(path: Path) -> str:
    return ".".join(map(str, path))


def field_at(
    tree: Any, path: Path, label: str, control: Control = "text", choices: Sequence[str] = (), hint: str = ""
) -> FormField:
    value, kind = value_at(tree, path), _type_of_column(tree, path)

    def change(typed: str) -> list[Edit]:
        if control == "flag":
            return [Put(path, bool(typed))]
        if not typed:
            return [Remove(path)]
        if control == "values":
            return [
                Put(path, [read_value(line.strip(), kind) for line in typed.splitlines() if line.strip()])
            ]
        return [Put(path, read_value(typed) if control == "value" else typed)]

    shown = _shown(value, control, kind)
    # Or the browser would send another choice back, and so change it.
    offered = list(dict.fromkeys([*choices, shown])) if control == "choice" else ()
    return FormField(key_of(path), label, control, shown, change, offered, hint)


def _type_of_column(tree: Any, path: Path) -> str | None:
    """Of the column that the path lies in. Empty if it has none, and None outside any column."""
    if path[:1] + path[2:3] != ("schema", "properties"):
        return None
    return str(value_at(tree, (*path[:4], "logicalType")) or "")


def read_value(typed: str, column_type: str | None = None) -> Any:
    """For a column that may hold text, `1.10` is not the number 1.1."""
    with suppress(ValueError, RecursionError):
        value = json.loads(typed)
        if isinstance(value, str) or value is None:
            return value
        is_scalar = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
        is_text = column_type == "string" or (column_type == "" and json.dumps(value) != typed)
        if is_scalar and not is_text:
            return value
    return typed


def show_value(value: Any, column_type: str | None = None) -> str:
    """Text is quoted only where it would be read back as something else."""
    if isinstance(value, ScalarFloat | date):
        # As it was written.
        return dump_tree([value], like="").strip().removeprefix("- ")
    is_plain = (
        isinstance(value, str)
        and value.isprintable()
        and read_value(value.strip(), column_type) == value != ""
    )
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False, default=str)


def _shown(value: Any, control: Control, column_type: str | None) -> str:
    if control == "flag":
        return "on" if value else ""
    if value is None:
        return ""
    if control == "values":
        return "\n".join(
            show_value(item, column_type) for item in (value if isinstance(value, list) else [value])
        )
    return show_value(value) if control == "value" else str(value).replace("\r\n", "\n").strip()


@dataclass(frozen=True)
class RuleKind:
    label: str
    rule: dict[str, Any]


def _library(metric: str, operator: str = "mustBe") -> dict[str, Any]:
    return {"type": "library", "metric": metric, operator: 0}


def _custom(rule: str) -> dict[str, Any]:
    return {"type": "custom", "engine": "airflow-dq", "severity": "error", "implementation": {"rule": rule}}


KINDS = {
    "nullValues": RuleKind("No NULLs", _library("nullValues")),
    "missingValues": RuleKind("No missing values", _library("missingValues")),
    "duplicateValues": RuleKind("No duplicates", _library("duplicateValues")),
    "invalidValues": RuleKind("Valid values, or a pattern", _library("invalidValues")),
    BOUNDED: RuleKind("Within a range of numbers or dates", {}),
    "valueRange": RuleKind("Strictly between two numbers", _custom("valueRange")),
    "referentialIntegrity": RuleKind("Has a parent row", _custom("referentialIntegrity")),
    "anomaly": RuleKind("No outliers", _custom("anomaly")),
    "rowCount": RuleKind("Row count", _library("rowCount", "mustBeGreaterThan")),
    "expression": RuleKind("A condition on each row", _custom("expression")),
    "reconciliation": RuleKind("Agrees with another table", _custom("reconciliation")),
    "sql": RuleKind("A query's result", {"type": "sql", "mustBe": 0}),
}


def kind_of(rule: dict[str, Any]) -> str:
    named = value_at(rule, ("implementation", "rule")) or rule.get("metric") or rule.get("rule")
    return str(named or rule.get("engine") or rule.get("type") or "rule")


def rule_fields(tree: Any, path: Path) -> list[FormField]:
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


def _limit(rule: dict[str, Any], path: Path) -> list[FormField]:
    """The first operator and its limit, as one value, since the operator is the key of the limit."""
    old = next((operator for operator in OPERATORS if operator in rule), None)
    limits = [] if old is None else rule[old] if isinstance(rule[old], list) else [rule[old]]

    def change(typed: str) -> list[Edit]:
        operator, _, written = typed.partition("\n")
        if operator not in OPERATORS:
            return [Remove((*path, old))] if old else []
        parts = written.split(",") if "Between" in operator else [written]
        values = [read_value(part.strip()) for part in parts]
        replaced = old if operator != old else None
        return [Put((*path, operator), values if values[1:] else values[0], replaced)]

    shown = f"{old or ''}\n{', '.join(map(show_value, limits))}".strip()
    choices = OPERATORS if old else ("", *OPERATORS)
    return [FormField(key_of((*path, "limit")), "Result", "limit", shown, change, choices)]


def _where(tree: Any, path: Path) -> FormField:
    label = "Only rows where"
    if value_at(tree, (*path, "arguments", "where")):
        return field_at(tree, (*path, "arguments", "where"), label, "sql")
    return custom_property(tree, path, "where", label, "sql")


def custom_property(tree: Any, owner: Path, name: str, label: str, control: Control = "text") -> FormField:
    path = (*owner, "customProperties")
    found = (item for item in items_at(tree, path) if value_at(tree, (*item, "property")) == name)
    entry = next(found, None)

    def change(typed: str) -> list[Edit]:
        if entry is None:
            return [Put((*path, END), {"property": name, "value": typed})]
        return [Put((*entry, "value"), typed) if typed else Remove(entry)]

    shown = field_at(tree, (*entry, "value"), label, control).shown if entry else ""
    return FormField(key_of((*path, name)), label, control, shown, change)


def items_at(tree: Any, path: Path) -> list[Path]:
    """The mappings in a list. Anything else there is left for lint to report."""
    items = value_at(tree, path)
    found = enumerate(items) if isinstance(items, list) else ()
    return [(*path, index) for index, item in found if isinstance(item, dict)]
