"""Reports wait on disk until they are delivered, and go out with the next one."""

import gzip
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from collector.operations.background import in_background
from lineage.ingest.parse import redacted_body
from lineage.redaction import redact

Send = Callable[[list[bytes]], object]

FILE_EVENTS, FILE_BYTES = 500, 4 * 1024 * 1024
# How long a command's end is delayed at most: by a server that does not answer, and in all.
ANSWER_SECONDS, MOST_SECONDS = 10, 60
SUFFIX = ".jsonl.gz"


def folder_for(destination: str, environment: Mapping[str, str]) -> Path:
    """Each server has its own, so that staging's reports never go to production."""
    state = Path(environment.get("XDG_STATE_HOME") or Path("~/.local/state").expanduser())
    root = Path(environment.get("HOPWATCH_SPOOL") or state / "hopwatch" / "spool")
    return root / sha256(redact(destination).encode(errors="replace")).hexdigest()[:12]


class Outbox:
    """Two commands may send one file at the same time. The second copy changes nothing."""

    def __init__(self, folder: Path, send: Send) -> None:
        self._folder, self._send = folder, send
        self._unsaved: list[list[bytes]] = []
        self._saving_error: OSError | None = None

    def add(self, events: Iterable[bytes]) -> None:
        for batch in _batches(map(redacted_body, events)):
            try:
                self._save(batch)
            except OSError as error:
                self._unsaved.append(batch)
                self._saving_error = error

    def send_early(self) -> None:
        """While the command runs. What fails now is tried again at its end."""
        in_background(self._deliver, "early report")

    def flush(self) -> None:
        try:
            self._deliver()
        except Exception as error:
            fate = f"The report waits in {self._folder}, and goes out with the next one."
            if self._unsaved:
                fate = f"The report is lost, because {self._folder} cannot be written: {self._saving_error}."
            why = "The server did not answer in time." if isinstance(error, TimeoutError) else error
            print(f"hopwatch: {why} {fate}", file=sys.stderr)

    def _deliver(self) -> None:
        """The newest first, so that a fix is known before the failure that it has made history."""
        deadline = time.monotonic() + MOST_SECONDS
        for batch in list(self._unsaved):
            self._send_within(batch, deadline)
            with suppress(ValueError):
                self._unsaved.remove(batch)
        for path in sorted(self._folder.glob(f"*{SUFFIX}"), reverse=True):
            try:
                batch = gzip.decompress(path.read_bytes()).splitlines()
            except FileNotFoundError:
                continue
            except (OSError, EOFError, ValueError, zlib.error) as error:
                print(f"hopwatch: {path} cannot be read, and is left where it is: {error}", file=sys.stderr)
                continue
            self._send_within(batch, deadline)
            path.unlink(missing_ok=True)

    def _send_within(self, batch: list[bytes], deadline: float) -> None:
        sent = in_background(lambda: self._send(batch), "report")
        sent.result(max(min(ANSWER_SECONDS, deadline - time.monotonic()), 0))

    def _save(self, batch: list[bytes]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        draft = self._folder / f"{time.time_ns()}-{uuid4().hex[:8]}"
        with open(draft, "xb", opener=partial(os.open, mode=0o600)) as file:
            file.write(gzip.compress(b"\n".join(batch) + b"\n", compresslevel=3))
            file.flush()
            os.fsync(file.fileno())
        draft.rename(draft.with_name(draft.name + SUFFIX))


def _batches(events: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for event in events:
        if batch and (len(batch) == FILE_EVENTS or size + len(event) > FILE_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(event)
        size += len(event)
    if batch:
        yield batch
