"""Holds a document to the schema first, because the model alone accepts an empty one and drops typos."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from jsonschema import Draft201909Validator, ValidationError
from open_data_contract_standard.model import OpenDataContractStandard
from pydantic import ValidationError as ModelError

from monitors.contracts.contract import Node, is_airflow_dq
from monitors.contracts.odcs.keys import unknown_keys
from monitors.contracts.odcs.schema import lenient, published
from monitors.contracts.problems import Finding, Level
from monitors.validation.wording import nearest
from monitors.validation.yaml_files import Location

MOST_FINDINGS = 500
SHAPES = {
    "string": "a text",
    "object": "a mapping",
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "null": "null",
}
OLD_TYPES = {"decimal": "number", "datetime": "timestamp", "text": "string"}


def schema_findings(document: Node) -> list[Finding]:
    version = str(document.get("apiVersion"))
    if version.startswith("v2"):
        return [(("apiVersion",), "error", f"ODCS {version} cannot be read; convert it to 3.0, 3.1 or 3.2")]
    if "dataContractSpecification" in document:
        return [((), "error", "this is the Data Contract Specification; convert it to ODCS 3")]
    errors = islice(Draft201909Validator(lenient()).iter_errors(document), MOST_FINDINGS)
    found = [each for error in errors for each in _explained(error, document)]
    if not any(level == "error" for _, level, _ in found):
        found += _model_findings(document)
    if not str(document.get("id", "absent")).strip():
        found.append((("id",), "error", "id is empty; name the contract"))
    return found


def key_findings(document: Node) -> list[Finding]:
    found = list(islice(unknown_keys(document), MOST_FINDINGS + 1))
    too_many: Finding = ((), "error", f"it has over {MOST_FINDINGS} unknown keys; check that it is ODCS 3")
    return found if len(found) <= MOST_FINDINGS else [*found[:20], too_many]


def _explained(error: ValidationError, document: Node) -> Iterator[Finding]:
    location: Location = tuple(error.absolute_path)
    value: Any = error.instance
    kind, wanted = error.validator, error.schema
    key = next((str(step) for step in reversed(location) if isinstance(step, str)), "the contract")
    what = f"each entry of {key}" if location and isinstance(location[-1], int) else key
    level: Level
    if error.context:
        yield from (each for inner in _closest(error) for each in _explained(inner, document))
    elif not isinstance(wanted, dict):
        yield location, "error", f"{what} is not allowed here"
    elif kind == "required":
        is_excused = not location and is_airflow_dq(document)
        for name in (each for each in wanted["required"] if each not in value):
            level = "warning" if is_excused and name != "id" else "error"
            yield location, level, f"the key {name!r} is missing from {key}; add it"
    elif kind == "enum" and key == "logicalType" and str(value) in OLD_TYPES:
        yield location, "warning", f"ODCS has no logicalType {value!r}; it is read as {OLD_TYPES[str(value)]}"
    elif kind == "enum":
        allowed = [each for each in wanted["enum"] if not each.startswith("v2")]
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


def _wrong_type(error: ValidationError, location: Location, what: str, document: Node) -> Iterator[Finding]:
    wanted, value = error.validator_value, error.instance
    is_flag = isinstance(value, bool)
    if is_flag and what.startswith("exclusive") and str(document.get("apiVersion")).startswith("v3.0"):
        return
    if wanted == "string" and isinstance(value, int | float) and not is_flag:
        yield location, "warning", f"{what} should be a text; put {value} in quotes"
    else:
        shapes = wanted if isinstance(wanted, list) else [wanted]
        yield location, "error", f"{what} must be {' or '.join(SHAPES[str(each)] for each in shapes)}"


def _closest(error: ValidationError) -> list[ValidationError]:
    """Of the alternatives that all failed, the first that at least has the right shape."""
    branches: dict[object, list[ValidationError]] = {}
    for each in error.context or ():
        branches.setdefault(each.relative_schema_path[0], []).append(each)
    return min(
        branches.values(), key=lambda found: any(each.validator == "type" and not each.path for each in found)
    )


def _model_findings(document: Node) -> Iterator[Finding]:
    standard = {key: each for key, each in document.items() if key in published()["properties"]}
    try:
        OpenDataContractStandard.model_validate(standard)
    except ModelError as error:
        for each in error.errors():
            # Only in rules does the model know of faults that the lenient schema lets by.
            if "quality" in each["loc"] and each["type"] != "string_type":
                location = each["loc"][: each["loc"].index("quality") + 3]
                if not str(location[-1]).startswith("must"):
                    yield location, "error", f"{location[-1]}: {each['msg']}"
