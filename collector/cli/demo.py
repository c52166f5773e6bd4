"""`hopwatch demo`: asks the demo's server about each of its faults, and prints the answers."""

import logging
import signal
import sys
import threading
import time
from contextlib import suppress

from collector.cli.lineage_output import print_trace
from collector.cli.output import say
from collector.demo.main import WAIT_SECONDS, demo_server, send_recordings
from collector.demo.payments import DAG, PYTHON_TASK
from collector.demo.warehouse import TABLE
from collector.operations.client import Remote
from collector.operations.incidents import Board, OnCall
from collector.operations.lineage import Tracer
from collector.server.logs import configure_logging
from lineage.status.faults import CauseKind
from lineage.text import counted
from sql.errors import StoreUnavailableError

SCENES = {
    "A load failed, and dbt then built everything green on stale data": "marts.fct_order_line",
    "A DAG went silent": "raw.fx_rates",
    "A table that no pipeline reports on went stale": TABLE,
    "A day failed to load, and is still missing though later days succeeded": "marts.daily_payments",
    "A Python task that reports no tables failed": f"--job {DAG}.{PYTHON_TASK}",
}
# The scenes whose cause is a failed run.
FAILURES = 3


def run_demo(port: int | None, *, once: bool) -> None:
    configure_logging(logging.ERROR)
    # So that the scratch folder is removed on SIGTERM as on Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if not once:
        say("Computing four weeks of history for the web pages.")
    with suppress(KeyboardInterrupt), demo_server(port, once=once) as address:
        sent = counted(send_recordings(address), "event")
        say(f"Sent {sent}, most of them recorded from Airflow and dbt, to {address}.")
        _show(Remote(address))
        if not once:
            say()
            say(f"Still serving until Ctrl-C. Open {address}, or try:")
            say(f"  {sys.argv[0]} trace dim_customer --url {address}")
            threading.Event().wait()


def _show(collector: Remote) -> None:
    incidents = _await_incidents(collector)
    for number, (scene, dataset) in enumerate(SCENES.items(), 1):
        _heading(f"{number}. {scene}", f"hopwatch trace {dataset}")
        flag, _, name = dataset.rpartition(" ")
        print_trace(
            collector.call(Tracer.trace, job=name) if flag else collector.call(Tracer.trace, name=name)
        )
    _heading("One incident per root cause", "hopwatch incidents")
    for incident in reversed(incidents.incidents):
        say(f"{incident.id}  {incident.title}")


def _heading(title: str, command: str) -> None:
    say()
    say((f"━━ {title}", "bold blue"))
    say((f"$ {command}", "dim"))
    say()


def _await_incidents(collector: Remote) -> Board:
    """The server's own timers find the faults, as they would in production."""
    deadline = time.monotonic() + WAIT_SECONDS
    while time.monotonic() < deadline:
        answer = collector.call(OnCall.incidents)
        causes = [incident.cause for incident in answer.incidents if not incident.gate_ids]
        failed = [cause for cause in causes if cause.kind is CauseKind.FAILED]
        if len(failed) >= FAILURES and {CauseKind.MISSED, CauseKind.CHECK_FAILED} <= {
            cause.kind for cause in causes
        }:
            return answer
        time.sleep(0.2)
    raise StoreUnavailableError(f"The demo's server did not find its faults in {WAIT_SECONDS} s.")
