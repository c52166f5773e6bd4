"""Turns validation errors into messages that name the line and the fix."""

import difflib
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from monitors.config.sections import Config, ReferenceProblem

Location = tuple[str | int, ...]

SHAPES = {
    "path_type": "a path",
    "tuple_type": "a list",
    "list_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
}


def explain(error: ValidationError, values: Any) -> list[tuple[Location, str]]:
    details = error.errors()
    # A misspelt key is also a missing one, and one message serves.
    misspelt = {each["loc"][:-1] for each in details if each["type"] == "extra_forbidden"}
    kept = (each for each in details if each["type"] != "missing" or each["loc"][:-1] not in misspelt)
    return [_explain(each, values) for each in kept]


def line_of(document: Any, location: Location) -> int:
    line, node = 0, document
    for step in location:
        try:
            line = node.lc.data[step][0]
            node = node[step]
        except (AttributeError, KeyError, IndexError, TypeError):
            break
    return line + 1


def _explain(detail: ErrorDetails, values: Any) -> tuple[Location, str]:
    context, kind = detail.get("ctx", {}), detail["type"]
    location = _as_written(detail["loc"], values)
    if isinstance(cause := context.get("error"), ReferenceProblem):
        location = cause.location
    if kind == "extra_forbidden":
        key = str(detail["loc"][-1])
        return (
            location,
            f"unknown key {key!r}{_within(location[:-1])}; {_nearest(key, _keys_at(detail['loc'][:-1]))}",
        )
    if kind in ("missing", "union_tag_not_found"):
        key = str(detail["loc"][-1]) if kind == "missing" else "type"
        return location, f"the key {key!r} is missing{_within(location)}; add it"
    if kind == "union_tag_invalid":
        tags = context["expected_tags"].replace("'", "").split(", ")
        return (*location, "type"), f"unknown type {context['tag']!r}; {_nearest(context['tag'], tags)}"
    message = f"must be {SHAPES[kind]}" if kind in SHAPES else detail["msg"].removeprefix("Value error, ")
    return location, f"{_path(location)}: {message}"


def _as_written(location: Location, values: Any) -> Location:
    """Drops the steps that pydantic adds for the members of a union."""
    kept: list[str | int] = []
    for step in location:
        if (isinstance(values, dict) and step in values) or (
            isinstance(values, list) and isinstance(step, int)
        ):
            kept.append(step)
            values = values[step]  # type: ignore[index]
    return tuple(kept)


def _keys_at(location: Location) -> list[str]:
    models: list[type[BaseModel]] = [Config]
    for step in location:
        tagged = [
            each
            for each in models
            if "type" in each.model_fields and step in get_args(each.model_fields["type"].annotation)
        ]
        if len(models) > 1 and tagged:
            models = tagged
        elif isinstance(step, str) and (field := models[0].model_fields.get(step)):
            models = list(_models_in(field.annotation)) or models
    return [field.alias or name for name, field in models[0].model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _nearest(word: str, valid: list[str]) -> str:
    close = difflib.get_close_matches(word, valid, n=1, cutoff=0.5)
    return f"did you mean {close[0]!r}?" if close else f"use one of: {', '.join(valid)}"


def _within(location: Location) -> str:
    return f" in {_path(location)}" if location else ""


def _path(location: Location) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).lstrip(".")
