"""Slows down whoever guesses at the login page."""

from collections import deque
from datetime import datetime, timedelta

MOST_FAILURES = 10
WINDOW = timedelta(minutes=5)
MOST_ADDRESSES = 10_000


class Throttle:
    def __init__(self) -> None:
        self._failures: dict[str, deque[datetime]] = {}

    def wait(self, address: str, now: datetime) -> timedelta | None:
        """How long until this address may try again, if it may not now."""
        failures = self._failures.get(address)
        if failures and len(failures) == MOST_FAILURES and now < failures[0] + WINDOW:
            return failures[0] + WINDOW - now
        return None

    def failed(self, address: str, now: datetime) -> None:
        failures = self._failures.pop(address, None) or deque(maxlen=MOST_FAILURES)
        failures.append(now)
        self._failures[address] = failures
        if len(self._failures) > MOST_ADDRESSES:
            del self._failures[next(iter(self._failures))]
