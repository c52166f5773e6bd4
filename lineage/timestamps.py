"""Reads and writes timestamps and durations."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo

EARLIEST = datetime(1000, 1, 1, tzinfo=UTC)
LATEST = datetime(9000, 1, 1, tzinfo=UTC)
TICK = timedelta(microseconds=1)
HOUR, DAY, WEEK = timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)
# Anything longer is a slip, and could overflow a date that it is added to.
LONGEST_DURATION = 3660 * DAY

UNIT_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}
_AMOUNT = re.compile(r"(\d{1,6}(?:\.\d+)?)\s*([wdhms])\s*")


def parse_timestamp(text: str, zone: tzinfo = UTC) -> datetime:
    """Reads ISO 8601. A time without a zone is UTC: some producers leave the zone off only on FAIL."""
    try:
        parsed = datetime.fromisoformat(text.strip().upper().partition("[")[0])
    except ValueError:
        raise ValueError(f"{text[:60]!r} is not an ISO 8601 time such as 2026-10-01T06:00:00Z") from None
    if not EARLIEST.year < parsed.year < LATEST.year:
        raise ValueError(f"{text[:60]!r} is not between the years {EARLIEST.year} and {LATEST.year}")
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=zone)).astimezone(UTC)


def as_datetime(value: object) -> datetime:
    """A time, a date or the ISO text of either, with or without a zone as it came."""
    if isinstance(value, str):
        return datetime.fromisoformat(value)
    if not isinstance(value, date):
        raise ValueError(f"{str(value)[:60]!r} is not a date or a time")
    return value if isinstance(value, datetime) else datetime.combine(value, time())


def parse_duration(text: str) -> timedelta:
    amounts = _AMOUNT.findall(text)
    if not amounts or _AMOUNT.sub("", text).strip():
        raise ValueError(f"{text[:60]!r} is not a duration such as 90s, 45m, 1h30m or 28d")
    return timedelta(seconds=sum(float(amount) * UNIT_SECONDS[unit] for amount, unit in amounts))


def format_duration(duration: timedelta) -> str:
    """The two largest units, such as `2d 3h`."""
    left = round(abs(duration.total_seconds()))
    parts: list[tuple[int, str]] = []
    for unit in "dhms":
        amount, left = divmod(left, UNIT_SECONDS[unit])
        if amount or parts:
            parts.append((amount, unit))
    return " ".join(f"{amount}{unit}" for amount, unit in parts[:2] if amount) or "0s"


def format_timestamp(timestamp: datetime) -> str:
    return f"{timestamp.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def ago(timestamp: datetime, now: datetime) -> str:
    if abs(now - timestamp) < timedelta(seconds=5):
        return "just now"
    distance = format_duration(now - timestamp)
    return f"{distance} ago" if timestamp < now else f"in {distance}"
