"""What can be wrong with a contract."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from monitors.validation.yaml_files import Location
from sql.errors import InputError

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
