"""What all simulated processes share."""

from collections import defaultdict
from collections.abc import Generator, Iterable
from random import Random
from typing import Any
from uuid import UUID

import simpy

from benchmarks.blame.simulator.calendar import DAY
from benchmarks.blame.simulator.faults import Fault, Kind
from benchmarks.blame.simulator.ledger import Ledger
from benchmarks.blame.simulator.wire import Event, Wire

Process = Generator[simpy.Event, Any, Any]

# Now and then a healthy job takes three times as long.
SLOW = 0.02


class Stage:
    def __init__(self, ledger: Ledger, wire: Wire, faults: Iterable[Fault], chance: Random) -> None:
        self.env, self.ledger, self.wire, self.chance = simpy.Environment(), ledger, wire, chance
        self._faults: dict[object, list[Fault]] = defaultdict(list)
        # By the table that a run writes, and the day: how much longer it takes, and since when it has.
        self.delays: dict[tuple[object, int], float] = {}
        self.slow_since: dict[tuple[object, int], float] = {}
        for fault in faults:
            self._faults[fault.target].append(fault)

    @property
    def now(self) -> float:
        return self.env.now

    def fault_on(self, target: object, *kinds: Kind) -> Fault | None:
        active = (fault for fault in self._faults[target] if fault.starts_at <= self.now < fault.ends_at)
        return next((fault for fault in active if not kinds or fault.kind in kinds), None)

    def work(self, seconds: float) -> simpy.Event:
        factor = self.chance.uniform(0.8, 1.25) * (3 if self.chance.random() < SLOW else 1)
        return self.env.timeout(seconds * factor)

    def slowness(self, table: object) -> Process:
        if delay := self.delays.pop(key := (table, int(self.now // DAY)), 0):
            self.slow_since[key] = self.now
            yield self.env.timeout(delay)

    def until(self, time: float) -> simpy.Event:
        return self.env.timeout(max(0, time - self.now))

    def send(self, *events: Event) -> None:
        for event in events:
            self.wire.send(event, self.now)

    def new_id(self) -> str:
        return str(UUID(int=self.chance.getrandbits(128), version=4))
