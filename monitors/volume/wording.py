"""Says what a bucket holds, and names the fault."""

from collections.abc import Sequence
from datetime import datetime

from lineage.text import shorten
from lineage.timestamps import HOUR
from monitors.baseline.model import DAYS_TO_LEARN, DOUBLED, HALVED, Assessment
from monitors.checks.buckets import Grid
from monitors.checks.masking import MASK

ROWS = "count(*)"
MOST_NAMED = 5
NOTABLE_SHIFT = 1.3


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 or value == int(value) else f"{value:.2g}"


def amount(value: float, measure: str) -> str:
    if measure.lower() == ROWS:
        return "no rows" if value == 0 else f"{figure(value)} row{'s' * (figure(value) != '1')}"
    return f"{shorten(measure, 60)} = {figure(value)}"


def when(wall: datetime, grid: Grid) -> str:
    return f"{wall:%a %Y-%m-%d}" + (f" {wall:%H:%M} {grid.zone.key}" if grid.unit == "hour" else "")


def describe(found: Assessment, grid: Grid, measure: str) -> str:
    wall, value, band = found.point.wall, found.point.value, found.band
    holds = f"{when(wall, grid)} has {amount(value, measure)}"
    if band is None:
        seen = DAYS_TO_LEARN - found.days_needed
        return (
            f"Learning: it has {seen} of the {DAYS_TO_LEARN} days of history that it needs, "
            f"so {found.days_needed} more. {holds}."
        )
    peers = f"a {wall:%A}" + (f" at {wall:%H:%M}" if grid.unit == "hour" else "")
    # An empty bucket that was seen once before keeps the ordinary band.
    was_empty = found.occasion and found.status == "warn" and value == 0
    usual = found.occasion if found.occasion and not was_empty else peers
    notes = {
        f"It was empty on {found.occasion} before; `exclude` the date if that is by design.": was_empty,
        f"That is the second odd {grid.unit} in a row.": found.is_second_in_a_row,
        "That is back at the level of two weeks ago.": found.is_back_at_old_level,
        f"The usual level has moved by {found.shift - 1:+.0%} in two weeks.": (
            not 1 / NOTABLE_SHIFT < found.shift < NOTABLE_SHIFT
        ),
    }
    if not found.is_odd:
        main = f"{holds}; {figure(band.low)} to {figure(band.high)} is usual for {usual}."
    else:
        share = f"{_share(value / band.expected)} the" if value and band.expected > 0 else "against a"
        main = (
            f"{_fault(value, band.expected, grid)}: {holds}, {share} median of {figure(band.expected)} "
            f"for {usual} ({figure(band.low)} to {figure(band.high)} is usual)."
        )
    return " ".join([main, *(note for note, applies in notes.items() if applies)])


def describe_hours(day: datetime, missing: Sequence[datetime], grid: Grid) -> str:
    starts = [each for each in missing if each - HOUR not in missing]
    ends = [each + HOUR for each in missing if each + HOUR not in missing]
    spans = ", ".join(f"{start:%H:%M} to {end:%H:%M}" for start, end in zip(starts, ends, strict=True))
    return (
        f"Missing hour{'s' * (len(missing) > 1)}: {when(day, grid)} has nothing from {spans} "
        f"{grid.zone.key}, when such days are busy."
    )


def describe_segments(dropped: Sequence[tuple[str, Assessment]], by: str, measure: str) -> str:
    named = [
        f"{by} = {MASK if segment.startswith(MASK) else shorten(segment, 60)} "
        f"has {amount(found.point.value, measure)}, "
        f"{1 - found.point.value / found.band.expected:.0%} below its usual {figure(found.band.expected)}"
        for segment, found in dropped[:MOST_NAMED]
        if found.band
    ]
    more = [f"and {len(dropped) - MOST_NAMED:,} more"] * (len(dropped) > MOST_NAMED)
    return f"Segment{'s' * (len(dropped) > 1)} dropped: {'; '.join(named + more)}."


def describe_masked(measure: str) -> str:
    return f"{shorten(measure, 60)} was compared with its history. The figures are {MASK}."


def _fault(value: float, expected: float, grid: Grid) -> str:
    if value == 0:
        return "Missing date partition" if grid.unit == "day" else "Missing hour"
    if expected > 0 and DOUBLED <= value / expected < 2.5:
        return "Doubled load"
    if expected > 0 and value / expected <= HALVED:
        return "Partial load"
    return "Low volume" if value < expected else "High volume"


def _share(ratio: float) -> str:
    if 0.08 <= ratio <= 0.12:
        return "a tenth of"
    if 0.45 <= ratio <= 0.55:
        return "half of"
    return f"{ratio:.1f} times" if ratio >= DOUBLED else f"{figure(100 * ratio)}% of"
