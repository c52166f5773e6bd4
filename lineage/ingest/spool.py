"""Empties a folder into which producers write the events that they could not deliver."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path

from lineage.environments import Environments
from lineage.ingest import log
from lineage.ingest.files import SUFFIXES, read_pieces
from lineage.ingest.notices import Notice, note
from lineage.ingest.parse import Entry, EnvironmentFilter, entry_from_bytes
from lineage.producers.event import BadEventError
from sql.store import Store

# A file that has changed this lately may be half written.
SETTLE_SECONDS = 2
# An empty one may be open, with its event still to come.
EMPTY_SECONDS = 3600
BATCH = 500

logger = logging.getLogger(__name__)

Version = tuple[Path, int, int]


class Spool:
    """A file is deleted once all of it is stored. One that holds anything but events is left where it is."""

    def __init__(self, folder: Path, environments: Environments) -> None:
        self._folder, self._filter = folder, EnvironmentFilter(environments)
        self._left: set[Version] = set()

    def drain(self, store: Store, clock: Callable[[], datetime]) -> None:
        if not self._folder.is_dir():
            self._complain(store, (self._folder, 0, 0), "is not a folder", clock())
            return
        files = filter(None, map(_version, sorted(self._folder.rglob("[!.]*"))))
        waiting = iter(
            [file for file in files if file not in self._left and self._is_ready(store, file, clock())]
        )
        # The stock transport writes a file for each event.
        while batch := list(islice(waiting, BATCH)):
            entries: list[Entry] = []
            whole = [file for file in batch if self._read(store, file, entries, clock())]
            self._store(store, entries)
            for file in whole:
                try:
                    if _version(file[0]) == file:
                        file[0].unlink(missing_ok=True)
                except OSError as error:
                    self._complain(store, file, f"cannot be deleted: {error.strerror}", clock())

    def _is_ready(self, store: Store, file: Version, now: datetime) -> bool:
        path, changed_ns, size = file
        if not path.suffix:
            # Its writer keeps appending to it, so it can never be deleted safely.
            self._complain(store, (path, 0, 0), "is not read: turn off the file transport's `append`", now)
        wait = SETTLE_SECONDS if size else EMPTY_SECONDS
        return path.suffix in SUFFIXES and changed_ns <= (now.timestamp() - wait) * 1e9

    def _read(self, store: Store, file: Version, entries: list[Entry], now: datetime) -> bool:
        problem = None
        try:
            with file[0].open("rb") as stream:
                for piece in read_pieces(stream):
                    try:
                        if piece.problem:
                            raise BadEventError(piece.problem)
                        entries.append(entry_from_bytes(piece.body, now))
                    except BadEventError as error:
                        problem = problem or f"has no event at line {piece.line}: {error}"
                    if len(entries) == BATCH:
                        self._store(store, entries)
        except OSError as error:
            problem = f"cannot be read: {error.strerror}"
        if problem:
            self._complain(store, file, problem, now)
        return problem is None

    def _store(self, store: Store, entries: list[Entry]) -> None:
        if kept := self._filter.kept(entries):
            log.append(store, kept)
        entries.clear()

    def _complain(self, store: Store, file: Version, problem: str, now: datetime) -> None:
        if file not in self._left:
            self._left.add(file)
            logger.warning("In the spool, %r %s", str(file[0]), problem)
            note(store, Notice.SPOOL, ascii(str(self._folder)), now)


def _version(path: Path) -> Version | None:
    with suppress(OSError):
        status = path.stat()
        return (path, status.st_mtime_ns, status.st_size) if path.is_file() else None
    return None
