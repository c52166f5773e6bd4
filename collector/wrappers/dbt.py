"""Reports a dbt command: its start, its artifacts, and its exit, also where it left no artifacts."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

import msgspec
from msgspec import structs

from collector import clock
from collector.wrappers.jobs import JobRun, error_of, reporting
from collector.wrappers.outbox import Outbox
from collector.wrappers.parents import parent_facet
from collector.wrappers.process import Ending, run_through
from lineage.names import GUESSED_SCHEME, Name
from lineage.producers.dbt.artifacts import Json, Manifest, Metadata, Results
from lineage.producers.dbt.converter import Converter, Wrapping
from lineage.producers.dbt.events import without_colours
from lineage.producers.dbt.folders import WRAPPING_FILE, load_artifact
from lineage.producers.dbt.profiles import FRESHNESS, DbtCommand, read_command
from lineage.producers.event import BadEventError, timestamp_or_none
from lineage.redaction import redact
from lineage.timestamps import EARLIEST

Artifact = TypeVar("Artifact", Manifest, Results)

# dbt's exit code when it ran to its end, and a node failed.
HANDLED = 1
_ERROR = re.compile(r"Encountered an error:\s*(.+)", re.DOTALL)


def run_dbt(words: Sequence[str], dataset_namespace: str | None, job_namespace: str, outbox: Outbox) -> int:
    report = None
    with reporting():
        command = read_command(words, os.environ, Path.cwd())
        if command.arguments.which:
            home = dataset_namespace or command.dataset_namespace or f"{GUESSED_SCHEME}{command.project}"
            arguments = structs.replace(command.arguments, vars=command.arguments.safe_vars)
            wrapping = Wrapping(str(uuid4()), job_namespace, home, clock.now().isoformat(), arguments)
            wrapping.parent = parent_facet(os.environ)
            report = _Report(command, wrapping)

    def report_start() -> None:
        with reporting():
            if report:
                outbox.add([report.start()])
                outbox.send_early()

    ending = run_through(["dbt", *words], os.environ, keeps_stdout=report is not None, on_start=report_start)
    with reporting():
        if report:
            outbox.add(report.rest(ending, clock.now()))
            outbox.flush()
    return ending.code


@dataclass(frozen=True)
class _Report:
    command: DbtCommand
    wrapping: Wrapping

    def start(self) -> bytes:
        if self._checks_freshness:
            return self._freshness_run.event("START", datetime.fromisoformat(self.wrapping.started_at))
        return msgspec.json.encode(self._converter(None).invocation_start())

    def rest(self, ending: Ending, ended_at: datetime) -> Iterator[bytes]:
        manifest = self._fresh("manifest.json", Manifest)
        results = self._fresh("sources.json" if self._checks_freshness else "run_results.json", Results)
        if manifest is None or (
            results and results.metadata.invocation_id != manifest.metadata.invocation_id
        ):
            results = None
        if results is None and not ending.code:
            print(
                "hopwatch: dbt left no results in its target folder, so only its exit is reported.",
                file=sys.stderr,
            )
        is_explained = results is not None and ending.code == HANDLED and results.has_failures
        error = _error_of(ending) if ending.code and not is_explained else None
        self.wrapping.ended_at, self.wrapping.error = ended_at.isoformat(), error
        converter = self._converter(manifest)
        events: list[Json] = []
        if self._checks_freshness:
            yield self._freshness_run.event("FAIL" if error else "COMPLETE", ended_at, error)
            events += converter.events(None, results) if results else ()
        elif results:
            self.wrapping.invocation_id = results.metadata.invocation_id
            events += converter.events(results, None)
            with suppress(OSError):
                (self.command.target_folder / WRAPPING_FILE).write_bytes(msgspec.json.encode(self.wrapping))
        else:
            events += converter.invocation(
                Results(Metadata(ended_at.isoformat()), [], self.command.arguments)
            )
        yield from map(msgspec.json.encode, events)

    @property
    def _checks_freshness(self) -> bool:
        return self.command.arguments.which == FRESHNESS

    @property
    def _freshness_run(self) -> JobRun:
        """It builds nothing, so it must not pass for the project's scheduled run."""
        job = Name(self.wrapping.job_namespace, f"dbt-source-freshness-{self.command.project}")
        return JobRun(job, parent=self.wrapping.parent, run_id=self.wrapping.run_id)

    def _converter(self, manifest: Manifest | None) -> Converter:
        wrapping = self.wrapping
        manifest = manifest or Manifest(Metadata(wrapping.started_at, project_name=self.command.project), {})
        return Converter(manifest, wrapping.job_namespace, wrapping.dataset_namespace, wrapping)

    def _fresh(self, name: str, model: type[Artifact]) -> Artifact | None:
        """A refused login or a parse error leaves the last run's files in place."""
        try:
            artifact = load_artifact(self.command.target_folder / name, model)
        except BadEventError:
            return None
        made_at = timestamp_or_none(artifact.metadata.generated_at) or EARLIEST
        return artifact if made_at >= datetime.fromisoformat(self.wrapping.started_at) else None


def _error_of(ending: Ending) -> str:
    if found := _ERROR.search(redact(without_colours(ending.last_output))):
        # Its first line is only the kind of error.
        return " ".join(found[1].partition("Traceback (most recent")[0].split())
    return error_of("dbt", ending)
