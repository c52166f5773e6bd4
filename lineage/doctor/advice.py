"""A finding, and the pieces that its wording is made of."""

import json
from dataclasses import dataclass

from lineage.names import Name
from lineage.text import listed

NAMES_LISTED = 5


@dataclass(frozen=True)
class Advice:
    kind: str
    message: str
    fix: str
    # Lines to paste into the config.
    config: str | None = None


def as_yaml(name: Name) -> str:
    return f"{{namespace: {quoted(name.namespace)}, name: {quoted(name.name)}}}"


def quoted(text: str) -> str:
    """YAML reads JSON's strings, but not its surrogate pairs. `$${` is not taken for a variable."""
    escaped = (
        each if each.isprintable() else f"\\U{ord(each):08x}" for each in json.dumps(text, ensure_ascii=False)
    )
    return "".join(escaped).replace("${", "$${")


def some_of(names: list[str]) -> str:
    return listed(names, NAMES_LISTED)
