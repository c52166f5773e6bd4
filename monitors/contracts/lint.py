"""Reads a contract and holds it to ODCS, with every error and its line. It needs no warehouse.

The libraries that validate are slow to load, so they are imported when the first contract is read.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache, partial
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError as ModelError

from monitors.contracts.compile.airflow_dq import convert
from monitors.contracts.compile.classification import marks_column, marks_table
from monitors.contracts.compile.plan import Plan, plan_of, rule_at
from monitors.contracts.contract import (
    Contract,
    ContractError,
    ContractRule,
    Diagnostic,
    Level,
    LintProblem,
    Node,
    has_error,
)
from monitors.contracts.yaml_text import decoded, file_content, load_tree, plain
from monitors.validation import Location, line_of, misspelling_of, nearest

if TYPE_CHECKING:
    from jsonschema import ValidationError


NOT_A_CONTRACT = "a contract is a mapping with apiVersion, kind, id, version and schema"

MOST_DIAGNOSTICS = 500
_TYPE_NAMES = {
    "string": "a text",
    "object": "a mapping",
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "null": "null",
}
OLD_TYPES = {"decimal": "number", "datetime": "timestamp", "text": "string"}

# What version 3.0 or airflow-dq has besides, by the list that the entry is in.
ALSO_READ = {
    "": ("dataset", "owner", "quality"),
    "quality": ("params", "property", "column", "validValues"),
    "slaProperties": ("severity",),
}
# Losing one of these changes what is checked.
ENFORCING = {
    *("schema", "properties", "quality", "slaProperties", "relationships", "customProperties"),
    *("required", "unique", "primaryKey", "enum", "logicalType", "logicalTypeOptions", "physicalName"),
    *("metric", "rule", "arguments", "params", "query", "unit", "severity", "element", "validValues"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern"),
}

CLOSERS = ("unevaluatedProperties", "additionalProperties")


@dataclass(frozen=True)
class Lint:
    source: str
    id: str | None
    ok: bool
    problems: list[LintProblem]
    rules: list[ContractRule]


def lint_contract(text: str | bytes, source: str) -> Lint:
    return _parse(text, source)[0]


def read_contract(text: str | bytes, source: str) -> Contract:
    """A rule with a mistake becomes a check that is in error, and stops no other."""
    lint, contract = _parse(text, source)
    if contract is None:
        raise ContractError(source, lint.problems)
    return contract


def read_valid_contract(text: str | bytes, source: str) -> Contract:
    """For a text whose author is at hand: a mistake in a rule is refused too."""
    lint = lint_contract(text, source)
    if not lint.ok:
        raise ContractError(source, lint.problems)
    return read_contract(text, source)


def read_contract_file(path: Path) -> Contract:
    return read_contract(file_content(path), str(path))


@lru_cache(maxsize=512)
def _parse(content: str | bytes, source: str) -> tuple[Lint, Contract | None]:
    """The contract is None if there is an error outside its rules."""
    try:
        text = decoded(content, source)
        tree = load_tree(text, source)
    except ContractError as error:
        return Lint(source, None, False, error.problems, []), None
    if not isinstance(tree, dict):
        return Lint(source, None, False, [LintProblem(1, "error", NOT_A_CONTRACT)], []), None
    document = plain(tree)
    converted = convert(document)
    invalid, unknown = _schema_diagnostics(document, converted.optional_keys), _key_diagnostics(document)
    errors = [found for found in (*invalid, *unknown) if found[1] == "error"]
    # The rules of a document that has the wrong shape around them cannot be trusted.
    is_misshapen = any(level == "error" and not rule_at(place) for place, level, _ in invalid)
    plan = Plan(is_usable=False) if is_misshapen else plan_of(converted, partial(line_of, tree), errors)
    diagnostics = [*invalid, *unknown, *plan.diagnostics]
    problems = sorted({LintProblem(line_of(tree, place), level, text) for place, level, text in diagnostics})
    is_valid = not has_error(diagnostics)
    lint = Lint(source, str(document["id"]) if "id" in document else None, is_valid, problems, plan.rules)
    warnings = [problem for problem in problems if problem.level == "warning"]
    contract = Contract(source, text, document, plan.rules, list(plan.tables.values()), warnings)
    return lint, contract if plan.is_usable else None


def _schema_diagnostics(document: Node, optional_keys: Collection[str]) -> list[Diagnostic]:
    """The schema comes first, because the model alone accepts an empty document and drops typos."""
    from jsonschema import Draft201909Validator

    version = str(document.get("apiVersion"))
    if version.startswith("v2"):
        return [(("apiVersion",), "error", f"ODCS {version} cannot be read; convert it to 3.0, 3.1 or 3.2")]
    if "dataContractSpecification" in document:
        return [((), "error", "this is the Data Contract Specification; convert it to ODCS 3")]
    errors = list(islice(Draft201909Validator(_lenient()).iter_errors(document), MOST_DIAGNOSTICS + 1))
    found = [diagnostic for error in errors for diagnostic in _explained(error, document, optional_keys)]
    if len(errors) > MOST_DIAGNOSTICS:
        found.append(
            ((), "error", f"it departs from ODCS in over {MOST_DIAGNOSTICS} places; correct these first")
        )
    malformed = {rule_at(place) for place, level, _ in found if level == "error"}
    if None not in malformed:
        found += [finding for finding in _model_findings(document) if rule_at(finding[0]) not in malformed]
    if not str(document.get("id", "absent")).strip():
        found.append((("id",), "error", "id is empty; name the contract"))
    return found


def _key_diagnostics(document: Node) -> list[Diagnostic]:
    found = list(islice(_unknown_keys(document), MOST_DIAGNOSTICS + 1))
    too_many = f"it has over {MOST_DIAGNOSTICS} unknown keys; check that it is ODCS 3"
    return found if len(found) <= MOST_DIAGNOSTICS else [*found[:20], ((), "error", too_many)]


def _explained(
    error: "ValidationError", document: Node, optional: Collection[str] = ()
) -> Iterator[Diagnostic]:
    location: Location = tuple(error.absolute_path)
    value: Any = error.instance
    kind, wanted = error.validator, error.schema
    key = next((str(step) for step in reversed(location) if isinstance(step, str)), "the contract")
    what = f"each entry of {key}" if location and isinstance(location[-1], int) else key
    level: Level
    if error.context:
        yield from (diagnostic for inner in _closest(error) for diagnostic in _explained(inner, document))
    elif not isinstance(wanted, dict):
        yield location, "error", f"{what} is not allowed here"
    elif kind == "required":
        for name in (needed for needed in wanted["required"] if needed not in value):
            level = "warning" if not location and name in optional else "error"
            yield location, level, f"the key {name!r} is missing from {key}; add it"
    elif kind == "enum" and key == "logicalType" and str(value) in OLD_TYPES:
        yield location, "warning", f"ODCS has no logicalType {value!r}; it is read as {OLD_TYPES[str(value)]}"
    elif kind == "enum":
        allowed = [choice for choice in wanted["enum"] if not choice.startswith("v2")]
        level = "warning" if key == "dimension" else "error"
        yield location, level, f"unknown {key} {str(value)[:100]!r}; {nearest(value, allowed)}"
    elif kind == "type":
        yield from _wrong_type(error, location, what, document)
    elif kind == "pattern":
        yield location, "error", f"{what} {str(value)[:100]!r} must match {wanted['pattern']}"
    elif kind == "not":
        yield location, "error", "a property's relationship starts at that property; remove `from`"
    else:
        yield location, "error", f"{what}: {error.message[-200:]}"


def _wrong_type(
    error: "ValidationError", location: Location, what: str, document: Node
) -> Iterator[Diagnostic]:
    wanted, value = error.validator_value, error.instance
    is_flag = isinstance(value, bool)
    if is_flag and what.startswith("exclusive") and str(document.get("apiVersion")).startswith("v3.0"):
        return
    if wanted == "string" and isinstance(value, int | float) and not is_flag:
        yield location, "warning", f"{what} should be a text; put {value} in quotes"
    else:
        shapes = wanted if isinstance(wanted, list) else [wanted]
        yield location, "error", f"{what} must be {' or '.join(_TYPE_NAMES[str(shape)] for shape in shapes)}"


def _closest(error: "ValidationError") -> "list[ValidationError]":
    """Of the alternatives that all failed, the first that at least has the right shape."""
    branches: dict[object, list[ValidationError]] = {}
    for branch in error.context or ():
        branches.setdefault(branch.relative_schema_path[0], []).append(branch)
    return min(
        branches.values(),
        key=lambda found: any(branch.validator == "type" and not branch.path for branch in found),
    )


def _model_findings(document: Node) -> Iterator[Diagnostic]:
    from open_data_contract_standard.model import OpenDataContractStandard

    standard = {key: value for key, value in document.items() if key in _published()["properties"]}
    try:
        OpenDataContractStandard.model_validate(standard)
    except ModelError as error:
        for detail in error.errors():
            # Only in rules does the model know of faults that the lenient schema lets by.
            if "quality" in detail["loc"] and detail["type"] != "string_type":
                location = detail["loc"][: detail["loc"].index("quality") + 3]
                if not str(location[-1]).startswith("must"):
                    yield location, "error", f"{location[-1]}: {detail['msg']}"


@dataclass
class _Shape:
    """All that the schema allows at one place, under any condition."""

    schemas: list[dict[str, Any]]
    _inner: dict[str | None, "_Shape"] = field(default_factory=dict)

    @cached_property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for schema in self.schemas for key in schema.get("properties", ())))

    def inner(self, key: str | None) -> "_Shape":
        """Under a key, or for None in a list."""
        if key not in self._inner:
            found = (
                schema.get("properties", {}).get(key) if key else schema.get("items")
                for schema in self.schemas
            )
            self._inner[key] = _Shape([part for schema in found if schema for part in _parts(schema)])
        return self._inner[key]


def _parts(schema: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield schema
    if "$ref" in schema:
        named = _published()
        for step in schema["$ref"].split("/")[1:]:
            named = named[step]
        yield from _parts(named)
    for branch in (*schema.get("allOf", ()), *schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from _parts(branch)
    if "then" in schema:
        yield from _parts(schema["then"])


@cache
def _top() -> _Shape:
    return _Shape([_published()])


def _unknown_keys(node: Any, location: Location = (), shape: _Shape | None = None) -> Iterator[Diagnostic]:
    shape = shape or _top()
    if isinstance(node, list):
        for index, item in enumerate(node):
            yield from _unknown_keys(item, (*location, index), shape.inner(None))
    elif isinstance(node, dict) and shape.keys:
        within = str(location[-2]) if len(location) > 1 else "/".join(map(str, location))
        known = [*shape.keys, *ALSO_READ.get(within, ())]
        for key, value in node.items():
            if key not in known:
                unused = [name for name in known if name not in node]
                yield _unknown(key, unused, (*location, key), masks=_masks(location, key, value))
            elif not location and key == "quality":
                yield from _unknown_keys(value, (key,), shape.inner("schema").inner(None).inner(key))
            else:
                yield from _unknown_keys(value, (*location, key), shape.inner(key))


def _masks(location: Location, key: str, value: object) -> bool:
    if len(location) == 2 and location[0] == "schema":
        return marks_table(key, value)
    is_column = location[-2:-1] in (("properties",), ("map",)) or location[-1:] == ("items",)
    return is_column and marks_column(key, value)


def _unknown(key: str, unused: list[str], location: Location, *, masks: bool) -> Diagnostic:
    operators = [name for name in unused if name.startswith("must")]
    meant = misspelling_of(key, unused, 0.82)
    if operators and (key.lower().startswith("must") or meant in operators):
        return location, "error", f"unknown operator {key[:100]!r}; {nearest(key, operators)}"
    # `requiredBy` is somebody's own key, and `requried` is not.
    if meant in ENFORCING and abs(len(key.replace("_", "")) - len(meant)) <= 1:
        return location, "error", f"unknown key {key!r}; did you mean {meant!r}?"
    hint = f"did you mean {meant!r}?" if meant else "customProperties is the place for it"
    effect = (
        "but it is read as a classification, so the values are masked"
        if masks
        else "so it is kept but not read"
    )
    return location, "warning", f"ODCS has no key {key[:100]!r} here, {effect}; {hint}"


@cache
def _published() -> dict[str, Any]:
    schema: dict[str, Any] = json.loads((files("open_data_contract_standard") / "schema.json").read_bytes())
    return schema


@cache
def _lenient() -> dict[str, Any]:
    """Unknown keys are left to `_unknown_keys`, and a rule's metric and operator to the compiler."""
    schema: dict[str, Any] = _opened(_published())
    definitions = schema["$defs"]
    definitions["DataQualityOperators"] = {}
    definitions["DataQualityLibrary"]["properties"]["metric"] = {"type": "string"}
    # Version 3.0 called it `rule`.
    del definitions["DataQualityLibrary"]["required"]
    # Else a property without a logicalType would have to meet the demands of every type at once.
    for branch in definitions["SchemaBaseProperty"]["allOf"]:
        if "if" in branch:
            branch["if"]["required"] = ["logicalType"]
    # It compares every pair, and a repeat changes nothing.
    definitions["SchemaBaseProperty"]["properties"]["enum"].pop("uniqueItems", None)
    return schema


def _opened(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _opened(value) for key, value in node.items() if not (key in CLOSERS and value is False)}
    return [_opened(item) for item in node] if isinstance(node, list) else node
