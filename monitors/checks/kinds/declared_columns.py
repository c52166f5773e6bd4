"""Whether the table has the columns that were promised, each of the right broad kind."""

from typing import Annotated, Literal

from pydantic import Field

from lineage.text import listed
from monitors.checks.base import Check, CheckStatus, Verdict
from monitors.checks.target import Target
from monitors.validation.fields import Text
from monitors.warehouses.families import Family, family_of
from monitors.warehouses.quoting import spelled_like


class DeclaredColumns(Check):
    """Further columns are no fault."""

    type: Literal["columns"]
    columns: Annotated[dict[str, Family | None], Field(min_length=1)]
    optional: tuple[Text, ...] = ()

    def queries(self) -> tuple[int, int]:
        return 0, 0

    def judge(self, target: Target) -> Verdict:
        types = {each.name: each.type for each in target.table.columns}
        faults = []
        for wanted, promised in self.columns.items():
            if (name := spelled_like(wanted, types)) is None:
                faults += [] if wanted in self.optional else [f"{wanted} is missing"]
            elif promised and (found := family_of(types[name])) not in (None, promised):
                is_usual = target.session.engine.stand_ins.get(promised) == found
                faults += [] if is_usual else [f"{name} is {types[name]} and not a {promised} type"]
        if not faults:
            return Verdict(CheckStatus.PASS, 0, "The columns are as declared.")
        return Verdict(CheckStatus.FAIL, len(faults), f"The column {listed(faults, 10)}.")
