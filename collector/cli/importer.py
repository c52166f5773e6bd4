"""Feeds files of events, and dbt's artifacts, to the store or to a running server."""

import io
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress

from collector import clock
from collector.cli.output import printable
from collector.cli.source import Source
from collector.operations.lineage import Explorer
from lineage.facts import JobKind
from lineage.ingest import log
from lineage.ingest.files import SUFFIXES, read_pieces
from lineage.ingest.parse import Entry, EnvironmentFilter, entry_from_bytes
from lineage.names import GUESSED_SCHEME, Name
from lineage.producers.dbt.folders import WRAPPING_FILE, Placement, artifact_kind, read_artifacts
from lineage.producers.event import BadEventError
from lineage.snapshot import CLOCK_SKEW
from lineage.timestamps import format_timestamp
from sql.errors import InputError

BATCH_EVENTS = 500
BATCH_BYTES = 8 * 1024 * 1024
PROBLEMS_SHOWN = 50
MATCHES_READ = 20
DBT_BYPRODUCTS = {
    "graph_summary.json",
    "semantic_manifest.json",
    "perf_info.json",
    "osi_document.json",
    WRAPPING_FILE,
}
STDIN = Path("-")


def progress_bar() -> Progress:
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


class Import:
    def __init__(self, source: Source, dataset_namespace: str | None, job_namespace: str | None) -> None:
        self.taken = self.problems = 0
        # Of the events taken. A server does not say.
        self.duplicates = self.ignored = 0
        self._source = source
        self._filter = None if source.url else EnvironmentFilter(source.app.settings.environments)
        self._placement = Placement(dataset_namespace, job_namespace, self._find_datasets, self._find_jobs)
        self._batch: list[Entry] = []
        self._batch_bytes = 0
        self._has_seen_future = False

    def read(self, paths: Sequence[Path]) -> None:
        files, artifacts = self._sort_out(paths)
        sizes = [path.stat().st_size if path != STDIN and path.is_file() else 0 for path in files]
        with progress_bar() as progress:
            task = progress.add_task("Reading", total=sum(sizes) or None)
            for path, size in zip(files, sizes, strict=True):
                self._read_events(path, (lambda count: progress.advance(task, count)) if size else None)
            # After the events, whose namespaces the artifacts then take.
            for folder, found in artifacts.items():
                self._flush()
                self._read_artifacts(folder, found)
            self._flush()

    def _sort_out(self, paths: Sequence[Path]) -> tuple[list[Path], dict[Path, list[tuple[Path, str]]]]:
        files: list[Path] = []
        artifacts: dict[Path, list[tuple[Path, str]]] = {}
        for given in paths:
            kinds = {
                path: artifact_kind(path) if path != STDIN and path.is_file() else None
                for path in self._files_in(given)
            }
            targets = {path.parent for path, kind in kinds.items() if kind == "manifest"}
            for path, kind in kinds.items():
                if kind:
                    artifacts.setdefault(path.parent, []).append((path, kind))
                # dbt's target folder holds other JSON too.
                elif not (path.parent in targets and path.name in DBT_BYPRODUCTS):
                    files.append(path)
        return files, artifacts

    def _files_in(self, path: Path) -> Iterator[Path]:
        if path == STDIN or not path.is_dir():
            yield path
            return
        found = sorted(file for file in path.rglob("*") if file.suffix.lower() in SUFFIXES and file.is_file())
        if not found:
            self._problem(f"{path}: has no {', '.join(SUFFIXES)} files; name other files one by one")
        yield from found

    def _read_events(self, path: Path, advance: Callable[[int], None] | None) -> None:
        origin, position = "stdin" if path == STDIN else str(path), 0
        try:
            raw: io.RawIOBase = (
                io.FileIO(sys.stdin.fileno(), closefd=False) if path == STDIN else io.FileIO(path)
            )
            with io.BufferedReader(raw) as stream:
                for piece in read_pieces(stream):
                    try:
                        if piece.problem:
                            raise BadEventError(piece.problem)
                        entry = entry_from_bytes(piece.body, clock.now(), is_recorded=True)
                    except BadEventError as error:
                        self._problem(f"{origin}:{piece.line}: {error}")
                    else:
                        self._add(entry)
                    if advance:
                        advance(stream.tell() - position)
                        position = stream.tell()
        except OSError as error:
            self._problem(f"{origin}: cannot be read: {error.strerror or error}")

    def _read_artifacts(self, folder: Path, files: list[tuple[Path, str]]) -> None:
        try:
            namespace, events = read_artifacts(files, self._placement, self._problem)
            entries = [entry_from_bytes(event, clock.now(), is_recorded=True) for event in events]
        except BadEventError as error:
            self._problem(f"{folder}: {error}")
            return
        self._mention_known_run(folder, entries)
        for entry in entries:
            self._add(entry)
        if namespace.startswith(GUESSED_SCHEME):
            hint = "To join them with other tools' tables, pass --namespace, such as postgres://host:5432."
            print(printable(f"{folder}: dbt's tables are filed under {namespace}. {hint}"), file=sys.stderr)

    def _mention_known_run(self, folder: Path, entries: list[Entry]) -> None:
        """Old results that pass for tonight's are how a dead dbt goes unnoticed."""
        ends = [entry for entry in entries if entry.facts and entry.facts.spec.kind is JobKind.INVOCATION]
        if not (ends and (facts := ends[-1].facts)):
            return
        job, at = facts.spec.job, ends[-1].event_time
        try:
            known = self._source.call(
                Explorer.runs, job=job.name, namespace=job.namespace, limit=MATCHES_READ, at=at
            )
        except InputError:
            return
        if any(run.run_id == facts.run_id for run in known.runs):
            message = (
                f"{folder}: This dbt run, which ended at {format_timestamp(at)}, is already stored. "
                "If dbt has run since, it wrote no results. `hopwatch dbt` reports such runs too."
            )
            print(printable(message), file=sys.stderr)

    def _add(self, entry: Entry) -> None:
        if entry.event_time > entry.arrived_at + CLOCK_SKEW and not self._has_seen_future:
            self._has_seen_future = True
            print(
                "Some events are stamped in the future, and show only from then or with --at.",
                file=sys.stderr,
            )
        if len(self._batch) >= BATCH_EVENTS or self._batch_bytes + len(entry.body) > BATCH_BYTES:
            self._flush()
        self._batch.append(entry)
        self._batch_bytes += len(entry.body)

    def _flush(self) -> None:
        if self._batch:
            self._store(self._batch)
            self.taken += len(self._batch)
        self._batch, self._batch_bytes = [], 0

    def _store(self, entries: list[Entry]) -> None:
        if self._filter:
            kept = self._filter.kept(entries)
            self.ignored += len(entries) - len(kept)
            self.duplicates += len(kept) - log.append(self._source.app.store, kept)
            return
        # The server removes the secrets itself, and needs them to know an event that it stored with them.
        body = b"[" + b",".join(entry.original or entry.body for entry in entries) + b"]"
        answer = self._source.remote.request(
            "POST", "/api/v1/lineage/batch?recorded=true", dict[str, Any], content=body
        )
        if failed := answer.get("failed_events"):
            raise BadEventError(
                f"The collector refused an event that this release accepts: {failed[0]['reason']}"
            )

    def _find_datasets(self, search: str) -> list[Name]:
        page = self._source.call(Explorer.datasets, q=search, limit=MATCHES_READ)
        return [summary.dataset for summary in page.datasets]

    def _find_jobs(self, search: str) -> list[Name]:
        return [
            summary.job for summary in self._source.call(Explorer.jobs, q=search, limit=MATCHES_READ).jobs
        ]

    def _problem(self, message: str) -> None:
        self.problems += 1
        if self.problems <= PROBLEMS_SHOWN:
            print(printable(message), file=sys.stderr)
        elif self.problems == PROBLEMS_SHOWN + 1:
            print("Further problems are counted but not shown.", file=sys.stderr)
