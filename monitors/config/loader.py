"""Reads the config file, and reports every fault in it with its line and its fix."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from lineage.environments import PRODUCTION
from lineage.text import first_line
from monitors.checks.base import Check, check_names
from monitors.config.check_types import AnyCheck
from monitors.config.sections import USUAL_CADENCE, Config
from monitors.slos.objectives import SloConfig
from monitors.validation import (
    MISFIT_TAG,
    Cadence,
    Location,
    OneOrMore,
    line_of,
    misspelling_of,
    nearest,
    no_break_space,
    reason_of,
    syntax_fault,
    unquoted,
    whole_characters,
)
from sql.errors import InputError

MAX_BYTES = 4 * 1024 * 1024
MAX_VALUES = 500_000
MAX_DEPTH = 30
_VARIABLE = re.compile(r"\$\$\{|\$\{(\w+)(?::-([^}]*))?\}")

Entry = dict[str, Any]
Value = TypeVar("Value")

_CHECK: TypeAdapter[Check] = TypeAdapter(AnyCheck)
_NAMES: TypeAdapter[tuple[str, ...]] = TypeAdapter(OneOrMore, config={"coerce_numbers_to_str": True})
_CADENCE, _SLO = TypeAdapter(Cadence), TypeAdapter(SloConfig)

NEEDS_A_WAREHOUSE = (
    "a dataset with checks needs a warehouse; name one from the warehouses section "
    "(only a volume check without measure, where or by can do without)"
)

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


class UnsetVariableError(InputError):
    """Among the config's faults is a variable that this process does not have."""


def load_config(path: Path, environment: Mapping[str, str]) -> Config:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}. Check --config.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"The config {path} is larger than 4 MiB. Check that --config names the right file.")
    try:
        config = parse_config(content, str(path), environment)
    except InputError as error:
        if found := no_break_space(content.decode(errors="replace")):
            raise InputError(f"{path}:{found[0]}: {found[1]}\n{error}") from None
        raise
    if config.spool:
        config = config.model_copy(update={"spool": path.parent / config.spool})
    if config.contracts.folder is None:
        return config
    # So that a command finds the server's contracts from whichever folder it is run in.
    contracts = config.contracts.model_copy(update={"folder": path.parent / config.contracts.folder})
    return config.model_copy(update={"contracts": contracts})


def parse_config(content: bytes, origin: str, environment: Mapping[str, str]) -> Config:
    document = _read_yaml(content, origin)
    if document is None:
        return Config()
    if not isinstance(document, dict):
        raise InputError(
            f"{origin}:1: the config must be a mapping of sections, such as `jobs:` and `datasets:`"
        )
    expander = _Expander(environment)
    values = expander.expand(document, ())
    unset = [location for location, _ in expander.problems]
    problems = [problem for problem in _broken_references(values) if problem[0] not in unset]
    try:
        config = Config.model_validate(values)
        if not (problems or unset):
            return config
    except ValidationError as error:
        problems = _with_explained(problems, error, values, unset)
    problems += expander.problems
    lines = sorted((line_of(document, location), message) for location, message in problems)
    kind = UnsetVariableError if unset else InputError
    raise kind("\n".join(f"{origin}:{line}: {message}" for line, message in dict.fromkeys(lines)))


def _read_yaml(content: bytes, origin: str) -> Any:
    # Counted before parsing, which would take minutes.
    if content.count(b",") + content.count(b"\n") > MAX_VALUES:
        raise InputError(
            f"The config {origin} has over {MAX_VALUES:,} values. Check that it is the right file."
        )
    reader = YAML()
    reader.max_depth = MAX_DEPTH
    try:
        return reader.load(content)
    except MarkedYAMLError as error:
        line, fault = syntax_fault(error, MAX_DEPTH)
        raise InputError(f"{origin}:{line}: {fault}") from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        reason = unquoted(first_line(str(error)))
        raise InputError(f"{origin}: cannot be read as YAML ({reason}); save it as UTF-8 text") from None
    except (AttributeError, LookupError, AssertionError):
        raise InputError(f"{origin}: not valid YAML: {MISFIT_TAG}") from None


