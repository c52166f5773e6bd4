"""The `hopwatch` command, and a webhook receiver, on loopback."""

import http.server
import json
import os
import shutil
import ssl
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.commands import ForkedServer, run_in_process
from tests.support.ports import free_port, wait_for

COMMAND = Path(sys.executable).with_name("hopwatch")
SERVING_COMMANDS = {"serve", "demo"}


class Hopwatch:
    # The suite turns this off, since starting Python costs more than most tests do.
    # A test that is about processes turns it on again for its own.
    uses_real_processes = True

    def __init__(self, folder, db=None, empty_store=None):
        """A server starts on a copy of `empty_store`, which is quicker than the migrations."""
        self.folder, self.process, self._empty_store = folder, None, empty_store
        self.environment = {
            key: value for key, value in os.environ.items() if not key.startswith("HOPWATCH_")
        }
        self.environment["HOPWATCH_DB"] = db or f"sqlite:///{folder}/store.db"

    def configure(self, **sections):
        (self.folder / "hopwatch.yaml").write_text(json.dumps(sections, indent=1))

    def run(self, *arguments, stdin=b""):
        words = [str(argument) for argument in arguments]
        if self._needs_real_process() or SERVING_COMMANDS.intersection(words[:1]):
            options = {"cwd": self.folder, "env": self.environment, "capture_output": True, "timeout": 120}
            done = subprocess.run([COMMAND, *words], input=stdin, **options)
        else:
            done = run_in_process(words, self.folder, self.environment, stdin)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def serve(self, *arguments, port=None):
        store = self.folder / "store.db"
        if (
            self._empty_store
            and self.environment.get("HOPWATCH_DB") == f"sqlite:///{store}"
            and not store.exists()
        ):
            shutil.copy(self._empty_store, store)
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = plain_client(self.url)
        words, log = ["serve", "--port", *map(str, (self.port, *arguments))], self.folder / "log"
        with log.open("a") as output:
            # On macOS, system libraries are not safe to use after a fork.
            if self._needs_real_process() or sys.platform != "linux":
                streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
                self.process = subprocess.Popen(
                    [COMMAND, *words], cwd=self.folder, env=self.environment, **streams
                )
            else:
                self.process = ForkedServer(words, self.folder, self.environment, log)
        wait_for(self._is_ready, 120)
        return self

    def post(self, *batches):
        for batch in batches:
            for event in batch if isinstance(batch, list) else [batch]:
                response = self.http.post("/api/v1/lineage", content=json.dumps(event))
                assert response.status_code == 201, response.text

    def get(self, route, **query):
        response = self.http.get(f"/api/v1/{route}", params=query)
        assert response.status_code == 200, response.text
        return response.json()

    def exported(self):
        return [json.loads(line) for line in self.run("export").stdout.splitlines()]

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def _needs_real_process(self):
        """Python and OpenSSL read some variables, such as TZ and SSL_CERT_FILE, only once."""
        changed = {name for name, _ in self.environment.items() - os.environ.items()}
        return self.uses_real_processes or any(
            not name.startswith(("HOPWATCH_", "PYTEST_")) for name in changed
        )

    def _is_ready(self):
        assert self.process.poll() is None, self.log
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").status_code == 200


def plain_client(url, **options):
    """Skips loading the certificate authorities, which takes longer than most requests."""
    no_authorities = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return httpx.Client(base_url=url, verify=no_authorities, trust_env=False, timeout=30, **options)


class Receiver(http.server.ThreadingHTTPServer):
    """Keeps every request, and answers each with `status`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            message, status = (
                json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
                self.server.status,
            )
            self.server.requests.append((status, message))
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.status, self.requests = 200, []
        self.url = f"http://127.0.0.1:{self.server_port}/hook/s3cret"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def taken(self, event=None):
        return [
            message
            for status, message in self.requests
            if status == 200 and event in (None, message["event"])
        ]
