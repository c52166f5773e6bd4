"""Feeds files of events to the store or to a running collector."""

import io
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from rich.console import Console
from rich.progress import Progress

from collector import clock
from collector.cli.output import printable
from collector.cli.remote import Remote
from lineage import log
from lineage.decoding import BadEventError
from lineage.entries import Entry, entry_from_bytes
from lineage.files import Piece, read_pieces
from sql.store import Store

SUFFIXES = (".json", ".jsonl", ".ndjson", ".gz")
BATCH_EVENTS = 500
BATCH_BYTES = 8 * 1024 * 1024
PROBLEMS_SHOWN = 50
STDIN = Path("-")


class Sink(Protocol):
    def take(self, batch: Sequence[tuple[bytes, Entry]]) -> int:
        """Stores the events, and returns how many were new, as far as it knows."""


@dataclass(frozen=True)
class LocalSink:
    store: Store

    def take(self, batch: Sequence[tuple[bytes, Entry]]) -> int:
        return log.append(self.store, [entry for _, entry in batch])


@dataclass(frozen=True)
class RemoteSink:
    collector: Remote

    def take(self, batch: Sequence[tuple[bytes, Entry]]) -> int:
        answer = self.collector.post(
            "lineage/batch", dict[str, Any], b"[" + b",".join(body for body, _ in batch) + b"]"
        )
        if failed := answer.get("failed_events"):
            raise BadEventError(
                f"The collector refused an event that this release accepts: {failed[0]['reason']}"
            )
        return len(batch)


class Tally:
    def __init__(self, sink: Sink, report: Callable[[str], None]) -> None:
        self.taken = self.new = self.problems = 0
        self._sink, self._report = sink, report
        self._batch: list[tuple[bytes, Entry]] = []
        self._batch_bytes = 0

    def add(self, origin: str, piece: Piece) -> None:
        try:
            if piece.problem:
                raise BadEventError(piece.problem)
            entry = entry_from_bytes(piece.body, clock.now())
        except BadEventError as error:
            self.problem(f"{origin}:{piece.line}: {error}")
            return
        if len(self._batch) >= BATCH_EVENTS or self._batch_bytes + len(piece.body) > BATCH_BYTES:
            self.flush()
        self._batch.append((piece.body, entry))
        self._batch_bytes += len(piece.body)

    def flush(self) -> None:
        if self._batch:
            self.new += self._sink.take(self._batch)
            self.taken += len(self._batch)
        self._batch, self._batch_bytes = [], 0

    def problem(self, message: str) -> None:
        self.problems += 1
        if self.problems <= PROBLEMS_SHOWN:
            self._report(printable(message))
        elif self.problems == PROBLEMS_SHOWN + 1:
            self._report("Further problems are counted but not shown.")


def progress_bar() -> Progress:
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


def import_files(paths: Sequence[Path], sink: Sink) -> Tally:
    with progress_bar() as progress:
        tally = Tally(sink, lambda line: print(line, file=sys.stderr))
        files = list(_files_in(paths, tally))
        sizes = [path.stat().st_size if path != STDIN and path.is_file() else 0 for path in files]
        task = progress.add_task("Reading", total=sum(sizes) or None)
        done = 0
        for path, size in zip(files, sizes, strict=True):
            origin = "stdin" if path == STDIN else str(path)
            try:
                with _open(path) as stream:
                    for piece in read_pieces(stream):
                        tally.add(origin, piece)
                        progress.update(task, completed=done + (stream.tell() if size else 0))
            except OSError as error:
                tally.problem(f"{origin}: cannot be read: {error.strerror or error}")
            done += size
        tally.flush()
    return tally


def _open(path: Path) -> "io.BufferedReader[io.RawIOBase]":
    return io.BufferedReader(
        io.FileIO(sys.stdin.fileno(), closefd=False) if path == STDIN else io.FileIO(path)
    )


def _files_in(paths: Sequence[Path], tally: Tally) -> Iterator[Path]:
    for path in paths:
        if path == STDIN or not path.is_dir():
            yield path
            continue
        found = sorted(each for each in path.rglob("*") if each.suffix.lower() in SUFFIXES and each.is_file())
        if not found:
            tally.problem(f"{path}: has no {', '.join(SUFFIXES)} files; name other files one by one")
        yield from found
