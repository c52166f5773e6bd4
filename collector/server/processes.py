"""Starts a child process that leaves signals to the server, and ends when the server does."""

import ctypes
import logging
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from collector.server.logs import configure_logging

# For a child to end by itself.
EXIT_SECONDS = 1
PR_SET_PDEATHSIG = 1

logger = logging.getLogger(__name__)


@contextmanager
def child_process(work: Callable[..., None], *arguments: Any) -> Iterator[tuple[BaseProcess, Connection]]:
    """`work` gets its end of the pipe first, and must return when the pipe closes, as it does if we die."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(
        target=_enter_child, args=(work, os.getpid(), logger.getEffectiveLevel(), theirs, *arguments)
    )
    # A terminal or systemd signals the whole group, and it is for the server to act. Children inherit
    # this thread's mask. Starting the tracker unblocks two of the signals, so that comes in between.
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
        resource_tracker.ensure_running()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    with theirs:
        child.start()
    try:
        with ours:
            yield child, ours
    finally:
        child.join(EXIT_SECONDS)
        child.kill()
        child.join()


def _enter_child(work: Callable[..., None], parent: int, log_level: int, *arguments: Any) -> None:
    # A child that is stuck in a library's C code never sees the pipe close, so the kernel ends it.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() == parent:
        configure_logging(log_level)
        work(*arguments)
