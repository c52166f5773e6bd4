"""`hopwatch serve` on the example's config, at an address that outlasts restarts."""

import json

from ruamel.yaml import YAML

from e2e.support import manual
from e2e.support.database import Database
from tests.support.ports import free_port
from tests.support.processes import Hopwatch

SWEEP_SECONDS, GROUP_WAIT_SECONDS = 1, 5
# All that differs from the example's config.
HASTE = {"sweep_every": f"{SWEEP_SECONDS}s", "alerts": {"group_wait": f"{GROUP_WAIT_SECONDS}s"}}


class Server(Hopwatch):
    def __init__(self, example, postgres, warehouse, receiver):
        super().__init__(example)
        self.postgres, self.port = postgres, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.config = YAML(typ="safe").load(example / "hopwatch.yaml") | HASTE
        self.environment |= {
            "HOPWATCH_TOKEN": manual.TOKEN,
            "HOPWATCH_WEBHOOK": receiver.url,
            "WAREHOUSE_URL": warehouse.url,
        }

    def start(self):
        """On an empty store."""
        self.store = Database(self.postgres.new_database())
        self.environment["HOPWATCH_DB"] = self.store.url
        self.configure(**self.config)
        self.resume()

    def resume(self):
        self.serve(port=self.port)

    def stop(self, signal):
        self.process.send_signal(signal)
        self.process.wait(timeout=60)

    def reconfigure(self, **sections):
        self.configure(**self.config | sections)
        self.ask("reload")

    def ask(self, *arguments):
        done = self.run(*arguments, "--url", self.url, "--json")
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def printed(self, *arguments):
        return self.run(*arguments, "--url", self.url).stdout

    def count_events(self):
        return self.store.column("SELECT count(*) FROM events")[0]
