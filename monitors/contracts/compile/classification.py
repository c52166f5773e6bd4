"""Which columns a contract marks as not for everyone's eyes. ODCS leaves the words open."""

import re
from difflib import get_close_matches

from lineage.text import storable
from monitors.contracts.compile.draft import ContractTable, physical_name
from monitors.contracts.contract import Node, custom_of, nodes

SENSITIVE = frozenset(
    ("restricted", "confidential", "personal", "personally", "sensitive", "secret", "private")
) | {"pii", "spii", "phi", "pci", "gdpr"}
_LEVELS = ("high", "critical")
# As in `non-pii`, `not sensitive` and `PII.None`.
_DENIALS = ("no", "non", "not", "none", "false")
# The keys whose value is a class, as `dataClassification` and `sensitivity` are.
_CLASS_KEYS = frozenset(("classification", "sensitivity", "confidentiality", "privacy", "tags"))


def classified_columns(table: ContractTable) -> list[str]:
    """A tag on a table says only that some column is sensitive, but its classification is that of all."""
    is_whole = any(marks_table(*pair) for pair in (*table.node.items(), *custom_of(table.node).items()))
    return [
        name
        for column in nodes(table.node, "properties")
        if _is_classified(column) or (is_whole and "classification" not in column)
        # A dotted name may be a field of a nested column.
        for name in dict.fromkeys((physical_name(column), physical_name(column).partition(".")[0]))
    ]


def names_at_risk(text: str) -> frozenset[str]:
    """For a contract that cannot be read: every name in it, unless it has no word that could classify one."""
    if {*SENSITIVE, *_LEVELS}.isdisjoint(_words(text)):
        return frozenset()
    return names_in(text)


def names_in(text: str) -> frozenset[str]:
    """Every word, and every phrase between YAML's punctuation, in lower case."""
    lowered = storable(text).lower()
    found = (*re.findall(r"[\w$]+", lowered), *re.findall(r"""[^"',:{}\[\]#\n]+""", lowered))
    return frozenset(name.strip() for name in (*found, *re.split(r"[\"'\n]|: ", lowered))) - {""}


def marks_table(key: str, value: object) -> bool:
    return _is_classification(key) and _is_sensitive(value)


def marks_column(key: str, value: object) -> bool:
    words = _words(key)
    if _CLASS_KEYS.intersection(words) or _is_classification(key):
        is_level = "tags" not in words and " ".join(_words(value)) in _LEVELS
        return is_level or _is_sensitive(value)
    # A flag such as `pii: true`, or `piiType: email`.
    return _is_sensitive(key) and bool(value) and not set(_words(value)) <= {*_DENIALS, "public"}


def _is_classification(key: str) -> bool:
    """Lint only warns of a misspelt key, which must not leave the column in the open."""
    return bool(get_close_matches(key[:100].lower(), ["classification"], cutoff=0.85))


def _is_classified(node: Node) -> bool:
    """A nested value is masked whole if any part of it is classified."""
    parts = nodes(node, "properties")
    halves = node["map"].values() if isinstance(node.get("map"), dict) else ()
    parts += [part for part in (node.get("items"), *halves) if isinstance(part, dict)]
    marks = [*node.items(), *custom_of(node).items()]
    return any(marks_column(key, value) for key, value in marks) or any(map(_is_classified, parts))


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
