"""Broad kinds of column type, which mean the same on every engine."""

import re
from typing import Literal

Family = Literal["text", "number", "time", "boolean", "nested"]

_NAMES: dict[Family, str] = {
    "nested": r".*\[\d*\]|(array|list|map|struct|row|tuple)\b.*",
    "text": r"(n?(var)?char(acter)?2?|bpchar|(tiny|medium|long|ci)?text|(fixed)?string"
    r"|clob|uuid|enum\d*)\b.*",
    "number": r"(u?(tiny|small|medium|big|huge)?(int(eger)?\d*|serial)|(big)?(numeric|decimal\d*)|number|dec"
    r"|double|real|float\d*|long|short)\b.*",
    "time": r"(date|time|timestamp|datetime)(\d*|_?[nl]?tz|_[mn]?s)\b.*",
    "boolean": r"bool(ean)?\b.*",
}
_WRAPPERS = re.compile(r"^(lowcardinality\(|nullable\()+")


def family_of(type_name: str) -> Family | None:
    """None for a type that says nothing of its values, such as JSON or one that a user defined."""
    name = _WRAPPERS.sub("", type_name.strip().lower())
    return next((family for family, names in _NAMES.items() if re.fullmatch(names, name, re.S)), None)
