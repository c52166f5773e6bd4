"""A warehouse's `watch` entry in the config."""

from collections.abc import Sequence
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import BeforeValidator

from monitors.validation.fields import Cadence, OneOrMore, Section


class WatchConfig(Section):
    tables: OneOrMore | None = None
    exclude: OneOrMore | None = None
    lineage: bool = True
    every: Cadence = timedelta(minutes=15)

    @property
    def is_on(self) -> bool:
        return bool(self.tables) or self.lineage

    @property
    def reads_per_day(self) -> float:
        return timedelta(days=1) / self.every

    def lists(self, parts: Sequence[str]) -> bool:
        return any(matches(each, parts) for each in self.tables or ())

    def allows(self, parts: Sequence[str]) -> bool:
        is_excluded = any(matches(each, parts) for each in self.exclude or ())
        return not is_excluded and (self.lineage or self.lists(parts))


def matches(pattern: str, parts: Sequence[str]) -> bool:
    """A pattern of two steps is held against the last two steps of the name, in any letter case."""
    tail = parts[-(pattern.count(".") + 1) :]
    return fnmatchcase(".".join(tail).lower(), pattern.lower())


def _spelled_out(value: object) -> object:
    if isinstance(value, bool):
        return {"tables": "*"} if value else {"lineage": False}
    if not isinstance(value, str | list):
        return value
    patterns = [value] if isinstance(value, str) else value
    barred = [each for each in patterns if isinstance(each, str) and each.startswith("!")]
    return {
        "tables": [each for each in patterns if each not in barred] or None,
        "exclude": [each[1:] for each in barred] or None,
    }


Watch = Annotated[WatchConfig, BeforeValidator(_spelled_out)]
