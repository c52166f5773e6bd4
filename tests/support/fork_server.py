"""Imports all of Hopwatch once, then forks a `hopwatch` command for each request from `forking.py`."""

import atexit
import gc
import multiprocessing
import os
import pkgutil
import signal
import socket
import sys
import time
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle

PACKAGES = ("collector", "monitors", "lineage", "sql")
LIBRARIES = ("alembic.command", "psycopg", "sqlalchemy.dialects.postgresql", "sqlglot", "uvloop", "httpcore")
# One to monitor and one for gates. Any later child is spawned as usual.
SPARES = 2


def preload():
    for package in map(import_module, PACKAGES):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            with suppress(ImportError):
                import_module(module.name)
    for name in LIBRARIES:
        import_module(name)


def await_request():
    """Returns only in a new child."""
    with socket.socket(fileno=os.dup(0)) as requests:
        while descriptors := socket.recv_fds(requests, 1, 4)[1]:
            if os.fork() == 0:
                return Connection(descriptors[0]), descriptors[1:]
            for each in descriptors:
                os.close(each)
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
    os._exit(0)


def fork_and_report(pipe, streams):
    """Returns only in the command's process. Its parent stays to tell the test how it ended."""
    if pid := os.fork():
        for each in streams:
            os.close(each)
        with suppress(OSError):
            pipe.send(pid)
            pipe.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    pipe.close()


def adopt(command, folder, environment, streams):
    sys.argv = command
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    for number, each in enumerate(streams):
        os.dup2(each, number)
        os.close(each)
    sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout = os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)


class Spare(multiprocessing.get_context("fork").Process):
    """A server has threads by the time it wants a child, so that is forked now and told its work then."""

    def __init__(self):
        super().__init__()
        self._theirs, self._ours = multiprocessing.Pipe()
        super().start()
        self._theirs.close()

    def run(self):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP, signal.SIGINT, signal.SIGTERM])
        self._ours.close()
        try:
            target, args = self._theirs.recv()
            pipe = Connection(recv_handle(self._theirs))
        except (EOFError, OSError):
            return
        target(*(pipe if each is Connection else each for each in args))

    def assign(self, target, args):
        self._work = target, args
        return self

    def start(self):
        # Pickling a pipe would start a thread, and leave a socket file behind.
        target, args = self._work
        (pipe,) = (each for each in args if isinstance(each, Connection))
        self._ours.send((target, [Connection if each is pipe else each for each in args]))
        send_handle(self._ours, pipe.fileno(), self.pid)


def keep_spares():
    spawning, spares = multiprocessing.get_context("spawn"), [Spare() for _ in range(SPARES)]
    spawn = spawning.Process

    def take(**work):
        return spares.pop(0).assign(**work) if spares and spares[0].is_alive() else spawn(**work)

    spawning.Process = take


def run_command():
    from collector.cli.main import main

    code = 1

    # The last of the command's exit handlers. Taking every module apart would cost more than most commands.
    @atexit.register
    def leave():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)

    try:
        main()
        code = 0
    except SystemExit as stop:
        code = stop.code or 0


if __name__ == "__main__":
    gc.disable()
    preload()
    # A collection in a child would touch, and so copy, every page.
    gc.freeze()
    gc.enable()
    pipe, streams = await_request()
    request = pipe.recv()
    fork_and_report(pipe, streams)
    adopt(*request, streams)
    if sys.argv[1:2] == ["serve"]:
        keep_spares()
    run_command()
