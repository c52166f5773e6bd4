"""Guesses which tables a file is about when it does not parse."""

import re

from lineage.text import storable

_VALUE = r"""["']?:[ \t]*["']?([\w$-]+(?:\.[\w$-]+)*)"""
_PATTERNS = (
    re.compile(rf"\bschema[\"']?:[\s\[{{-]{{1,200}}[\"']?name{_VALUE}"),
    re.compile(rf"^dataset{_VALUE}", re.MULTILINE),
    re.compile(rf"property[\"']?: *[\"']?dataset[\"',\s]{{1,200}}value{_VALUE}"),
)
_PHYSICAL = re.compile(rf"\bphysicalName{_VALUE}")


def tables_named_in(text: str) -> list[str]:
    first, *named = (pattern.findall(text) for pattern in _PATTERNS)
    # One without a dot is more likely a column's.
    physical = [each for each in _PHYSICAL.findall(text) if "." in each]
    found = [each for names in named for each in names] or physical or first
    return sorted({storable(each) for each in found})
