"""Installs Airflow and dbt under .e2e/, each in an environment of its own."""

import subprocess
import sys

from e2e.support.paths import EXAMPLE, INTEGRATION, ROOT

FOLDER = (ROOT / ".e2e").resolve()


def installed(tool):
    """Returns the folder of the tool's programs. An environment is reused until its requirements change."""
    requirements, environment = EXAMPLE / f"requirements-{tool}.txt", FOLDER / tool
    stamp, wanted = environment / "installed.txt", f"{environment}\n{requirements.read_text()}"
    if not (stamp.exists() and stamp.read_text() == wanted):
        print(f"Installing {tool} in {environment}")
        uv = _uv()
        _run(uv, "venv", "-q", "--clear", "--python", sys.executable, environment)
        _run(uv, "pip", "install", "-q", "--compile-bytecode", "--python", environment, "-r", requirements)
        stamp.write_text(wanted)
    return environment / "bin"


def airflow_with_integration():
    """Our package is built and installed afresh each time, so that its metadata is tested too."""
    programs = installed("airflow")
    _run(_uv(), "pip", "install", "-q", "--no-deps", "--reinstall", "--python", programs.parent, INTEGRATION)
    return programs


def _uv():
    folder = FOLDER / "uv"
    if not (folder / "bin/uv").exists():
        _run(sys.executable, "-m", "pip", "install", "-q", "--upgrade", "--target", folder, "uv>=0.8")
    return folder / "bin/uv"


def _run(*command):
    subprocess.run(command, check=True)
