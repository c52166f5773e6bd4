"""Follows docs/getting-started.md against a real server."""

import re
import shlex
import subprocess

import pytest
from typer.testing import CliRunner

from collector.cli.main import app
from tests.docs.pages import PAGES
from tests.support.ports import wait_for

BLOCKS = PAGES["docs/getting-started.md"].blocks
NO_WAITING = "sweep_every: 1s\nalerts: {group_wait: 0s}\n"


class Reader:
    def __init__(self, server):
        self.server, self.functions, self.output = server, "", ""

    def follow(self, block):
        if block.language == "yaml":
            (self.server.folder / "hopwatch.yaml").write_text(NO_WAITING + block.text)
        elif block.language == "text":
            for line in block.text.splitlines():
                assert " ".join(line.rstrip("…").split()) in " ".join(self.output.split()), block.place
        else:
            self._type(block.text.replace("http://127.0.0.1:5000", self.server.url))

    def _type(self, text):
        """Hopwatch's own commands come last in each block. They run in this process, to save its start."""
        script, *commands = re.split(r"^hopwatch ", text, flags=re.MULTILINE)
        subprocess.run(["bash", "-ec", self.functions + script], check=True, timeout=30)
        self.functions += "".join(re.findall(r"^\w+\(\) \{\n.*?^\}\n", script, re.MULTILINE | re.DOTALL))
        self.output = ""
        for words in map(shlex.split, commands):
            done = CliRunner().invoke(app, words + ["--url", self.server.url] * (words == ["reload"]))
            assert done.exit_code in (0, 1), done.output
            assert isinstance(done.exception, SystemExit | None), done.exception
            self.output += done.output


@pytest.fixture
def reader(hopwatch, receiver, monkeypatch):
    monkeypatch.chdir(hopwatch.folder)
    monkeypatch.setenv("HOPWATCH_DB", hopwatch.environment["HOPWATCH_DB"])
    (hopwatch.folder / "hopwatch.yaml").write_text(NO_WAITING)
    return Reader(hopwatch.serve("--webhook", receiver.url))


def test_the_page_leads_to_an_alert_a_check_and_an_slo(reader, receiver):
    _install, serve, *steps = BLOCKS
    assert serve.text.startswith("hopwatch serve --webhook ")

    for block in steps:
        if block.text.startswith("report COMPLETE"):
            wait_for(lambda: receiver.taken("opened"))
        reader.follow(block)
        if block.text.endswith("hopwatch slo\n"):
            assert "stock planner: shelves are refilled late" in reader.output

    assert "load_orders failed" in receiver.taken("opened")[0]["incident"]["title"]
    wait_for(lambda: receiver.taken("resolved"))
