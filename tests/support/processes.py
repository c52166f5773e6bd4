"""The real `hopwatch` command, and a webhook receiver, on loopback."""

import http.server
import json
import os
import ssl
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.forking import ForkServer
from tests.support.ports import free_port, wait_for

COMMAND = Path(sys.executable).with_name("hopwatch")
FORK_SERVER = ForkServer()


class Hopwatch:
    # The suite turns this on. A test of how processes start and stop turns it off for its own.
    is_forked = False

    def __init__(self, folder, db=None):
        self.folder, self.process = folder, None
        self.environment = {
            key: value for key, value in os.environ.items() if not key.startswith("HOPWATCH_")
        }
        self.environment["HOPWATCH_DB"] = db or f"sqlite:///{folder}/store.db"

    def configure(self, **sections):
        (self.folder / "hopwatch.yaml").write_text(json.dumps(sections, indent=1))

    def run(self, *arguments, stdin=b""):
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            process = self._start(arguments, stdin, stdout, stderr)
            try:
                code = process.wait(120)
            finally:
                process.kill()
            done = subprocess.CompletedProcess(arguments, code, _text_of(stdout), _text_of(stderr))
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def serve(self, *arguments, port=None):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = plain_client(self.url)
        with (self.folder / "log").open("a") as log:
            self.process = self._start(["serve", "--port", self.port, *arguments], b"", log, log)
        wait_for(self._is_ready)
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

    def _start(self, arguments, given, stdout, stderr):
        start = FORK_SERVER.start if self.is_forked else subprocess.Popen
        command, (reading, writing) = [str(each) for each in (COMMAND, *arguments)], os.pipe()
        with suppress(BrokenPipeError), os.fdopen(writing, "wb") as feed:
            with os.fdopen(reading) as stdin:
                process = start(
                    command, cwd=self.folder, env=self.environment, stdin=stdin, stdout=stdout, stderr=stderr
                )
            feed.write(given)
        return process

    def _is_ready(self):
        assert self.process.poll() is None, self.log
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").status_code == 200


def plain_client(url, **options):
    """Skips loading the certificate authorities, which takes longer than most requests."""
    no_authorities = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return httpx.Client(base_url=url, verify=no_authorities, trust_env=False, timeout=30, **options)


def _text_of(file):
    file.seek(0)
    return file.read().decode()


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
        return [each for status, each in self.requests if status == 200 and event in (None, each["event"])]
