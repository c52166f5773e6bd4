"""Serves the metrics that are read from the store, and so are the same on every replica."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from prometheus_client import generate_latest
from prometheus_client.core import Metric

from collector import clock
from collector.api import gauges
from collector.api.gauges import gauge
from collector.installation import Installation
from collector.live import Live
from collector.shared_call import SharedCall
from monitors.bookmarks import Bookmarks
from sql.errors import StoreUnavailableError

# Prometheus gives up after 10 s by default.
WAIT_SECONDS = 4
# A part that was slow to read is reused this many times as long, which leaves the interpreter to ingest.
REUSE = 10
SLOW_SECONDS = 0.2
LONGEST_STALE_SECONDS = 120

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Families:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


class Part:
    """Some metrics that are read together, in a thread. If that fails they are left out, never made up."""

    def __init__(self, read: Callable[[], Iterable[Metric]]) -> None:
        self._read = read
        self._call = SharedCall(self._refresh)
        self._text: bytes | None = None
        self._fresh_until = self._usable_until = 0.0

    async def text(self) -> bytes | None:
        if time.monotonic() < self._fresh_until:
            return self._text
        try:
            return await self._call.answer(WAIT_SECONDS)
        except StoreUnavailableError:
            # A part that always takes longer than the wait would otherwise never be seen.
            return self._text if time.monotonic() < self._usable_until else None

    def _refresh(self) -> bytes | None:
        began = time.monotonic()
        # Time spent waiting for the store is no cost to ingest.
        cpu_before = time.thread_time()
        try:
            self._text = generate_latest(Families(self._read()))
        except Exception as error:
            if not isinstance(error, StoreUnavailableError):
                logger.exception("Some metrics could not be read")
            self._text = None
            return None
        ended, cost = time.monotonic(), time.thread_time() - cpu_before
        self._fresh_until = ended + (REUSE * cost if cost > SLOW_SECONDS else 0)
        self._usable_until = ended + (LONGEST_STALE_SECONDS if ended - began > WAIT_SECONDS else 0)
        return self._text


class StoreMetrics:
    def __init__(self, live: Live) -> None:
        self._live = live
        self._started_at = clock.now()
        self._swept_at: datetime | None = None
        self._parts = {
            "monitoring": Part(self._monitoring),
            "checks": Part(lambda: self._of_site(gauges.checks)),
            "slos": Part(lambda: self._of_site(gauges.slos)),
        }

    async def text(self) -> bytes:
        texts = await asyncio.gather(*(part.text() for part in self._parts.values()))
        were_read = {(name,): text is not None for name, text in zip(self._parts, texts, strict=True)}
        # These outlast an outage, so that an alert on them goes off during one.
        swept_at, age = self._swept_at, clock.now() - (self._swept_at or self._started_at)
        always = [
            gauge("store_read_success", "0 if this part of the metrics is missing.", were_read, "part"),
            gauge("last_sweep_timestamp_seconds", "When the last good sweep began.", gauges.epoch(swept_at)),
            gauge("last_sweep_age_seconds", "The time since then.", max(age.total_seconds(), 0)),
        ]
        return generate_latest(Families(always)) + b"".join(filter(None, texts))

    def _monitoring(self) -> list[Metric]:
        with self._live.last.store.read() as connection:
            self._swept_at = Bookmarks(connection).get("swept")
            return [*gauges.incidents(connection), *gauges.alerts(connection, clock.now())]

    def _of_site(self, read: Callable[[Installation, datetime], Iterable[Metric]]) -> list[Metric]:
        # Taking in a new contract writes, which a store that can still be read may refuse.
        with suppress(StoreUnavailableError):
            self._live.current()
        return list(read(self._live.last, clock.now()))
