"""Starts the deployment in a scratch folder, and removes all of it afterwards."""

import os
import shutil
import signal
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from e2e.support import manual
from e2e.support.airflow import Airflow, airflow_settings
from e2e.support.database import Database
from e2e.support.environments import airflow_with_integration, installed
from e2e.support.paths import EXAMPLE
from e2e.support.schedules import reschedule
from e2e.support.sent import Sent
from e2e.support.server import Server
from e2e.support.shell import Shell
from e2e.support.shop import Shop
from tests.support.ports import free_port
from tests.support.postgres import Postgres, find_binaries
from tests.support.processes import COMMAND, Receiver

NO_TELEMETRY = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "SCARF_ANALYTICS": "false"}
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def assembled_shop():
    """Starting Airflow and Hopwatch is left to the caller, so that their logs can be shown if that fails."""
    binaries = find_binaries()
    assert binaries, "PostgreSQL's initdb was not found; install PostgreSQL"
    programs = [airflow_with_integration(), installed("dbt")]
    cleanup = ExitStack()
    with _on_stop_signals(signal.default_int_handler):
        try:
            yield _assemble(cleanup, binaries, programs)
        finally:
            with _on_stop_signals(signal.SIG_IGN):
                cleanup.close()


def _assemble(cleanup, binaries, programs):
    scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="hopwatch-e2e-")))
    example = shutil.copytree(EXAMPLE, scratch / "shop", ignore=shutil.ignore_patterns("target", "logs"))
    reschedule(example / "dags")

    # Interrupted halfway, this would leave a server that nothing knows of.
    with _on_stop_signals(signal.SIG_IGN):
        postgres = Postgres(binaries)
        cleanup.callback(postgres.remove)
    warehouse, metadata = (Database(postgres.new_database(name)) for name in ("analytics", "airflow"))
    warehouse.execute((example / "warehouse.sql").read_text())

    receiver = cleanup.enter_context(Receiver())
    cleanup.callback(receiver.shutdown)
    hopwatch = Server(example, postgres, warehouse, receiver)
    cleanup.callback(hopwatch.kill)
    sent = Sent(scratch / "sent")

    (scratch / "bin").mkdir()
    (scratch / "bin/hopwatch").symlink_to(COMMAND)
    # Only PATH is inherited, so that the developer's own Airflow and dbt settings play no part.
    environment = {
        "PATH": os.pathsep.join([*map(str, (*programs, scratch / "bin")), os.environ["PATH"]]),
        "HOME": str(scratch),
        "TMPDIR": str(scratch),
        "PGPORT": str(postgres.port),
        "AIRFLOW_CONN_WAREHOUSE": warehouse.url,
        **NO_TELEMETRY,
        **airflow_settings(scratch / "airflow", example / "dags", metadata, free_port()),
        **sent.added_to(manual.producer_settings(hopwatch.url)),
        **manual.gate_settings(hopwatch.url),
    }
    shell = Shell(example / "dbt", environment, logs=scratch)
    cleanup.callback(shell.close)
    return Shop(Airflow(shell, metadata), hopwatch, receiver, sent, shell, warehouse, example)


@contextmanager
def _on_stop_signals(handler):
    before = {number: signal.signal(number, handler) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)
