"""Typed access to an event's facets. A malformed one is noted and ignored, never fatal."""

from datetime import datetime
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from lineage.instants import parse_instant
from lineage.redaction import redact, redact_sql
from lineage.text import shorten, storable

Facet = TypeVar("Facet")

MAX_TEXT = 4000
MOST_REMEMBERED = 8000


class Camel(msgspec.Struct, rename="camel"):
    """Base of facet models whose JSON keys are in camel case."""


class Facets:
    """The facets of one run, job or dataset."""

    __slots__ = ("_ignored", "_raw")

    def __init__(self, raw: Any, ignored: dict[str, str]) -> None:
        self._raw: dict[str, Any] = raw if isinstance(raw, dict) else {}
        self._ignored = ignored
        if raw and not isinstance(raw, dict):
            self.ignore("facets", "Expected an object")

    def __contains__(self, key: str) -> bool:
        return key in self._raw

    def has_any(self, keys: tuple[str, ...]) -> bool:
        """Quicker than asking for each, and most are absent."""
        return not self._raw.keys().isdisjoint(keys)

    def raw(self, key: str) -> Any:
        raw = self._raw.get(key)
        return None if isinstance(raw, dict) and raw.get("_deleted") is True else raw

    def get(self, key: str, model: type[Facet]) -> Facet | None:
        raw = self._raw.get(key)
        if raw is None or (type(raw) is dict and raw.get("_deleted") is True):
            return None
        try:
            return msgspec.convert(raw, model, strict=False)
        except ValueError as error:
            self.ignore(key, str(error))
            return None

    def ignore(self, key: str, reason: str) -> None:
        self._ignored[key] = shorten(storable(redact(reason)), 200)


def prose(value: object, limit: int = MAX_TEXT) -> str | None:
    """A facet's value as text that may be stored and shown."""
    if value is None or value == "":
        return None
    # Cut generously first: redacting megabytes would stall ingest.
    text = str(value)[: limit * 2]
    return shorten(_remembered(text) if len(text) <= MOST_REMEMBERED else _cleaned(text), limit)


def _cleaned(text: str) -> str:
    return storable(redact(text))


# Run after run sends the same owners, labels and SQL.
_remembered = lru_cache(maxsize=2048)(_cleaned)
_remembered_sql = lru_cache(maxsize=2048)(redact_sql)


def sql_text(sql: str, limit: int) -> str:
    """As `prose`, but the result still parses."""
    clean = _remembered_sql if len(sql) <= MOST_REMEMBERED else redact_sql
    return shorten(storable(clean(sql[: limit * 2])), limit)


def instant_or_none(value: object) -> datetime | None:
    try:
        return parse_instant(value) if isinstance(value, str) else None
    except ValueError:
        return None
