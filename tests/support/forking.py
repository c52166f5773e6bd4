"""Starts `hopwatch` by forking a process that has imported it already, which saves seconds each time."""

import atexit
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path

ROOT = Path(__file__).parents[2]


class ForkServer:
    """The near end of `fork_server.py`, which is started by the first command."""

    def __init__(self):
        self._lock, self._process = threading.Lock(), None

    def start(self, command, *, cwd, env, stdin, stdout, stderr):
        ours, theirs = Pipe()
        with self._lock, theirs:
            if self._process is None:
                self._launch()
            socket.send_fds(self._socket, [b"!"], [each.fileno() for each in (theirs, stdin, stdout, stderr)])
        ours.send((command, cwd, env))
        return Forked(command, ours)

    def _launch(self):
        self._socket, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-m", "tests.support.fork_server"]
            self._process = subprocess.Popen(command, cwd=ROOT, stdin=theirs, stdout=subprocess.DEVNULL)
        atexit.register(self._stop)

    def _stop(self):
        self._socket.close()
        self._process.wait()


class Forked:
    """Stands in for `subprocess.Popen`."""

    def __init__(self, command, pipe):
        self.args, self._pipe, self.returncode = command, pipe, None
        self.pid = pipe.recv()

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            if not self._pipe.poll(timeout):
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._pipe:
                self.returncode = self._pipe.recv()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
