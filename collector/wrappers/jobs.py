"""Reports any command as one run of a job."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

import msgspec

from collector import clock
from collector.wrappers.outbox import Outbox
from collector.wrappers.parents import PARENT, parent_facet
from collector.wrappers.process import Ending, run_through
from lineage.names import Name
from lineage.producers.dbt.events import without_colours
from lineage.producers.openlineage import WRAPPER_PRODUCER, WRAPPER_TABLES
from lineage.redaction import redact

# PostgreSQL prints these below the error itself.
FOOTNOTES = ("DETAIL:", "HINT:", "CONTEXT:", "COPY ", "LINE ", "^")
LINES_QUOTED = 10
_NAMESPACED = re.compile(r"([a-z][\w+.-]*://[^/]*)/(.+)")


@dataclass(frozen=True)
class JobRun:
    job: Name
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    parent: Mapping[str, Any] | None = None
    run_id: str = field(default_factory=lambda: str(uuid4()))

    def event(self, kind: str, at: datetime, error: str | None = None) -> bytes:
        """A table without a namespace is looked up by the server, like one in its config."""
        facets = {"parent": self.parent, "errorMessage": error and {"message": error}}
        named = {"inputs": self.inputs, "outputs": self.outputs}
        placed = {
            role: [
                {"namespace": found[1], "name": found[2]}
                for table in tables
                if (found := _NAMESPACED.fullmatch(table))
            ]
            for role, tables in named.items()
        }
        plain = {
            role: [table for table in tables if not _NAMESPACED.fullmatch(table)]
            for role, tables in named.items()
        }
        return msgspec.json.encode(
            {
                "eventType": kind,
                "eventTime": at,
                "producer": WRAPPER_PRODUCER,
                "run": {
                    "runId": self.run_id,
                    "facets": {name: facet for name, facet in facets.items() if facet},
                },
                "job": {
                    "namespace": self.job.namespace,
                    "name": self.job.name,
                    "facets": {WRAPPER_TABLES: plain},
                },
                **placed,
            }
        )


def run_job(
    command: Sequence[str], job: Name, inputs: Sequence[str], outputs: Sequence[str], outbox: Outbox
) -> int:
    run, started_at = JobRun(job, inputs, outputs, parent_facet(os.environ)), clock.now()

    def report_start() -> None:
        with reporting():
            outbox.add([run.event("START", started_at)])
            outbox.send_early()

    # Whatever it starts that reports for itself, such as dbt, is then a part of this run.
    inside = {PARENT: f"{job.namespace}/{job.name}/{run.run_id}"} if "/" not in job.name else {}
    ending = run_through(command, os.environ | inside, keeps_stdout=False, on_start=report_start)
    with reporting():
        error = error_of(Path(command[0]).name, ending) if ending.code else None
        outbox.add([run.event("FAIL" if ending.code else "COMPLETE", clock.now(), error)])
        outbox.flush()
    return ending.code


def error_of(program: str, ending: Ending) -> str:
    """Its arguments are left out, since they may hold a secret. The last line comes first, for the title."""
    lines = [
        line.strip() for line in redact(without_colours(ending.last_output)).splitlines() if line.strip()
    ]
    quoted = lines[-LINES_QUOTED:]
    last = ([line for line in quoted if not line.startswith(FOOTNOTES)] or quoted)[-1:]
    return "\n".join(
        [f"{program} {ending.how}{': ' + last[0] if last else '.'}", *(quoted if quoted[1:] else ())]
    )


@contextmanager
def reporting() -> Iterator[None]:
    """No fault of ours may change the result of somebody's job."""
    try:
        yield
    except Exception as error:
        print(f"hopwatch: The run was not reported: {redact(str(error))}", file=sys.stderr)
