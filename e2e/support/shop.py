"""The running deployment, as the engineer on call sees it."""

import signal
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import dropwhile, takewhile
from pathlib import Path

from e2e.support.airflow import Airflow
from e2e.support.database import Database
from e2e.support.sent import Sent
from e2e.support.server import GROUP_WAIT_SECONDS, SWEEP_SECONDS, Server
from e2e.support.shell import Shell
from e2e.support.waiting import wait_until
from tests.support.processes import Receiver

MART = "analytics.marts.fct_order_line"


@dataclass
class Shop:
    airflow: Airflow
    hopwatch: Server
    receiver: Receiver
    sent: Sent
    shell: Shell
    warehouse: Database
    folder: Path

    def replace_hopwatch(self):
        """With one that has no incidents or results, and the events in `sent`."""
        self.hopwatch.stop(signal.SIGTERM)
        self.receiver.requests.clear()
        self.hopwatch.start()
        self.hopwatch.printed("ingest", self.sent.folder)

    def wait_until_quiet(self):
        """Until nothing runs, all events have arrived, and `load_fx` is not about to start."""

        def is_quiet():
            has_arrived = not self.sent.open_runs() and not self.has_undelivered_events()
            return self.airflow.is_idle() and has_arrived and 3 <= datetime.now(UTC).second < 55

        wait_until("Airflow's runs to end, and all their events to arrive", is_quiet)

    def has_undelivered_events(self):
        return self.sent.count() > self.hopwatch.count_events()

    def place_order(self):
        (order,) = self.warehouse.column("""
            WITH new AS (INSERT INTO shop.orders SELECT max(order_id) + 1, 1, 'paid', 'EUR' FROM shop.orders
                         RETURNING order_id)
            INSERT INTO shop.order_items SELECT 10 * order_id, order_id, 'TEE', '1' FROM new
            RETURNING order_id
        """)
        return order

    def break_load_of_orders(self):
        """Changes no column, since the catalog's poll would see that or not, depending on the clock."""
        self.warehouse.execute(
            "ALTER TABLE raw.orders ADD CONSTRAINT shipped CHECK (status = 'shipped') NOT VALID"
        )

    def mend_load_of_orders(self):
        self.warehouse.execute("ALTER TABLE raw.orders DROP CONSTRAINT shipped")

    def orders_in(self, table):
        return self.warehouse.column(f"SELECT order_id FROM {table} ORDER BY 1")

    def rows_in(self, table, columns="*"):
        return sorted(self.warehouse.rows(f"SELECT {columns} FROM {table}"))

    def trace(self, *arguments):
        return self.hopwatch.ask("trace", *arguments)

    def verdict(self, *arguments):
        """The status in a trace, and the jobs that it blames."""
        trace = self.trace(*arguments)
        return trace["status"], *(cause["job"]["name"] for cause in trace["causes"])

    def missed(self):
        return self.hopwatch.ask("missed")["missed"]

    def incidents(self):
        """The open ones, whether or not anybody has been told."""
        return self.hopwatch.ask("incidents")["incidents"]

    def told(self, event):
        """The incidents in such messages so far."""
        return [message["incident"] for message in self.receiver.taken(event)]

    def alerts(self, event):
        """The incidents in such messages, once one has come and any other has had time to."""
        wait_until(f"an alert that an incident is {event}", lambda: self.told(event))
        self.allow_time_for_alerts()
        return self.told(event)

    def only_alert(self, job):
        """The one incident that anybody has been told of, which must name the job."""
        opened = self.alerts("opened")
        assert [incident["cause"]["job"]["name"] for incident in opened] == [job], [
            incident["title"] for incident in opened
        ]
        assert job in opened[0]["title"]
        return opened[0]

    def allow_time_for_alerts(self):
        time.sleep(GROUP_WAIT_SECONDS + 3 * SWEEP_SECONDS)

    def rerun_as_printed_by(self, *arguments):
        """Pastes each line under "Rerun" into a shell once the one before is done. Returns the commands."""
        printed = self.hopwatch.printed(*arguments)
        print(printed)
        from_heading = list(dropwhile(lambda line: not line.startswith("Rerun"), printed.splitlines()))
        lines = [line.strip() for line in takewhile(str.strip, from_heading[1:])]
        assert lines, "nothing to rerun"
        for line in lines:
            self.shell.run(line)
            self.airflow.wait_until_idle()
        return [line for line in lines if not line.startswith("#")]

    def assert_only_incident_resolves(self, incident, *tables):
        for alerts in (self.alerts("resolved"), self.told("opened")):
            assert [alert["id"] for alert in alerts] == [incident["id"]], [alert["title"] for alert in alerts]
        assert not (still_open := self.incidents()), [other["title"] for other in still_open]
        self.assert_healthy(*tables)

    def assert_healthy(self, *tables):
        for trace in map(self.trace, (MART, *tables)):
            assert trace["status"] == "healthy", trace
        assert not (missed := self.missed()), missed


def names(things):
    return {thing["name"] for thing in things}
