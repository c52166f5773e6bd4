"""Learns how a table's row count moves. Catalog counts are often estimates, so only large moves count."""

from datetime import date, datetime, timedelta
from itertools import pairwise

import msgspec

from lineage.text import counted
from lineage.timestamps import format_timestamp
from monitors.checks.base import CheckStatus, Result

DAYS_NEEDED, DAYS_KEPT, WEEKS_NEEDED = 7, 37, 3
FEW_ROWS = 100
HALVED, DOUBLED = 0.5, 1.8
# A table that is being reloaded is empty for a while.
RELOAD_LASTS = timedelta(hours=1)
NEW_NORMAL_AFTER = timedelta(days=7)


class Day(msgspec.Struct, array_like=True):
    number: int
    low: int
    high: int
    close: int
    # False if we were not polling when it began, so its growth is not known.
    is_whole: bool


class Sizes(msgspec.Struct, omit_defaults=True):
    days: list[Day] = []
    odd_since: datetime | None = None


def evaluate_volume(
    sizes: Sizes, rows: int, at: datetime, *, after_gap: bool, accepted_at: datetime | None
) -> Result:
    """Also adds the count to `sizes`, unless it is odd."""
    if since := sizes.odd_since:
        is_settled = rows > 0 and at - since > NEW_NORMAL_AFTER
        if is_settled or (accepted_at and accepted_at >= since):
            sizes.days, sizes.odd_since = [], None
    past = [day for day in sizes.days if day.number < at.toordinal()]
    moves = [(before, day) for before, day in pairwise(past) if day.number == before.number + 1]
    missing = DAYS_NEEDED - len(moves)
    if missing <= 0 and (odd := _odd_size(sizes, moves, past[-1], rows, at)):
        return odd
    _record(sizes, rows, at.toordinal(), after_gap=after_gap or sizes.odd_since is not None)
    sizes.odd_since = None
    if missing > 0:
        message = f"Learning its size: needs {counted(missing, 'more whole day')} of row counts."
        return Result(CheckStatus.LEARNING, rows, message)
    return _odd_growth(sizes.days, rows) or Result(
        CheckStatus.PASS, rows, f"About {rows:,} rows, which is usual for it."
    )


def _record(sizes: Sizes, rows: int, number: int, *, after_gap: bool) -> None:
    if not sizes.days or sizes.days[-1].number < number:
        sizes.days = [*sizes.days[1 - DAYS_KEPT :], Day(number, rows, rows, rows, not after_gap)]
    today = sizes.days[-1]
    today.low, today.high, today.close = min(today.low, rows), max(today.high, rows), rows


def _odd_size(
    sizes: Sizes, moves: list[tuple[Day, Day]], last: Day, rows: int, at: datetime
) -> Result | None:
    """Against the last closing count, times the widest swings that a day has brought."""
    since = sizes.odd_since or at
    days = min(max(since.toordinal() - last.number, 1), 14)
    fall = min(1, *(day.low / max(before.close, 1) for before, day in moves))
    rise = max(1, *(day.high / max(before.close, 1) for before, day in moves))
    is_low = last.close >= FEW_ROWS and rows < HALVED * last.close * fall**days
    is_high = last.close >= FEW_ROWS and rows > DOUBLED * last.close * rise**days
    if not (is_low or is_high):
        return None
    sizes.odd_since = since
    what = "has been empty" if rows == 0 else f"has been far {'smaller' if is_low else 'larger'} than usual"
    return Result(
        CheckStatus.FAIL if at - since >= RELOAD_LASTS else CheckStatus.WARN,
        rows,
        f"It {what} since {format_timestamp(since)}; before, it held about {last.close:,} rows.",
    )


def _odd_growth(days: list[Day], rows: int) -> Result | None:
    """One odd day warns: a load may have slipped past midnight. Two alike fail."""
    added = {
        day.number: day.close - before.close
        for before, day, after in zip(days, days[1:], days[2:], strict=False)
        if day.is_whole and after.is_whole and after.number == before.number + 2
    }
    # A day without a load, such as a Sunday, cures nothing.
    loaded = [number for number, count in added.items() if count]
    if not loaded:
        return None
    latest, day = loaded[-1], date.fromordinal(loaded[-1])
    gained = f"It gained about {added[latest]:,} rows on {day}"
    if not (odd := _oddness(added, latest)):
        if _oddness(added, latest - 7) and _oddness(added | {latest - 7: added[latest]}, latest - 7):
            return Result(
                CheckStatus.LEARNING, rows, f"Learning its new growth. {gained}, as unusual as a week before."
            )
        return None
    earlier = _oddness(added, loaded[-2]) if loaded[1:] else None
    is_repeated = earlier is not None and earlier[0] == odd[0]
    return Result(
        CheckStatus.FAIL if is_repeated else CheckStatus.WARN,
        rows,
        f"{gained}, far {odd[0]} than the {odd[1]:,} to {odd[2]:,} of other {day:%A}s"
        f"{', and the load before was alike' * is_repeated}.",
    )


def _oddness(added: dict[int, int], number: int) -> tuple[str, int, int] | None:
    peers = [count for other, count in added.items() if other < number and (number - other) % 7 == 0]
    # A day without any load is for freshness to evaluate.
    if added.get(number, 0) <= 0 or len(peers) < WEEKS_NEEDED:
        return None
    low, high = min(peers), max(peers)
    if low < FEW_ROWS or high > 2 * low or HALVED * low <= added[number] <= DOUBLED * high:
        return None
    return "fewer" if added[number] < low else "more", low, high
