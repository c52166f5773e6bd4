"""What can be wrong with a contract."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from sql.errors import InputError

Location = tuple[str | int, ...]
Level = Literal["error", "warning"]
# A problem before its line has been looked up.
Finding = tuple[Location, Level, str]

MOST_TOLD = 50


@dataclass(frozen=True, order=True)
class Problem:
    line: int
    level: Level
    message: str


class ContractError(InputError):
    def __init__(self, source: str, problems: Sequence[Problem]) -> None:
        errors = [f"{source}:{each.line}: {each.message}" for each in problems if each.level == "error"]
        more = [f"and {len(errors) - MOST_TOLD} more errors"] * (len(errors) > MOST_TOLD)
        super().__init__("\n".join(errors[:MOST_TOLD] + more))
        self.problems = list(problems)


def misspelling_of(word: str, valid: Iterable[str], cutoff: float = 0.8) -> str | None:
    spellings = {each.lower(): each for each in valid}
    close = difflib.get_close_matches(word[:100].lower(), spellings, n=1, cutoff=cutoff)
    return spellings[close[0]] if close else None


def nearest(word: object, valid: Iterable[str]) -> str:
    names = list(valid)
    close = misspelling_of(str(word), names, 0.6)
    return f"did you mean {close!r}?" if close else f"use one of: {', '.join(names[:30])}"
