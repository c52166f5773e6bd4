"""Sends reports from a thread of its own, so that no receiver can slow or fail a check."""

import atexit
import logging
import threading
from functools import cache
from queue import Full, Queue

from monitors.emitting.config import OpenLineageConfig
from monitors.emitting.reports import Report

MOST_WAITING = 1000
SECONDS_AT_EXIT = 2
SECONDS_TO_LOAD = 30
RETRY = {"total": 2, "backoff_factor": 0.3, "status_forcelist": (502, 503, 504), "allowed_methods": ("POST",)}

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
            except Exception as error:
                # The error's text holds the address, which may be a secret.
                status = getattr(getattr(error, "response", None), "status_code", None)
                self._note(f"the receiver answered {status}" if status else type(error).__name__)
            finally:
                self._has_loaded.set()
                self._waiting.task_done()

    def _send(self, report: Report) -> None:
        from openlineage.client.transport.http import ApiKeyTokenProvider, HttpConfig, HttpTransport

        from monitors.emitting.events import events_of

        self._has_loaded.set()
        config = self._config
        # OpenLineageClient would add the transports, tags and filters of OPENLINEAGE_* and openlineage.yml.
        options = HttpConfig(
            url=config.endpoint,
            endpoint="",
            timeout=config.timeout.total_seconds(),
            retry=RETRY | {"respect_retry_after_header": False},
        )
        if config.api_key:
            options.auth = ApiKeyTokenProvider({"api_key": config.api_key.get_secret_value()})
        transport = HttpTransport(options)
        # A redirected POST is repeated without its body, and would count as delivered.
        transport.session.max_redirects = 0
        try:
            for event in events_of(report, config.namespace):
                transport.emit(event)
        finally:
            transport.close()

    def _note(self, problem: str | None) -> None:
        if problem and not self._problem:
            logger.warning("Results are not reaching openlineage.url, and are dropped: %s.", problem)
        elif self._problem and not problem:
            logger.warning("Results are reaching openlineage.url again.")
        self._problem = problem


@cache
def sender_for(config: OpenLineageConfig) -> Sender:
    # These log the address, on a retry or when debugging.
    logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)
    logging.getLogger("openlineage").setLevel(logging.ERROR)
    sender = Sender(config)
    atexit.register(sender.finish)
    return sender
