"""The truth: which faults each table suffers from. Harm is pushed forward as tables are read and written.

A table is bad if a build that was due did not happen, or if its rows are wrong or came from a bad table.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from random import Random

from benchmarks.blame.simulator.calendar import DAY
from benchmarks.blame.simulator.deployment import Table
from benchmarks.blame.simulator.faults import Fault, Kind

# Every build writes the rows of this many days again.
DAYS_RELOADED = 3
NOT_TRIED = {Kind.SKIP, Kind.PAUSE, Kind.OUTAGE}


@dataclass(frozen=True)
class Blame:
    fault: Fault
    # The job or DAG at fault, or the table that a green job filled wrongly.
    culprit: str


@dataclass(frozen=True)
class Contents:
    blames: frozenset[Blame] = frozenset()
    rows_by_day: dict[int, int] = field(default_factory=dict)


class Ledger:
    def __init__(self, seed: object, on_write: Callable[[Table, dict[int, int]], None]) -> None:
        self._seed, self._on_write = seed, on_write
        self._contents: dict[Table, Contents] = defaultdict(Contents)
        self._overdue: dict[Table, set[Blame]] = defaultdict(set)
        # Those whose culprit has not done its work since, by culprit.
        self._standing: dict[str, set[Blame]] = defaultdict(set)
        # Who may be named for each fault: its culprit, or a job that died with it.
        self.by_name: dict[str, Blame] = {}

    def blame(self, fault: Fault, culprit: str, now: float, also: Iterable[str] = ()) -> Blame:
        blame = Blame(fault.strike(now), culprit)
        self._standing[culprit].add(blame)
        self.by_name.update(dict.fromkeys([culprit, *also], blame))
        return blame

    def did_its_work(self, culprit: str) -> None:
        self._standing.pop(culprit, None)

    def read(self, inputs: list[Table], now: float) -> Contents:
        """What a query over these tables would find. It has as many rows as the first."""
        blames = frozenset(each for table in inputs for each in self.blames(table))
        first = inputs[0]
        while not first.holds_rows:
            first = first.inputs[0]
        if first.kind != "source":
            return Contents(blames, self._contents[first].rows_by_day)
        today = int(now // DAY)
        return Contents(blames, {day: self.orders(first, day) for day in range(today - DAYS_RELOADED, today)})

    def write(self, table: Table, contents: Contents) -> None:
        self._contents[table] = contents
        self._overdue.pop(table, None)
        self._note(table)
        if table.holds_rows:
            self._on_write(table, contents.rows_by_day)

    def pass_over(self, tables: Iterable[Table], blames: Iterable[Blame]) -> None:
        """Their turn came and they were not written."""
        blames = set(blames)
        kinds = {each.fault.kind for each in blames}
        for table in tables:
            self._overdue[table] = blames | {
                each for each in self._overdue[table] if self._counts_on(each, kinds)
            }
            self._note(table)

    def blames(self, table: Table) -> set[Blame]:
        own = self._overdue[table] | self._contents[table].blames
        return own if table.holds_rows else own.union(*map(self.blames, table.inputs))

    def still_harms(self, blame: Blame) -> bool:
        return any(blame in self.blames(table) for table in list(self._contents))

    def orders(self, source: Table, day: int) -> int:
        """The rows that an application makes in a day: a weekly shape, slow growth and noise."""
        habits, luck = Random(f"{self._seed} {source.name}"), Random(f"{self._seed} {source.name} {day}")
        size, weekend, noise = habits.uniform(200, 800), habits.uniform(0.5, 1.2), habits.uniform(0.02, 0.06)
        expected = size * (weekend if day % 7 >= 5 else 1) * 1.002**day
        return round(luck.gauss(expected, (expected + (noise * expected) ** 2) ** 0.5))

    def _counts_on(self, earlier: Blame, later: set[Kind]) -> bool:
        """An earlier reason counts while it stands. But a skip replaces no failure, and yields to one."""
        if earlier.fault.kind is Kind.SKIP and not later <= NOT_TRIED:
            return False
        is_only_skipped = later == {Kind.SKIP} and earlier.fault.kind not in NOT_TRIED
        return is_only_skipped or earlier in self._standing[earlier.culprit]

    def _note(self, table: Table) -> None:
        faults = {each.fault for each in self.blames(table)}
        for fault in faults:
            fault.spoiled_data = True
            fault.overlapped |= len(faults) > 1
