"""Runs a command as if it had been typed: its output, its signals and its exit code pass through."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

TAIL_BYTES = 16 * 1024
# A process that the command leaves behind may hold its output open for good.
DRAIN_SECONDS = 2
FORWARDED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
# As a shell has them.
CANNOT_RUN, NOT_FOUND, KILLED = 126, 127, 128


@dataclass(frozen=True)
class Ending:
    code: int
    # How it ended, as the rest of a sentence.
    how: str
    last_output: str = ""


def run_through(
    command: Sequence[str],
    environment: Mapping[str, str],
    *,
    keeps_stdout: bool,
    on_start: Callable[[], object],
) -> Ending:
    """The end of what it writes to stderr is kept, and of stdout too if asked."""
    stdout = subprocess.PIPE if keeps_stdout else None
    try:
        # Descriptors that it was meant to inherit, such as a lock's, stay open.
        child = subprocess.Popen(
            command, env=environment, stdout=stdout, stderr=subprocess.PIPE, close_fds=False
        )
    except OSError as error:
        print(f"hopwatch: {command[0]}: {error.strerror}", file=sys.stderr)
        on_start()
        code = NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN
        return Ending(code, f"could not be started: {error.strerror}")

    def forward(number: int, _: object) -> None:
        # A terminal has sent these to the command already, and a second would cut its cleanup short.
        if not (number in (signal.SIGINT, signal.SIGQUIT) and _is_in_foreground()):
            child.send_signal(number)

    for number in FORWARDED:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, forward)
    tail = bytearray()
    copiers = {
        threading.Thread(target=_copy, args=(pipe, descriptor, tail), daemon=True): (pipe, descriptor)
        for pipe, descriptor in ((child.stdout, 1), (child.stderr, 2))
        if pipe
    }
    for copier in copiers:
        copier.start()
    on_start()
    code = child.wait()
    for copier, (pipe, descriptor) in copiers.items():
        _await_copy(copier)
        if copier.is_alive():
            # A process that it left behind would die of a broken pipe once we have ended.
            with suppress(OSError, ValueError):
                subprocess.Popen(["cat"], stdin=pipe, stdout=descriptor, stderr=subprocess.DEVNULL)
    text = tail.decode(errors="replace")
    if code < 0:
        return Ending(KILLED - code, f"was killed by signal {-code} ({signal.strsignal(-code)})", text)
    return Ending(code, f"exited with code {code}", text)


_writing: set[threading.Thread] = set()


def _copy(pipe: IO[bytes], descriptor: int, tail: bytearray) -> None:
    while chunk := os.read(pipe.fileno(), 65536):
        tail += chunk
        del tail[:-TAIL_BYTES]
        _writing.add(threading.current_thread())
        try:
            while chunk:
                chunk = chunk[os.write(descriptor, chunk) :]
        except OSError:
            # The command then learns that nobody reads, as it would have without us.
            pipe.close()
            return
        finally:
            _writing.discard(threading.current_thread())


def _await_copy(copier: threading.Thread) -> None:
    """For as long as a slow reader takes, but not for output that may never end."""
    copier.join(DRAIN_SECONDS)
    while copier in _writing:
        copier.join(DRAIN_SECONDS)


def _is_in_foreground() -> bool:
    with suppress(OSError), Path("/dev/tty").open() as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
