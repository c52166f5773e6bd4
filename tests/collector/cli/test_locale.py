import json
import os
import subprocess
import sys

from tests.support.events import run

ASCII = {"LC_ALL": "C", "LANG": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_trace_prints_under_an_ascii_locale(hopwatch):
    events = [*run(1, "größe", [], ["raw"], "FAIL"), *run(2, "build", ["raw"], ["orders"])]
    (file := hopwatch.folder / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    store = ["--db", f"sqlite:///{hopwatch.folder}/locale.db"]
    hopwatch.run("ingest", str(file), *store)
    words = ["trace", "orders", "--at", "2026-10-01T03:00:00Z", *store]
    command = [sys.executable, "-c", "from collector.cli.main import main; main()", *words]
    done = subprocess.run(
        command, cwd=hopwatch.folder, env=os.environ | ASCII, capture_output=True, check=False
    )
    assert (done.stderr, "größe" in done.stdout.decode()) == (b"", True)
