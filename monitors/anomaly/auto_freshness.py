"""Learns how long a table is usually quiet, from the hours in which it was written."""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import pairwise
from math import ceil
from statistics import median

import msgspec

from lineage.text import counted
from lineage.timestamps import HOUR, format_duration, format_timestamp
from monitors.checks.base import CheckStatus, Result
from sql.columns import EPOCH

WEEK = 168
GAPS_NEEDED = 7
# A table that is quiet for this many hours no longer counts as being learned.
LEARNING_ENDS = 2 * WEEK
# Eight weeks are kept, or for a slow table as long as holds this many writes.
HOURS_KEPT, WRITES_KEPT, HOURS_KEPT_AT_MOST = 8 * WEEK, 16, 104 * WEEK
# A table is regular if its gaps are at most this much longer than those at the same time of other weeks.
REGULAR = 1.3
# A table without a pattern may be quiet for this many times its longest gap, and more while gaps are few.
IRREGULAR_MARGIN, FEW_GAPS = 3, 30
# The share of its writes that must come at the same time as a week before.
REPEATED = 0.85


class Writes(msgspec.Struct, omit_defaults=True):
    quiet_since: datetime | None = None
    # Bit n, in hex: it was written n hours before the hour of `quiet_since`.
    hours: str = "0"
    # The same, for writes that end a gap whose true length we do not know.
    unsure: str = "0"

    def add(self, timestamp: datetime, *, is_sure: bool) -> None:
        timestamp = max(timestamp, self.quiet_since or timestamp)
        shift = _hour(timestamp) - _hour(self.quiet_since or timestamp)
        hours, unsure = int(self.hours, 16) << shift | 1, int(self.unsure, 16) << shift | (not is_sure)
        kept = HOURS_KEPT
        while kept < HOURS_KEPT_AT_MOST and (hours % (1 << kept)).bit_count() < WRITES_KEPT:
            kept += WEEK
        self.quiet_since = timestamp
        self.hours, self.unsure = f"{hours % (1 << kept):x}", f"{unsure % (1 << kept):x}"

    def gaps(self) -> list[tuple[int, int]]:
        """From each hour with a write to the next, oldest first. The latest write is in hour 0."""
        bits, unsure = f"{int(self.hours, 16):b}", int(self.unsure, 16)
        hours = [index + 1 - len(bits) for index, bit in enumerate(bits) if bit == "1"]
        return [(start, end) for start, end in pairwise(hours) if not unsure >> -end & 1]


@dataclass(frozen=True)
class WritePattern:
    gaps: list[tuple[int, int]]

    def needs(self) -> str | None:
        # Until a weekend has been seen, nobody can tell whether the table rests on it.
        seen = {hour % WEEK for start, end in self.gaps for hour in range(start, min(end, start + WEEK))}
        writes, days = GAPS_NEEDED - len(self.gaps), ceil((WEEK - len(seen)) / 24)
        wanted = [f"{counted(writes, 'more write')} in separate hours"] * (writes > 0)
        wanted += [f"{counted(days, 'more day')} of the week"] * (days > 0)
        return " and ".join(wanted) or None

    def limits(self) -> tuple[float, float]:
        """The hours of quiet after the latest write that are late, and that fail."""
        usual, longest = self._usual_wait(0), max(end - start for start, end in self.gaps)
        if usual and self._repeats_weekly() and (overshoot := self._overshoot()) and overshoot <= REGULAR:
            late = usual * overshoot
            return late + self._slack / 2, late + self._slack * (1 + 10 * (overshoot - 1))
        is_even = longest <= REGULAR * min(end - start for start, end in self.gaps)
        limit = longest * (1.5 if is_even else IRREGULAR_MARGIN + FEW_GAPS / len(self.gaps)) + 4
        return (longest + limit) / 2, limit

    @cached_property
    def _slack(self) -> float:
        """Two hours cover a clock change and the rounding to hours."""
        return max(2, median(end - start for start, end in self.gaps) / 2)

    @cached_property
    def _starts(self) -> list[int]:
        return [start for start, _ in self.gaps]

    def _repeats_weekly(self) -> bool:
        reach = int(median(end - start for start, end in self.gaps) / 4)
        near = {start + step for start in self._starts for step in range(-reach, reach + 1)}
        repeats = [start - WEEK in near for start in self._starts if start - WEEK >= self._starts[0]]
        return sum(repeats) >= REPEATED * len(repeats)

    def _usual_wait(self, hour: int) -> int | None:
        """The longest wait for a write, from this time in any other week."""
        waits = []
        for other in range(self._starts[0] + (hour - self._starts[0]) % WEEK, 0, WEEK):
            # Looking a little ahead keeps an early load from being followed by its own usual time.
            ahead = other + self._slack
            _, end = self.gaps[bisect_right(self._starts, ahead) - 1]
            if other != hour and ahead < end:
                waits.append(end - other)
        return max(waits, default=None)

    def _overshoot(self) -> float | None:
        """How far past gaps outran what other weeks foretold. The worst is taken for an outage."""
        tried = [(end - start) / usual for start, end in self.gaps if (usual := self._usual_wait(start))]
        if len(tried) < GAPS_NEEDED or self._starts[0] > -2 * WEEK or self._slack > WEEK / 2:
            return None
        # Among a few gaps, the worst may be the only sign that the table has no pattern.
        return max(1, sorted(tried)[-2 if len(tried) >= 3 * GAPS_NEEDED else -1])


def evaluate_freshness(writes: Writes, at: datetime, first_quiet: datetime, *, by_count: bool) -> Result:
    """`first_quiet` stands in for the latest write until one has been seen."""
    pattern, quiet_since = WritePattern(writes.gaps()), writes.quiet_since or first_quiet
    quiet, since = max(at - quiet_since, timedelta()), format_timestamp(quiet_since)
    minutes = quiet.total_seconds() / 60
    # A count does not show updates, or a rebuild of the same size.
    sign = "change in its row count" if by_count else "write"
    if needs := pattern.needs():
        if quiet <= max([LEARNING_ENDS, *(1.5 * (end - start) for start, end in pattern.gaps)]) * HOUR:
            return Result(CheckStatus.LEARNING, None, f"Learning when it is written: needs to see {needs}.")
        # It must not fail: to the catalog, a table of countries looks just like one whose loader has died.
        return Result(
            CheckStatus.WARN,
            minutes,
            f"No {sign} since {since}, and too few before to learn from: it is static or stale. "
            "If it should be loaded, repair that and declare a freshness check.",
        )
    # No limit is this short, and busy tables have the most gaps to work through.
    late, limit = pattern.limits() if quiet > 2 * HOUR else (2, 2)
    if quiet <= late * HOUR:
        return Result(CheckStatus.PASS, minutes, f"Quiet since {since}, which is usual for it.")
    return Result(
        CheckStatus.FAIL if quiet > limit * HOUR else CheckStatus.WARN,
        minutes,
        f"No {sign} since {since}; by its past, one was due within {format_duration(ceil(late) * HOUR)}.",
    )


def _hour(timestamp: datetime) -> int:
    return (timestamp - EPOCH) // HOUR
