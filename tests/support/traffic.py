"""Senders that keep going through a fault, and remember what was acknowledged."""

import http.client
import json
import threading
import uuid
from collections import Counter, defaultdict
from contextlib import closing, contextmanager
from datetime import UTC, datetime

from lineage.ingest import log
from sql.store import open_store
from tests.support.events import event
from tests.support.ports import wait_for

SENDERS = 6
BUSY_PAUSE, IDLE_PAUSE = 0.005, 0.1


class Traffic:
    def __init__(self, *servers):
        self.servers, self.answers = servers, Counter()
        self.acknowledged, self.failed_jobs = set(), set()
        self._stopping, self._lock = threading.Event(), threading.Lock()
        self._pause = BUSY_PAUSE
        self._threads = [threading.Thread(target=self._keep_sending, args=(n,)) for n in range(SENDERS)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def flow(self, count=50):
        """Returns once so many more events have been acknowledged."""
        wanted = len(self.acknowledged) + count
        wait_for(lambda: len(self.acknowledged) >= wanted)

    @contextmanager
    def eased(self):
        """For a long wait between faults, such as for a lease to end."""
        self._pause = IDLE_PAUSE
        yield
        self._pause = BUSY_PAUSE

    def fail(self, server, job):
        wait_for(lambda: self._send(server, "FAIL", job))
        self.failed_jobs.add(job)

    def assert_nothing_is_lost(self, store_url, receiver):
        """Each failure is notified once. A message may be repeated, under its own id."""

        def notified():
            ids = defaultdict(set)
            for message in receiver.taken("opened"):
                if (cause := message["incident"]["cause"])["kind"] == "failed":
                    ids[cause["job"]["name"]].add(message["id"])
            return {job: len(sent) for job, sent in ids.items()}

        wait_for(lambda: notified().keys() >= self.failed_jobs, 60)
        assert notified() == dict.fromkeys(self.failed_jobs, 1)
        with closing(open_store(store_url)) as store:
            stored = [json.loads(body)["run"]["runId"] for body in log.export(store)]
        assert self.acknowledged and self.acknowledged <= set(stored)
        assert len(stored) == len(set(stored))
        # Any other answer makes a client drop its event.
        assert self.answers.keys() <= {(201, None), (503, "1"), "no answer"}
        for server in self.servers:
            assert "Traceback" not in server.log and "deadlock" not in server.log, server.log

    def _keep_sending(self, number):
        while not self._stopping.wait(self._pause):
            number += 1
            if not self._send(self.servers[number % len(self.servers)], "COMPLETE", f"steady{number % 5}"):
                self._stopping.wait(0.05)

    def _send(self, server, kind, job):
        run_id = str(uuid.uuid4())
        body = json.dumps(event(kind, datetime.now(UTC), job, run_id, [], [f"out_{job}"]))
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=5)) as connection:
                connection.request("POST", "/api/v1/lineage", body, {"Content-Type": "application/json"})
                response = connection.getresponse()
                answer = response.status, response.getheader("Retry-After")
        except (OSError, http.client.HTTPException):
            answer = "no answer"
        with self._lock:
            self.answers[answer] += 1
            if answer == (201, None):
                self.acknowledged.add(run_id)
        return answer == (201, None)
