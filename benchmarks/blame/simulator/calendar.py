"""Simulated time is seconds since a Monday's midnight."""

from datetime import UTC, datetime, timedelta

MINUTE, HOUR, DAY = 60, 3600, 86400
ORIGIN = datetime(2026, 4, 6, tzinfo=UTC)


def instant(seconds: float) -> datetime:
    return ORIGIN + timedelta(seconds=seconds)


def stamp(seconds: float) -> str:
    return instant(seconds).isoformat()
