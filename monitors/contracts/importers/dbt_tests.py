"""Turns one dbt data test into ODCS rules that pass, warn and fail when it would."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from monitors.contracts.contract import Node

# For each of dbt's conditions of failure, the operator that passes otherwise.
PASSES = {
    ">": "mustBeLessOrEqualTo",
    ">=": "mustBeLessThan",
    "<": "mustBeGreaterOrEqualTo",
    "<=": "mustBeGreaterThan",
    "!=": "mustBe",
    "<>": "mustBe",
    "=": "mustNotBe",
}
ANY_FAILURE = {"mustBe": 0}
_CONDITION = re.compile(r"\s*(>=|<=|!=|<>|>|<|=)\s*(\d+)\s*")
_PLAIN_NAME = re.compile(r"[^\W\d][\w$]*|\"[^\"]+\"|`[^`]+`")
_JINJA = re.compile(r"\{[{%]")
_SETTINGS = ("severity", "where", "error_if", "warn_if", "enabled", "limit", "fail_calc")

_REFERENCE = re.compile(r"[A-Za-z_][\w-]*(\.[A-Za-z_][\w-]*)+", re.ASCII)
# Finds the table that a ref() or source() names, and whether a contract could take that name for another's.
Locate = Callable[[str], tuple[str, bool]]


class NotConvertibleError(Exception):
    """The message is the reason."""


@dataclass(frozen=True)
class DataTest:
    kind: str
    name: str | None
    description: str | None
    # A column's name, or SQL.
    subject: str | None
    arguments: Node
    settings: Node

    @property
    def column(self) -> str | None:
        return self.subject.strip('"`') if self.subject and _PLAIN_NAME.fullmatch(self.subject) else None

    def need(self, key: str) -> Any:
        value = self.subject if key == "column_name" else self.arguments.get(key)
        if value in (None, "", []):
            raise NotConvertibleError(f"it has no `{key}`")
        if key != "to" and _JINJA.search(str(value)):
            raise NotConvertibleError(f"its `{key}` holds Jinja, which only dbt can render")
        return value

    def need_list(self, key: str) -> list[Any]:
        if not isinstance(values := self.need(key), list):
            raise NotConvertibleError(f"its `{key}` is not a list")
        return values


@dataclass(frozen=True)
class Meaning:
    # A query for what dbt counts as failures. `{rows}` stands for the rows that are tested.
    failures: str
    # A rule that finds a fault whenever that query does, and can show the rows.
    rule: Node | None = None


def config_of(entry: Node) -> Node:
    config = entry.get("config")
    return config if isinstance(config, dict) else {}


def read_test(written: Any, column: str | None) -> DataTest:
    if isinstance(written, str):
        written = {written: {}}
    if isinstance(written, dict) and "test_name" in written:
        kind, body = written["test_name"], written
    elif isinstance(written, dict) and len(written) == 1:
        ((kind, body),) = written.items()
    else:
        raise NotConvertibleError("it is neither a test's name nor a mapping with one key")
    if not isinstance(body := body or {}, dict) or not isinstance(body.get("arguments") or {}, dict):
        raise NotConvertibleError(f"the arguments of {kind} are not a mapping")
    arguments = body | (body.get("arguments") or {})
    settings = {key: arguments[key] for key in _SETTINGS if key in arguments} | config_of(body)
    subject = column or arguments.get("column_name")
    name = body.get("name")
    return DataTest(
        str(kind), name and str(name), body.get("description"), subject and str(subject), arguments, settings
    )


def rules_for(test: DataTest, locate: Locate) -> list[Node]:
    """Two where the test warns at one count and fails at another."""
    meaning, where = _meaning(test, locate), test.settings.get("where")
    if test.settings.get("enabled") is False:
        raise NotConvertibleError("it is disabled")
    if key := next(
        (setting for setting in _SETTINGS if _JINJA.search(str(test.settings.get(setting)))), None
    ):
        raise NotConvertibleError(f"its `{key}` holds Jinja, which only dbt can render")
    if str(test.settings.get("fail_calc", "count(*)")).lower() != "count(*)":
        raise NotConvertibleError("it has a `fail_calc` of its own")
    rules: list[Node] = []
    for severity, operator in _levels(test.settings):
        if meaning.rule and operator == ANY_FAILURE:
            rule = meaning.rule | (operator if meaning.rule["type"] == "library" else {})
            rule["customProperties"] = [{"property": "where", "value": str(where)}] if where else []
        else:
            # On a line of its own, since the condition may end in a comment.
            rows = f"(SELECT * FROM {{object}} WHERE {where}\n)" if where else "{object}"
            limit = f" LIMIT {test.settings['limit']}" if test.settings.get("limit") else ""
            failures = meaning.failures.replace("{rows}", rows) + limit
            rule = {"type": "sql", "query": f"SELECT count(*) FROM ({failures}) AS failures"} | operator
        name = f"{test.name}_warning" if test.name and rules else test.name
        rules.append({"name": name, "description": test.description} | rule | {"severity": severity})
    return rules


def _levels(settings: Node) -> list[tuple[str, Node]]:
    severity = str(settings.get("severity", "error")).lower()
    if severity not in ("error", "warn"):
        raise NotConvertibleError(f"its severity is {severity}, not error or warn")
    warning, error = (_operator(settings, key) for key in ("warn_if", "error_if"))
    if severity == "warn":
        return [("warning", warning)]
    return [("error", error)] + ([] if error in (warning, ANY_FAILURE) else [("warning", warning)])


def _operator(settings: Node, key: str) -> Node:
    if not (match := _CONDITION.fullmatch(str(settings.get(key, "!=0")))):
        raise NotConvertibleError(f"its `{key}` is more than a comparison with a number")
    if (match[1], int(match[2])) in ((">", 0), (">=", 1)):
        return ANY_FAILURE
    return {PASSES[match[1]]: int(match[2])}


def _meaning(test: DataTest, locate: Locate) -> Meaning:
    if (convert := CONVERTERS.get(test.kind.removeprefix("dbt."))) is None:
        raise NotConvertibleError("ODCS has no such rule; write it as a rule of type sql")
    return convert(test, locate)


def _library(test: DataTest, metric: str, **arguments: Any) -> Node | None:
    return {"type": "library", "metric": metric, "arguments": arguments} if test.column else None


def _not_null(test: DataTest, _: Locate) -> Meaning:
    failures = f"SELECT 1 AS one FROM {{rows}} AS t WHERE {test.need('column_name')} IS NULL"
    return Meaning(failures, _library(test, "nullValues"))


def _unique(test: DataTest, _: Locate) -> Meaning:
    key = test.need("column_name")
    failures = (
        f"SELECT 1 AS one FROM {{rows}} AS t WHERE {key} IS NOT NULL GROUP BY {key} HAVING count(*) > 1"
    )
    return Meaning(failures, _library(test, "duplicateValues"))


def _accepted_values(test: DataTest, _: Locate) -> Meaning:
    column, values = test.need("column_name"), test.need_list("values")
    is_quoted = test.arguments.get("quote", True)
    # dbt pastes each value between quotes, so its users double the quotes within.
    written = ", ".join(f"'{value}'" if is_quoted else str(value) for value in values)
    failures = f"SELECT DISTINCT {column} FROM {{rows}} AS t WHERE {column} NOT IN ({written})"
    if is_quoted:
        valid = [str(value).replace("''", "'") for value in values]
        return Meaning(failures, _library(test, "invalidValues", validValues=valid))
    # Without quotes, text is SQL.
    is_plain = all(isinstance(value, int | float) for value in values)
    return Meaning(failures, _library(test, "invalidValues", validValues=values) if is_plain else None)


def _relationships(test: DataTest, locate: Locate) -> Meaning:
    column, (parent, is_ambiguous) = test.need("column_name"), locate(str(test.need("to")))
    key = str(test.need("field"))
    failures = (
        f"SELECT 1 AS one FROM (SELECT {column} AS own FROM {{rows}} AS t) AS c "
        f"LEFT JOIN (SELECT {key} AS theirs FROM {parent}) AS p ON c.own = p.theirs "
        "WHERE c.own IS NOT NULL AND p.theirs IS NULL"
    )
    target = ".".join((parent, key.strip('"`')))
    fits = test.column and _PLAIN_NAME.fullmatch(key) and _REFERENCE.fullmatch(target) and not is_ambiguous
    return Meaning(failures, {"type": "foreignKey", "to": target} if fits else None)


def _unique_combination(test: DataTest, _: Locate) -> Meaning:
    # Unlike dbt's `unique`, this takes two NULLs for a repeat, so no library rule fits.
    key = ", ".join(map(str, test.need_list("combination_of_columns")))
    return Meaning(f"SELECT 1 AS one FROM {{rows}} AS t GROUP BY {key} HAVING count(*) > 1")


def _expression_is_true(test: DataTest, _: Locate) -> Meaning:
    return _all_of([f"{test.subject or ''} {test.need('expression')}".strip()])


def _accepted_range(test: DataTest, _: Locate) -> Meaning:
    or_equal = "=" if test.arguments.get("inclusive", True) else ""
    limits = [
        f"{test.need('column_name')} {sign}{or_equal} {test.need(key)}"
        for key, sign in (("min_value", ">"), ("max_value", "<"))
        if test.arguments.get(key) is not None
    ]
    if not limits:
        raise NotConvertibleError("it has neither `min_value` nor `max_value`")
    return _all_of(limits)


def _all_of(conditions: Sequence[str]) -> Meaning:
    is_bad = " OR ".join(f"NOT ({condition})" for condition in conditions)
    # ODCS has no rule for a condition on each row, and a SQL rule could not show the rows.
    implementation = {"rule": "expression", "params": {"expression": is_bad}}
    rule = {"type": "custom", "engine": "airflow-dq", "implementation": implementation}
    return Meaning(f"SELECT 1 AS one FROM {{rows}} AS t WHERE {is_bad}", rule)


CONVERTERS: dict[str, Callable[[DataTest, Locate], Meaning]] = {
    "not_null": _not_null,
    "unique": _unique,
    "accepted_values": _accepted_values,
    "relationships": _relationships,
    "dbt_utils.unique_combination_of_columns": _unique_combination,
    "dbt_utils.expression_is_true": _expression_is_true,
    "dbt_utils.accepted_range": _accepted_range,
}
