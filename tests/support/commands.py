"""Runs `hopwatch` without starting Python: a command in this process, and a server in a fork."""

import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, chdir, contextmanager
from functools import cache
from unittest.mock import patch

import typer.main
from sqlalchemy import Engine, event

from collector.cli.main import main
from collector.server import processes

# Typer would build every command again on each call.
_built_once = cache(typer.main.get_command)
_one_at_a_time = threading.Lock()
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload([__name__, "tests.support.preload"])


def run_in_process(words, folder, environment, stdin=b""):
    """Undoes whatever the command does to the process."""
    with _one_at_a_time, ExitStack() as stack:
        # Real files, because commands use their descriptors.
        streams = {
            name: stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8"))
            for name in ("stdin", "stdout", "stderr")
        }
        streams["stdin"].buffer.write(stdin)
        streams["stdin"].seek(0)
        for context in (
            chdir(folder),
            patch.dict(os.environ, environment, clear=True),
            patch.multiple(sys, argv=["hopwatch", *words], excepthook=sys.excepthook, **streams),
            # Without pytest's handlers, warnings go to stderr.
            patch.object(logging.root, "handlers", []),
            patch.object(typer.main, "get_command", _built_once),
            patch.object(signal, "signal"),
            _closing_engines(),
        ):
            stack.enter_context(context)
        code = _exit_code()
        return subprocess.CompletedProcess(
            words, code, _written(streams["stdout"]), _written(streams["stderr"])
        )


class ForkedServer(_forks.Process):
    """A server needs its own folder, environment and log, and tests kill it. Its workers are threads."""

    def __init__(self, words, folder, environment, log):
        super().__init__(target=_serve, args=(words, folder, environment, log), daemon=True)
        self.start()

    def poll(self):
        return self.exitcode

    def wait(self, timeout=None):
        self.join(timeout)
        return self.exitcode


def _serve(words, folder, environment, log):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    with log.open("a") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    sys.argv, processes.child_process = ["hopwatch", *words], _thread_in_place_of_a_child
    main()


@contextmanager
def _thread_in_place_of_a_child(work, *arguments):
    ours, theirs = multiprocessing.Pipe()
    thread = threading.Thread(target=work, args=(theirs, *arguments), daemon=True)
    thread.start()
    yield thread, ours


def _exit_code():
    try:
        main()
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0


def _written(stream):
    stream.seek(0)
    return stream.buffer.read()


@contextmanager
def _closing_engines():
    """A command leaves its connections for the end of its process to close."""
    engines, thread = set(), threading.current_thread()

    def note(connection):
        if threading.current_thread() is thread:
            engines.add(connection.engine)

    event.listen(Engine, "engine_connect", note)
    try:
        yield
    finally:
        event.remove(Engine, "engine_connect", note)
        for engine in engines:
            engine.dispose()
