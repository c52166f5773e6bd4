"""Scratch servers on loopback, from the programs under $HOPWATCH_ENGINES."""

import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from tests.support.ports import free_port, wait_for

PROGRAMS = Path(os.environ.get("HOPWATCH_ENGINES", ""))
# From 5.0 on the driver wants more fields in the answer to a login, and valid Arrow for a NULL time.
FAKESNOW = """
import json, sys, pyarrow, uvicorn
from fakesnow import arrow
from fakesnow.server import JSONResponse, Route, app, login_request

async def login(request):
    answer = json.loads((await login_request(request)).body)
    answer["data"] |= {"masterToken": "m", "sessionId": 1, "validityInSeconds": 3600}
    return JSONResponse(answer)

def with_nulls(times, encode=arrow.timestamp_to_sf_struct):
    struct = encode(times)
    mask = struct.field(0).is_null()
    return pyarrow.StructArray.from_arrays(struct.flatten(), fields=list(struct.type), mask=mask)

arrow.timestamp_to_sf_struct = with_nulls
app.router.routes.insert(0, Route("/session/v1/login-request", login, methods=["POST"]))
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]))
"""


@contextmanager
def running(command, folder, probe, **options):
    def is_up():
        assert process.poll() is None, (folder / "log").read_text()[-2000:]
        with suppress(Exception):
            return probe()
        time.sleep(0.5)
        return False

    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, **options)
    try:
        wait_for(is_up, 300)
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def mysql(folder, flavour):
    import pymysql

    port, data = free_port(), folder / "data"
    options = ["--no-defaults", f"--datadir={data}", *["--user=root"] * (os.geteuid() == 0)]
    if flavour == "mysql":
        program = PROGRAMS / "mysql/bin/mysqld"
        subprocess.run([program, *options, "--initialize-insecure"], check=True, capture_output=True)
        options.append("--mysqlx=0")
    else:
        program = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
        data.mkdir()
        options.append("--skip-grant-tables")
    options += [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={folder}/socket"]
    # Not UTC, so that a session which relied on the server's zone would show.
    options += ["--default-time-zone=-03:00", "--innodb-flush-log-at-trx-commit=0"]

    def connect():
        return pymysql.connect(host="127.0.0.1", port=port, user="root", autocommit=True)

    with running([program, *options], folder, connect), closing(connect()) as connection:
        yield port, connection


@contextmanager
def trino(folder):
    from trino.dbapi import connect

    port, etc = free_port(), folder / "etc"
    (etc / "catalog").mkdir(parents=True)
    home = PROGRAMS / "trino/opt/trino-server"
    (folder / "plugin").mkdir()
    (folder / "plugin/memory").symlink_to(home / "plugin/memory")
    (etc / "catalog/memory.properties").write_text("connector.name=memory\n")
    (etc / "jvm.config").write_text("-Xmx2G\n-XX:TieredStopAtLevel=1\n-Djdk.attach.allowAttachSelf=true\n")
    (etc / "node.properties").write_text(
        "node.environment=test\nnode.internal-address=127.0.0.1\nnode.bind-ip=127.0.0.1\n"
    )
    (etc / "config.properties").write_text(
        f"http-server.http.port={port}\ndiscovery.uri=http://127.0.0.1:{port}\nplugin.dir={folder}/plugin\n"
    )
    connection = connect("127.0.0.1", port, "loader", catalog="memory", schema="default", timezone="UTC")
    command = [
        sys.executable,
        home / "bin/launcher.py",
        "run",
        f"--etc-dir={etc}",
        f"--data-dir={folder}/var",
    ]
    environment = os.environ | {"PATH": f"{PROGRAMS}/trino/bin:{os.environ['PATH']}"}

    def probe():
        return connection.cursor().execute("CREATE TABLE IF NOT EXISTS ready AS SELECT 1 AS n").fetchall()

    with running(command, folder, probe, env=environment):
        yield port, connection


@contextmanager
def snowflake(folder):
    os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
    from snowflake.connector import connect

    port = free_port()
    command = [PROGRAMS / "fakesnow/bin/python", "-c", FAKESNOW, str(port)]
    login = {
        "account": "acme-test",
        "user": "loader",
        "password": "secret",
        "database": "shop",
        "schema": "public",
        "enable_server_session_keep_alive_auto_detection": False,
    }

    def probe():
        socket.create_connection(("127.0.0.1", port)).close()
        return True

    with (
        running(command, folder, probe, cwd=folder),
        closing(connect(host="127.0.0.1", port=port, protocol="http", **login)) as connection,
    ):
        yield port, connection


@contextmanager
def clickhouse(folder):
    """chDB is ClickHouse without its server. This gives it enough of the HTTP interface for the driver."""
    import chdb

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            settings = dict(parse_qsl(urlsplit(self.path).query))
            sql = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode() or settings["query"]
            try:
                status, body = 200, answer(sql, settings)
            except Exception as error:
                status, body = 500, str(error).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            if status != 200:
                self.send_header("X-ClickHouse-Exception-Code", "1")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    def answer(sql, settings):
        with closing(chdb.connect(str(folder))) as session:
            session.query(f"USE {settings.get('database', 'default')}")
            for name in sorted(settings, key="readonly".__eq__):
                if name.startswith(("param_", "max_", "aggregate_", "readonly")):
                    session.query(f"SET {name} = '{settings[name]}'")
            return session.query(sql, "Native" if sql.endswith("Native") else "TabSeparated").bytes()

    with closing(chdb.connect(str(folder))) as connection, HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port, connection
        server.shutdown()
