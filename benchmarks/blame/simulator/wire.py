"""The way from a producer to the collector, on which events are delayed, doubled and lost."""

import heapq
from collections import Counter
from collections.abc import Callable
from itertools import count
from random import Random
from typing import Any

from benchmarks.blame.simulator.calendar import MINUTE

Event = dict[str, Any]

DOUBLED = 0.02
# The client gives up, and the server finds the file.
SPOOLED_FOR = 20
# The share of events that is held up, and for how long at most.
SHUFFLED, SHUFFLED_BY = 0.1, 20
LATE, LATE_BY = 0.01, 5 * MINUTE


class Wire:
    def __init__(self, chance: Random, dropped: float) -> None:
        self._chance, self._dropped = chance, dropped
        self._under_way: list[tuple[float, int, Event]] = []
        self._order = count()
        self.tally: Counter[str] = Counter()
        # Called with every event, also those that get lost.
        self.on_send: Callable[[Event], object] = lambda event: None
        # Whether its sender keeps an event that it could not deliver.
        self.is_spooled: Callable[[Event], bool] = lambda event: False

    def send(self, event: Event, now: float) -> None:
        # Always the same draws, so that a run with losses differs from one without in nothing else.
        delays = [self._delay() for _ in range(1 + (self._chance.random() < DOUBLED))]
        self.tally["sent"] += 1
        self.on_send(event)
        if self._chance.random() < self._dropped:
            self.tally["dropped"] += 1
            delays = [SPOOLED_FOR] if self.is_spooled(event) else []
        for delay in delays:
            heapq.heappush(self._under_way, (now + delay, next(self._order), event))

    def arrivals(self, until: float) -> list[tuple[float, Event]]:
        arrived = []
        while self._under_way and self._under_way[0][0] <= until:
            at, _, event = heapq.heappop(self._under_way)
            arrived.append((at, event))
        return arrived

    def _delay(self) -> float:
        luck = self._chance.random()
        return self._chance.uniform(0, LATE_BY if luck < LATE else SHUFFLED_BY if luck < SHUFFLED else 0.1)
