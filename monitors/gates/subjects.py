"""What a gate guards: the checks of a contract or of a dataset."""

import difflib
from dataclasses import dataclass, field

from lineage.names import Name
from monitors.checks.monitor import Monitor
from monitors.gates.answers import CheckList, ListedCheck
from sql.errors import InputError, NotFoundError


@dataclass(frozen=True)
class Guarded:
    table: str
    name: Name
    warehouse: str | None = None


@dataclass(frozen=True)
class Subject:
    tables: list[Guarded]
    monitors: list[Monitor]
    contract_id: str | None = None
    # With its version, if it has one.
    contract: str | None = None
    owner: str | None = None
    runbook: str | None = None
    # The names of the contract's rules that became no check.
    not_enforced: list[str] = field(default_factory=list)

    def chosen(self, names: list[str] | None) -> list[Monitor]:
        known = [each.name for each in self.monitors]
        for name in names or ():
            if name not in known:
                nearest = difflib.get_close_matches(name, known, n=20, cutoff=0)
                raise NotFoundError(
                    f"{self} has no check named {name!r}. Choose from: {', '.join(nearest) or 'none'}."
                )
        if names is None and not known:
            raise InputError(
                f"{self} has no check that can run, so a gate would pass anything. "
                "Add one, or ask for lineage alone."
            )
        return [each for each in self.monitors if names is None or each.name in names]

    def guarded(self, monitors: list[Monitor]) -> list[Guarded]:
        """The tables of these checks, or all of them if there are no checks."""
        wanted = {each.table for each in monitors}
        return [each for each in self.tables if each.table in wanted or not wanted]

    def listed(self) -> CheckList:
        return CheckList(
            self.contract,
            [ListedCheck(m.name, m.check.type, m.table, m.check.severity) for m in self.chosen(None)],
        )

    def __str__(self) -> str:
        return self.contract or self.tables[0].table
