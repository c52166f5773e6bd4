"""Takes gates from the store's queue and works on several at once, renewing their leases meanwhile."""

import logging
import threading
from collections.abc import Callable

from collector import clock
from collector.app import App, LiveApp
from collector.operations.gates import Gates
from collector.server.supervisor import OnReport, Supervisor
from monitors.gates import queue
from monitors.gates.queue import Claim
from sql.errors import StoreUnavailableError
from sql.store import Store

THREADS = 16
# A gate that has outlived this many workers may be what kills them.
MOST_CLAIMS = 5

logger = logging.getLogger(__name__)


def gate_supervisor(live: LiveApp, report: OnReport) -> Supervisor:
    """Starts the child at the first gate, so that a server without gates pays nothing for them."""
    return Supervisor(
        "gate", _start_worker, live, report, lambda: queue.has_work(live.last.store, clock.now())
    )


def _start_worker(live: LiveApp, _: OnReport) -> "GateWorker":
    return GateWorker(live.last.store, live.current)


class GateWorker:
    def __init__(self, store: Store, current: Callable[[], App]) -> None:
        self._store, self._current = store, current
        self._working: dict[threading.Thread, Claim] = {}
        self._renewed_at = clock.now()

    def tick(self) -> None:
        self._working = {thread: claim for thread, claim in self._working.items() if thread.is_alive()}
        if clock.now() - self._renewed_at > queue.LEASE / 3:
            if self._working:
                queue.renew(self._store, self._working.values(), clock.now())
            self._renewed_at = clock.now()
        while len(self._working) < THREADS and (claim := queue.claim_next(self._store, clock.now())):
            thread = threading.Thread(target=self._work, args=(claim,), name="gate", daemon=True)
            self._working[thread] = claim
            thread.start()

    def stop(self) -> None:
        """A gate that is cut off has written nothing, so another server may take it at once."""
        for claim in self._working.values():
            queue.put_back(self._store, claim, clock.now())

    def _work(self, claim: Claim) -> None:
        try:
            gating = Gates(self._current())
            if claim.count > MOST_CLAIMS:
                gating.give_up(claim, f"It was cut off {MOST_CLAIMS} times. The collector's log may say why.")
                return
            try:
                gating.work_on(claim)
            except StoreUnavailableError:
                raise
            except Exception as error:
                logger.exception("The gate %s could not run", claim.gate.id)
                gating.give_up(
                    claim, f"It met a {type(error).__name__}. The collector's log has the details."
                )
        except StoreUnavailableError as error:
            logger.warning("The gate %s will be run again. %s", claim.gate.id, error)
