"""One finding, and the lines of config that come with it."""

import json
from dataclasses import dataclass

from lineage.names import Name

NAMES_LISTED = 5


@dataclass(frozen=True)
class Advice:
    kind: str
    message: str
    fix: str
    # Lines to paste into the config.
    config: str | None = None


def alias(source: Name | str, target: Name | str) -> str:
    """Of a dataset, or of a whole namespace."""
    one, two = (
        quoted(end) if isinstance(end, str) else f"{{{name_fields(end)}}}" for end in (source, target)
    )
    return f"aliases:\n  - from: {one}\n    to: {two}"


def name_fields(name: Name) -> str:
    return f"namespace: {quoted(name.namespace)}, name: {quoted(name.name)}"


def quoted(text: str) -> str:
    """YAML reads JSON's strings, but not its surrogate pairs. `$${` is not taken for a variable."""
    written = json.dumps(text, ensure_ascii=False)
    escaped = (letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in written)
    return "".join(escaped).replace("${", "$${")
