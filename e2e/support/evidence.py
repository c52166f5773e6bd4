"""What to show and to keep when a scenario fails, since the scratch folder is about to go."""

import json
import shutil

from e2e.support.environments import FOLDER

KEPT = FOLDER / "last-failure"


def evidence(shop):
    """Pairs of a title and a text."""
    scratch = shop.shell.logs
    task_logs = sorted(scratch.glob("airflow/logs/dag_id=*/**/*.log"), key=lambda path: path.stat().st_mtime)
    for path in [*shop.folder.glob("log"), *sorted(scratch.glob("*.log")), *task_logs[-3:]]:
        lines = path.read_text(errors="replace").splitlines()[-15:]
        yield str(path.relative_to(scratch)), "\n".join(line[:300] for line in lines)
    messages = shop.receiver.taken()
    yield "alerts", "\n".join(f"{message['event']}: {message['incident']['title']}" for message in messages)
    shutil.rmtree(KEPT, ignore_errors=True)
    shutil.copytree(scratch, KEPT, ignore=shutil.ignore_patterns("target", "*.sock"))
    (KEPT / "alerts.json").write_text(json.dumps(messages, indent=1))
    shop.hopwatch.run("backup", KEPT / "store.backup")
    yield "kept", f"The logs, events, config, alerts and a backup of the store are in {KEPT}"
