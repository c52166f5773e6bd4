"""Reads the config file. Every fault is reported with its line."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from lineage.text import first_line
from monitors.config.problems import Problem, with_explained
from monitors.config.references import broken_references
from monitors.config.sections import Config
from monitors.validation.yaml_files import (
    MISFIT_TAG,
    Location,
    line_of,
    syntax_fault,
    unquoted,
    whole_characters,
)
from sql.errors import InputError

MAX_BYTES = 4 * 1024 * 1024
MAX_VALUES = 500_000
MAX_DEPTH = 30
_VARIABLE = re.compile(r"\$\$\{|\$\{(\w+)(?::-([^}]*))?\}")


def load_config(path: Path, environment: Mapping[str, str]) -> Config:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}. Check --config.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"The config {path} is larger than 4 MiB. Check that --config names the right file.")
    config = parse_config(content, str(path), environment)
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
    problems = [each for each in broken_references(values) if each[0] not in unset]
    try:
        config = Config.model_validate(values)
        if not (problems or unset):
            return config
    except ValidationError as error:
        problems = with_explained(problems, error, values, unset)
    problems += expander.problems
    lines = sorted((line_of(document, location), message) for location, message in problems)
    raise InputError("\n".join(f"{origin}:{line}: {message}" for line, message in dict.fromkeys(lines)))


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
                str(key): self.expand(each, (*location, key))
                for key, each in value.items()
                if each is not None or location[-1:] == ("columns",)
            }
        if isinstance(value, list):
            return [self.expand(each, (*location, index)) for index, each in enumerate(value)]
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
