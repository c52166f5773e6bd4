"""The running estate, as the engineer on call sees it."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

from e2e.support.airflow import Airflow
from e2e.support.database import Database
from e2e.support.shell import Shell
from e2e.support.waiting import wait_until
from tests.support.processes import Hopwatch, Receiver

MART = "analytics.marts.fct_order_line"
SWEEP_SECONDS, GROUP_WAIT_SECONDS = 1, 5


@dataclass
class Shop:
    airflow: Airflow
    hopwatch: Hopwatch
    receiver: Receiver
    shell: Shell
    warehouse: Database
    dbt_project: Path

    def ask(self, *arguments):
        done = self.hopwatch.run(*arguments, "--url", self.hopwatch.url, "--json")
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def trace(self, table):
        return self.ask("trace", table)

    def missed(self):
        return self.ask("missed")["missed"]

    def alerts(self, event):
        """The incidents in such messages, once one has come and any other has had time to."""
        wait_until(f"an alert that an incident is {event}", lambda: self.receiver.taken(event))
        time.sleep(GROUP_WAIT_SECONDS + 3 * SWEEP_SECONDS)
        return self._incidents(event)

    def follow(self, rerun):
        """Runs each command as it is given, after the one before has finished."""
        assert rerun, "nothing to rerun"
        for step in rerun:
            assert step["command"], f"no command for {step['job']}"
            self.shell.run(step["command"])
            self.airflow.wait_until_idle()

    def assert_only_incident_resolves(self, incident):
        for alerts in (self.alerts("resolved"), self._incidents("opened")):
            assert [each["id"] for each in alerts] == [incident["id"]], [each["title"] for each in alerts]
        self.assert_healthy()

    def assert_healthy(self):
        trace = self.trace(MART)
        assert trace["status"] == "healthy", trace
        assert not (missed := self.missed()), missed

    def _incidents(self, event):
        return [message["incident"] for message in self.receiver.taken(event)]


def names(things):
    return {each["name"] for each in things}
