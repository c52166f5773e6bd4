"""Sends reports from a thread of its own, so that no receiver can slow or fail a check."""

import atexit
import logging
import threading
import time
from functools import cache
from queue import Full, Queue

from monitors.alerts.channels.base import DeliveryError, request
from monitors.alerts.deadlines import DeadlineError, within
from monitors.emitting.config import OpenLineageConfig
from monitors.emitting.reports import Report

MOST_WAITING = 1000
SECONDS_AT_EXIT = 2
SECONDS_TO_LOAD = 30
SECONDS_BEFORE_RETRIES = (0.1, 0.6)
# None is a connection that failed.
RETRIED_STATUSES = (None, 502, 503, 504)

logger = logging.getLogger(__name__)


class Sender:
    def __init__(self, config: OpenLineageConfig) -> None:
        self._config = config
        self._waiting: Queue[Report] = Queue(MOST_WAITING)
        self._problem: str | None = None
        self._has_loaded = threading.Event()
        threading.Thread(target=self._work, name="sending to OpenLineage", daemon=True).start()

    def submit(self, report: Report) -> None:
        try:
            self._waiting.put_nowait(report)
        except Full:
            self._note("too many are waiting")

    def flush(self, seconds: float) -> bool:
        """Whether everything was sent, or given up on, in that time."""
        with self._waiting.all_tasks_done:
            return self._waiting.all_tasks_done.wait_for(lambda: not self._waiting.unfinished_tasks, seconds)

    def finish(self) -> None:
        """The grace is for the receiver, so it starts once the library, which is slow to load, is there."""
        self._has_loaded.wait(SECONDS_TO_LOAD)
        if not self.flush(SECONDS_AT_EXIT):
            self._note(f"no answer within {SECONDS_AT_EXIT} s of exiting")

    def _work(self) -> None:
        while True:
            report = self._waiting.get()
            try:
                self._send(report)
                self._note(None)
            except (DeadlineError, DeliveryError) as error:
                self._note(str(error))
            except Exception as error:
                # The error's text may hold the address, which may be a secret.
                self._note(type(error).__name__)
            finally:
                self._has_loaded.set()
                self._waiting.task_done()

    def _send(self, report: Report) -> None:
        from openlineage.client.serde import Serde

        from monitors.emitting.events import events_of

        self._has_loaded.set()
        for event in events_of(report, self._config.namespace):
            self._post(Serde.to_json(event).encode())

    def _post(self, body: bytes) -> None:
        """Not with the client's own transport, whose timeout starts again with each byte of the answer."""
        config = self._config
        headers = {"Authorization": f"Bearer {config.api_key.get_secret_value()}"} if config.api_key else {}
        for pause in (*SECONDS_BEFORE_RETRIES, None):
            try:
                within(config.timeout, self, lambda: request("POST", config.endpoint, body, headers))
                return
            except (DeadlineError, DeliveryError) as error:
                if pause is None or (
                    isinstance(error, DeliveryError) and error.status not in RETRIED_STATUSES
                ):
                    raise
                time.sleep(pause)

    def _note(self, problem: str | None) -> None:
        if problem and not self._problem:
            logger.warning("Results are not reaching openlineage.url, and are dropped: %s.", problem)
        elif self._problem and not problem:
            logger.warning("Results are reaching openlineage.url again.")
        self._problem = problem


@cache
def sender_for(config: OpenLineageConfig) -> Sender:
    # It logs whole events when debugging.
    logging.getLogger("openlineage").setLevel(logging.ERROR)
    sender = Sender(config)
    atexit.register(sender.finish)
    return sender
