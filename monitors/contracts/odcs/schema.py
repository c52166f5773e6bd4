"""The published JSON schema, less what is reported better elsewhere."""

import json
from functools import cache
from importlib.resources import files
from typing import Any

CLOSERS = ("unevaluatedProperties", "additionalProperties")


@cache
def published() -> dict[str, Any]:
    schema: dict[str, Any] = json.loads((files("open_data_contract_standard") / "schema.json").read_bytes())
    return schema


@cache
def lenient() -> dict[str, Any]:
    """Unknown keys are left to `keys`, and a rule's metric and operator to the compiler."""
    schema: dict[str, Any] = _opened(published())
    definitions = schema["$defs"]
    definitions["DataQualityOperators"] = {}
    definitions["DataQualityLibrary"]["properties"]["metric"] = {"type": "string"}
    # Version 3.0 called it `rule`.
    del definitions["DataQualityLibrary"]["required"]
    # Else a property without a logicalType would have to meet the demands of every type at once.
    for branch in definitions["SchemaBaseProperty"]["allOf"]:
        if "if" in branch:
            branch["if"]["required"] = ["logicalType"]
    # It compares every pair, and a repeat does no harm.
    definitions["SchemaBaseProperty"]["properties"]["enum"].pop("uniqueItems", None)
    return schema


def _opened(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _opened(each) for key, each in node.items() if not (key in CLOSERS and each is False)}
    return [_opened(each) for each in node] if isinstance(node, list) else node
