"""Turns validation errors into messages that name the line and the fix."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from monitors.config.sections import Config
from monitors.validation.wording import misspelling_of, nearest, reason_of
from monitors.validation.yaml_files import Location

Problem = tuple[Location, str]

# Keys that other tools use, and that look nothing like ours.
SYNONYMS = {
    "url": "to",
    "address": "to",
    "name": "table",
    "dataset": "table",
    "cron": "schedule",
    "tests": "checks",
}
CLOSE_ENOUGH = 0.5


def fault_at(location: Location, reason: str) -> Problem:
    return location, f"{_path(location)}: {reason}"


def with_explained(
    references: list[Problem], error: ValidationError, values: Any, unset: list[Location]
) -> list[Problem]:
    """Without the faults that only follow from a misspelt key, or from a variable that is `unset`."""
    details = error.errors()
    unknown = (each["loc"] for each in details if each["type"] == "extra_forbidden")
    meant = {(*location[:-1], key) for location in unknown if (key := _key_meant(location))}
    problems = [
        (location, message)
        for location, message in references
        if not any(_may_mend(each, location) for each in meant)
    ]
    for detail in details:
        location, message = _explain(detail, values)
        is_about_value = detail["type"] not in ("missing", "extra_forbidden")
        is_unset = is_about_value and any(each[: len(location)] == location for each in unset)
        if not (is_unset or (detail["type"] == "missing" and detail["loc"] in meant)):
            problems.append((location, message))
    return problems


def _may_mend(key: Location, fault: Location) -> bool:
    is_section = key[0] in ("warehouses", "environments") and len(key) == 1
    return is_section or (key[:-1] == fault and key[-1] in ("warehouse", "time_column"))


def _key_meant(location: Location) -> str | None:
    key, valid = str(location[-1]), _keys_at(location[:-1])
    return SYNONYMS[key] if SYNONYMS.get(key) in valid else misspelling_of(key, valid, CLOSE_ENOUGH)


def _explain(detail: ErrorDetails, values: Any) -> Problem:
    context, kind = detail.get("ctx", {}), detail["type"]
    location = _as_written(detail["loc"], values)
    if kind == "extra_forbidden":
        key = str(detail["loc"][-1])
        fix = nearest(_key_meant(detail["loc"]) or key, _keys_at(detail["loc"][:-1]))
        return location, f"unknown key {key!r}{_within(location[:-1])}; {fix}"
    if kind in ("missing", "union_tag_not_found"):
        key = str(detail["loc"][-1]) if kind == "missing" else "type"
        return location, f"the key {key!r} is missing{_within(location)}; add it"
    if kind == "union_tag_invalid":
        tags = context["expected_tags"].replace("'", "").split(", ")
        return (
            *location,
            "type",
        ), f"unknown type {context['tag']!r}; {nearest(context['tag'], tags, CLOSE_ENOUGH)}"
    if kind == "model_type":
        return fault_at(
            location, f"must be a mapping, with keys such as {', '.join(_keys_at(detail['loc'])[:3])}"
        )
    return fault_at(location, reason_of(detail))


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


def _within(location: Location) -> str:
    return f" in {_path(location)}" if location else ""


def _path(location: Location) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).lstrip(".")
