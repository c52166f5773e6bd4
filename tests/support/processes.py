"""The real `hopwatch` command, and a webhook receiver, on loopback."""

import http.server
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.ports import free_port, wait_for

COMMAND = Path(sys.executable).with_name("hopwatch")


class Hopwatch:
    def __init__(self, folder, db=None):
        self.folder, self.process = folder, None
        self.environment = {
            key: value for key, value in os.environ.items() if not key.startswith("HOPWATCH_")
        }
        self.environment["HOPWATCH_DB"] = db or f"sqlite:///{folder}/store.db"

    def configure(self, **sections):
        (self.folder / "hopwatch.yaml").write_text(json.dumps(sections, indent=1))

    def run(self, *arguments, stdin=b""):
        command = [COMMAND, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, input=stdin, capture_output=True, timeout=120
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def serve(self, *arguments):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=30)
        with (self.folder / "log").open("a") as log:
            command = [COMMAND, "serve", "--port", str(self.port), *arguments]
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=self.environment, stdout=log, stderr=log
            )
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

    def _is_ready(self):
        assert self.process.poll() is None, self.log
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").status_code == 200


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
