"""Runs commands in one folder and environment, and ends them with all that they started."""

import os
import signal
import subprocess
from contextlib import suppress


class Shell:
    def __init__(self, folder, environment, logs):
        self.folder, self.environment, self.logs = folder, environment, logs
        self.services = {}

    def run(self, line):
        print(f"  $ {line}")
        process = self._spawn(line, subprocess.PIPE)
        try:
            output, _ = process.communicate(timeout=600)
        finally:
            _end(process)
        assert process.returncode == 0, f"exit code {process.returncode} from: {line}\n{output}"
        return output

    def start(self, name, line):
        with (self.logs / f"{name}.log").open("a") as log:
            self.services[name] = self._spawn(line, log)

    def kill(self, name):
        _end(self.services.pop(name))

    def assert_services_run(self):
        for name, process in self.services.items():
            assert process.poll() is None, f"{name} exited with code {process.returncode}"

    def close(self):
        for process in self.services.values():
            _end(process)

    def _spawn(self, line, output):
        return subprocess.Popen(
            line,
            shell=True,
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )


def _end(process):
    """Airflow's tasks leave their parent's process group, so the groups of all descendants are killed."""
    groups = _groups_under(process.pid) if process.poll() is None else set()
    for group in groups | {process.pid}:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)
    process.wait()


def _groups_under(root):
    listing = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,pgid="], text=True)
    rows = [tuple(map(int, line.split())) for line in listing.splitlines()]
    groups, parents = set(), {root}
    while children := {pid: group for pid, parent, group in rows if parent in parents}:
        groups.update(children.values())
        parents = set(children)
    return groups
