"""Feeds files of events, and dbt's artifacts, to a sink."""

import io
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from collector import clock
from collector.cli.output import printable
from collector.cli.sinks import Sink
from lineage.ingest.dbt_folders import Placement, artifact_kind, read_artifacts
from lineage.ingest.files import read_pieces
from lineage.ingest.parse import Entry, entry_from_bytes, entry_from_value
from lineage.names import GUESSED_SCHEME
from lineage.producers.event import BadEventError

SUFFIXES = (".json", ".jsonl", ".ndjson", ".gz")
BATCH_EVENTS = 500
BATCH_BYTES = 8 * 1024 * 1024
PROBLEMS_SHOWN = 50
DBT_BYPRODUCTS = {"graph_summary.json", "semantic_manifest.json", "perf_info.json", "osi_document.json"}
STDIN = Path("-")


def progress_bar() -> Progress:
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


class Import:
    def __init__(self, sink: Sink, dataset_namespace: str | None, job_namespace: str | None) -> None:
        self.taken = self.problems = 0
        self._sink = sink
        self._placement = Placement(dataset_namespace, job_namespace, sink.find_datasets, sink.find_jobs)
        self._batch: list[Entry] = []
        self._batch_bytes = 0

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
        found = sorted(each for each in path.rglob("*") if each.suffix.lower() in SUFFIXES and each.is_file())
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
                        entry = entry_from_bytes(piece.body, clock.now())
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
            entries = [entry_from_value(each, False, clock.now()) for each in events]
        except BadEventError as error:
            self._problem(f"{folder}: {error}")
            return
        for entry in entries:
            self._add(entry)
        if namespace.startswith(GUESSED_SCHEME):
            hint = "To join them with other tools' tables, pass --namespace, such as postgres://host:5432."
            print(printable(f"{folder}: dbt's tables are filed under {namespace}. {hint}"), file=sys.stderr)

    def _add(self, entry: Entry) -> None:
        if len(self._batch) >= BATCH_EVENTS or self._batch_bytes + len(entry.body) > BATCH_BYTES:
            self._flush()
        self._batch.append(entry)
        self._batch_bytes += len(entry.body)

    def _flush(self) -> None:
        if self._batch:
            self._sink.take(self._batch)
            self.taken += len(self._batch)
        self._batch, self._batch_bytes = [], 0

    def _problem(self, message: str) -> None:
        self.problems += 1
        if self.problems <= PROBLEMS_SHOWN:
            print(printable(message), file=sys.stderr)
        elif self.problems == PROBLEMS_SHOWN + 1:
            print("Further problems are counted but not shown.", file=sys.stderr)
