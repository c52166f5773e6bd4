"""The truth: which faults each table suffers from. Harm is pushed forward as tables are read and written.

A table is bad if a build that was due did not happen, or if its rows are wrong or came from a bad table.
A partitioned table is bad if any of its days is. Any other table has one part, whose day is None.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from random import Random
from typing import TypeVar

from benchmarks.blame.simulator.calendar import DAY, MINUTE
from benchmarks.blame.simulator.deployment import Lineage, Table
from benchmarks.blame.simulator.faults import Fault, Kind

# Every build writes the rows of this many days again, which is longer than faults follow one another.
DAYS_RELOADED = 10
# A table is late once its build has been kept waiting for this long.
LATE_AFTER = 15 * MINUTE
NOT_TRIED = {Kind.SKIP, Kind.PAUSE, Kind.OUTAGE}

Part = TypeVar("Part")


@dataclass(frozen=True)
class Blame:
    fault: Fault
    # The job or DAG at fault, or the table that a green job filled wrongly.
    culprit: str
    # That of the culprit's run, if it writes a partition.
    logical_date: float | None = None
    # The harm is real, but no event proves it.
    is_uncertain: bool = False
    # The table that it came through, if no event or config ties that table to its task.
    hidden_in: Table | None = None

    @property
    def day(self) -> int | None:
        return None if self.logical_date is None else int(self.logical_date // DAY)


@dataclass(frozen=True)
class Contents:
    blames: frozenset[Blame] = frozenset()
    rows_by_day: dict[int, int] = field(default_factory=dict)
    # When the oldest of what went into it was read from a source.
    read_at: float = 0


class Ledger:
    def __init__(self, seed: object, on_write: Callable[[Table, dict[int, int]], None]) -> None:
        self._seed, self._on_write = seed, on_write
        self.orders = cache(self._orders)
        self._contents: dict[Table, dict[int | None, Contents]] = defaultdict(dict)
        self._overdue: dict[Table, dict[int | None, set[Blame]]] = defaultdict(dict)
        # Those whose culprit has not done its work since, by culprit and day.
        self._standing: dict[tuple[str, int | None], set[Blame]] = defaultdict(set)
        # Who may be named for each fault: its culprit, or a job that died with it.
        self.by_name: dict[str, Blame] = {}
        self.names_of: dict[Fault, set[str]] = defaultdict(set)
        # The names of the tables that each fault has reached by a way that nobody can see.
        self.reached_unseen: dict[Fault, set[str]] = defaultdict(set)

    def blame(
        self,
        fault: Fault,
        culprit: str,
        now: float,
        also: Iterable[str] = (),
        *,
        logical_date: float | None = None,
        is_uncertain: bool = False,
    ) -> Blame:
        blame = Blame(fault.strike(now), culprit, logical_date, is_uncertain)
        self._standing[culprit, blame.day].add(blame)
        self.by_name.update(dict.fromkeys([culprit, *also], blame))
        self.names_of[fault].update([culprit, *also])
        return blame

    def did_its_work(self, culprit: str, day: int | None = None) -> None:
        self._standing.pop((culprit, day), None)

    def stands(self, blame: Blame) -> bool:
        return any(other.fault is blame.fault for other in self._standing.get((blame.culprit, blame.day), ()))

    def open_dates(self, culprit: str) -> set[float]:
        """The logical dates of the partitions that it still owes."""
        owed = (
            blames for (name, day), blames in self._standing.items() if name == culprit and day is not None
        )
        return {blame.logical_date for blames in owed for blame in blames}

    def read(self, inputs: list[Table], now: float, day: int | None = None) -> Contents:
        """What a query over these tables, or a day of them, would find. It has as many rows as the first."""
        blames = frozenset(blame for table in inputs for blame in self.blames(table, day))
        first = inputs[0]
        while not first.holds_rows:
            first = first.inputs[0]
        read_at = min(now if table.kind == "source" else self.read_at(table) for table in inputs)
        if first.kind != "source":
            return Contents(blames, self._rows(first, day), read_at)
        today = int(now // DAY)
        days = range(today - DAYS_RELOADED, today) if day is None else [day - 1]
        return Contents(blames, {loaded: self.orders(first, loaded) for loaded in days}, read_at)

    def read_at(self, table: Table) -> float:
        if not table.holds_rows:
            return min(map(self.read_at, table.inputs))
        return max((part.read_at for part in self._contents.get(table, {}).values()), default=0)

    def write(self, table: Table, contents: Contents, day: int | None = None) -> None:
        self._contents[table][day] = contents
        self._overdue[table].pop(day, None)
        self._note(table)
        if table.holds_rows:
            self._on_write(table, self._rows(table))

    def pass_over(self, tables: Iterable[Table], blames: Iterable[Blame], day: int | None = None) -> None:
        """Their turn came and they were not written."""
        blames = set(blames)
        kinds = {blame.fault.kind for blame in blames}
        for table in tables:
            # A partition that is there and right is no worse for a rerun that did not reach it.
            if day is not None and day in self._contents[table] and not self.blames(table, day):
                continue
            earlier = self._overdue[table].get(day, ())
            self._overdue[table][day] = blames | {blame for blame in earlier if self._counts_on(blame, kinds)}
            self._note(table)
            for waiting in table.triggers:
                # It has had no turn, so its own last skip is still a reason.
                skips = {
                    blame
                    for blame in self.overdue(waiting)
                    if blame.fault.kind is Kind.SKIP and not blame.is_uncertain
                }
                self.pass_over([waiting], skips | {replace(blame, is_uncertain=True) for blame in blames})

    def overdue(self, table: Table, day: int | None = None) -> set[Blame]:
        """Why its task has not written it."""
        return set().union(*_parts(self._overdue[table], day))

    def blames(self, table: Table, day: int | None = None) -> set[Blame]:
        own = self.overdue(table, day)
        if table.lineage is Lineage.NONE:
            own = {replace(blame, hidden_in=table) for blame in own}
        own = own.union(*(part.blames for part in _parts(self._contents[table], day)))
        return own if table.holds_rows else own.union(*map(self.blames, table.inputs))

    def bad_days(self, tables: Iterable[Table]) -> dict[int, set[Fault]]:
        found = defaultdict(set)
        for table in tables:
            for day in {*self._contents[table], *self._overdue[table]}:
                found[day] |= {blame.fault for blame in self.blames(table, day)}
        return {day: faults for day, faults in sorted(found.items()) if faults}

    def still_harms(self, blame: Blame) -> bool:
        """Where that can be seen."""
        return any(
            (other.fault, other.culprit, other.hidden_in) == (blame.fault, blame.culprit, None)
            for table in list(self._contents)
            for other in self.blames(table) | self.overdue(table)
        )

    def _orders(self, source: Table, day: int) -> int:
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
        return is_only_skipped or self.stands(earlier)

    def _rows(self, table: Table, day: int | None = None) -> dict[int, int]:
        return dict(item for part in _parts(self._contents[table], day) for item in part.rows_by_day.items())

    def _note(self, table: Table) -> None:
        blames = self.blames(table)
        for blame in (blame for blame in blames if blame.hidden_in):
            self.reached_unseen[blame.fault].add(table.full_name)
        faults = {blame.fault for blame in blames}
        for fault in faults:
            fault.spoiled_data = True
            fault.overlapped |= len(faults) > 1


def _parts(parts: dict[int | None, Part], day: int | None) -> list[Part]:
    return [part for key, part in parts.items() if day is None or key == day]
