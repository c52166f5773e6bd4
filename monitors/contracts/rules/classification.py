"""Which columns a contract marks as not for everyone's eyes. ODCS leaves the words open."""

import re
from difflib import get_close_matches

from monitors.contracts.contract import Node, custom_of, entries
from monitors.contracts.rules.tables import Table

SENSITIVE = frozenset(
    ("restricted", "confidential", "personal", "personally", "sensitive", "secret", "private")
) | {"pii", "spii", "phi", "pci", "gdpr"}
# As in `non-pii`, `not sensitive` and `PII.None`.
_DENIALS = ("no", "non", "not", "none", "false")
# The keys whose value is a class, as `dataClassification` and `sensitivity` are.
_CLASS_KEYS = frozenset(("classification", "sensitivity", "confidentiality", "privacy", "tags"))


def classified_columns(table: Table) -> list[str]:
    """A tag on a table says only that some column is sensitive, but its classification is that of all."""
    is_whole = _is_sensitive(table.node.get("classification") or custom_of(table.node).get("classification"))
    return [
        name
        for _, column in entries(table.node, "properties")
        if _is_classified(column) or (is_whole and "classification" not in column)
        for spelling in (column.get("physicalName") or column.get("name"),)
        # A dotted name may be a field of a nested column.
        for name in dict.fromkeys((str(spelling), str(spelling).partition(".")[0]))
    ]


def has_sensitive_word(value: object) -> bool:
    """Anywhere in it, for a contract whose keys cannot be trusted."""
    if isinstance(value, dict):
        return any(_is_mark(str(key), inner) or has_sensitive_word(inner) for key, inner in value.items())
    if isinstance(value, list):
        return any(map(has_sensitive_word, value))
    return _is_sensitive(value)


def _is_classified(node: Node) -> bool:
    """A nested value is masked whole if any part of it is classified."""
    parts = [part for _, part in entries(node, "properties")]
    halves = node["map"].values() if isinstance(node.get("map"), dict) else ()
    parts += [part for part in (node.get("items"), *halves) if isinstance(part, dict)]
    marks = [*node.items(), *custom_of(node).items()]
    return any(_is_mark(key, value) for key, value in marks) or any(map(_is_classified, parts))


def _is_mark(key: str, value: object) -> bool:
    words = _words(key)
    # Lint only warns of a misspelt key, which must not leave the column in the open.
    if _CLASS_KEYS.intersection(words) or get_close_matches(key.lower(), ["classification"], cutoff=0.85):
        is_level = "tags" not in words and _words(value) in (["high"], ["critical"])
        return is_level or _is_sensitive(value)
    # A flag such as `pii: true`, or `piiType: email`.
    return _is_sensitive(key) and bool(value) and not set(_words(value)) <= {*_DENIALS, "public"}


def _is_sensitive(value: object) -> bool:
    if isinstance(value, list):
        return any(map(_is_sensitive, value))
    words = _words(value)
    is_denied = [word in _DENIALS for word in ("", *words, "")]
    if words[:1] == ["pii"] and is_denied[2]:
        return False
    return any(
        word in SENSITIVE and not is_denied[index] and not (index == len(words) - 2 and is_denied[-2])
        for index, word in enumerate(words)
    )


def _words(value: object) -> list[str]:
    return re.findall(
        r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", str(value)).lower()
    )