class _Expander:
    """Fills in `${NAME}` after parsing, so that a password's characters are never read as YAML."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self.problems: list[Problem] = []
        self.count = 0

    def expand(self, value: Any, location: Location) -> Any:
        self.count += 1
        if self.count > MAX_VALUES or len(location) > MAX_DEPTH:
            raise InputError("The config's YAML aliases expand too far. Write the repeated parts out.")
        if isinstance(value, dict):
            # An empty section, such as a bare `jobs:`, is the same as none. A column needs no type.
            return {
                str(key): self.expand(inner, (*location, key))
                for key, inner in value.items()
                if inner is not None or location[-1:] == ("columns",)
            }
        if isinstance(value, list):
            return [self.expand(inner, (*location, index)) for index, inner in enumerate(value)]
        if isinstance(value, str):
            return _VARIABLE.sub(lambda match: self._lookup(match, location), whole_characters(value))
        return value

    def _lookup(self, match: re.Match[str], location: Location) -> str:
        if match[1] is None:
            return "${"
        value = self.environment.get(match[1]) or match[2]
        if value is None:
            self.problems.append((location, f"the environment variable {match[1]} is not set; export it"))
        # A secret that was read from a file often ends in a line break.
        return (value or "").rstrip("\r\n")


def _broken_references(config: Entry) -> Iterator[Problem]:
    """Looked for in the values as written, so that a fault in one part does not hide them."""
    known = list(_mapping(config, "warehouses"))
    yield from _unknown_warehouse(
        _mapping(config, "contracts").get("warehouse"), known, ("contracts", "warehouse")
    )
    for place, dataset in _entries(config, "datasets"):
        checks = {at: _valid(_CHECK, entry) for at, entry in _entries(dataset, "checks", place)}
        yield from _unknown_warehouse(dataset.get("warehouse"), known, (*place, "warehouse"))
        yield from _checks_that_cannot_run(dataset, place, checks, known)
        yield from _invalid_slos(dataset, place, list(checks.values()))
    yield from _unknown_environments(config)
    yield from _repeats(config)


def _unknown_warehouse(name: object, known: list[str], place: Location) -> Iterator[Problem]:
    if name and isinstance(name, str | int | float) and str(name) not in known:
        choices = ", ".join(known) or "none; add a warehouses section"
        yield _fault_at(place, f"no warehouse is named {str(name)!r} (known: {choices})")


def _checks_that_cannot_run(
    dataset: Entry, place: Location, checks: dict[Location, Check | None], warehouses: list[str]
) -> Iterator[Problem]:
    for at, check in checks.items():
        if check is None:
            continue
        yield from _unknown_warehouse(check.other_warehouse, warehouses, at)
        if "warehouse" not in dataset:
            if not check.can_use_events:
                yield _fault_at(place, NEEDS_A_WAREHOUSE)
        elif check.needs_time and not (check.time_column or "time_column" in dataset):
            yield _fault_at(place, f"a {check.type} check needs the dataset's time_column; add one")


def _invalid_slos(dataset: Entry, place: Location, checks: list[Check | None]) -> Iterator[Problem]:
    every = _valid(_CADENCE, dataset.get("every", USUAL_CADENCE))
    names = check_names([check for check in checks if check])
    for at, entry in _entries(dataset, "slos", place):
        # A check that is itself at fault may be the one meant.
        if (name := entry.get("check")) and all(checks) and str(name) not in names:
            yield _fault_at(at, f"no check is named {str(name)!r} (known: {', '.join(names)})")
        if every and (slo := _valid(_SLO, entry)) and slo.window < every:
            yield _fault_at(at, "the window is shorter than the dataset's `every`")


def _unknown_environments(config: Entry) -> Iterator[Problem]:
    known = {PRODUCTION, *(str(entry.get("name")) for _, entry in _entries(config, "environments"))}
    for name in _valid(_NAMES, _mapping(config, "alerts").get("environments")) or ():
        if name not in known:
            yield _fault_at(
                ("alerts", "environments"), f"no environment is named {name!r}; add it under environments"
            )


def _repeats(config: Entry) -> Iterator[Problem]:
    seen: set[str] = set()

    def is_repeat(*identity: object) -> bool:
        was_seen = repr(identity) in seen
        seen.add(repr(identity))
        return was_seen and None not in identity

    for place, job in _entries(config, "jobs"):
        if is_repeat("job", job.get("namespace"), job.get("name")):
            yield _fault_at(place, f"{job['name']} is listed twice; give one entry a list of schedules")
    for place, dataset in _entries(config, "datasets"):
        table = dataset.get("table")
        if is_repeat("dataset", dataset.get("warehouse", ""), table):
            yield _fault_at(place, f"{table} is listed twice; merge the entries")
        for at, slo in _entries(dataset, "slos", place):
            if is_repeat("slo", table, slo.get("indicator")):
                yield _fault_at(at, f"{table} has two {slo['indicator']} SLOs; keep one")


def _valid(kind: TypeAdapter[Value], value: object) -> Value | None:
    with suppress(ValidationError):
        return kind.validate_python(value)
    return None


def _mapping(entry: Entry, key: str) -> Entry:
    return entry[key] if isinstance(entry.get(key), dict) else {}


def _entries(entry: Entry, key: str, within: Location = ()) -> list[tuple[Location, Entry]]:
    items = entry[key] if isinstance(entry.get(key), list) else []
    return [((*within, key, index), item) for index, item in enumerate(items) if isinstance(item, dict)]


def _fault_at(location: Location, reason: str) -> Problem:
    return location, f"{_path(location)}: {reason}"


def _with_explained(
    references: list[Problem], error: ValidationError, values: Any, unset: list[Location]
) -> list[Problem]:
    """Without the faults that only follow from a misspelt key, or from a variable that is `unset`."""
    details = error.errors()
    unknown = (detail["loc"] for detail in details if detail["type"] == "extra_forbidden")
    meant = {(*location[:-1], key) for location in unknown if (key := _key_meant(location))}
    problems = [
        (location, message)
        for location, message in references
        if not any(_may_fix(key, location) for key in meant)
    ]
    for detail in details:
        location, message = _explain(detail, values)
        is_about_value = detail["type"] not in ("missing", "extra_forbidden")
        is_unset = is_about_value and any(place[: len(location)] == location for place in unset)
        if not (is_unset or (detail["type"] == "missing" and detail["loc"] in meant)):
            problems.append((location, message))
    return problems


def _may_fix(key: Location, fault: Location) -> bool:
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
        fix = nearest(context["tag"], tags, CLOSE_ENOUGH)
        return (*location, "type"), f"unknown type {context['tag']!r}; {fix}"
    if kind == "model_type":
        return _fault_at(
            location, f"must be a mapping, with keys such as {', '.join(_keys_at(detail['loc'])[:3])}"
        )
    return _fault_at(location, reason_of(detail))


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
            model
            for model in models
            if "type" in model.model_fields and step in get_args(model.model_fields["type"].annotation)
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
