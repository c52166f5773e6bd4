import shlex
import sys

import pytest
from typer.main import get_command

from collector.cli.main import app, main


@pytest.fixture(scope="session")
def built_app():
    return get_command(app)


@pytest.fixture
def typed(deployment, built_app, tmp_path, monkeypatch, capsys):
    """Runs a command line on the deployment's store, in process. Gives its exit code and its output."""

    def run(line):
        monkeypatch.setattr(sys, "argv", ["hopwatch", *shlex.split(line)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, "".join(capsys.readouterr())

    monkeypatch.setattr("collector.cli.main.app", built_app)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOPWATCH_DB", f"sqlite:///{deployment.store.path}")
    monkeypatch.delenv("HOPWATCH_URL", raising=False)
    return run
