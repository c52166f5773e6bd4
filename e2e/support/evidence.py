"""What to show when a scenario fails, since the scratch folder is about to go."""

import json


def evidence(shop):
    """Pairs of a title and a text."""
    scratch = shop.shell.logs
    task_logs = sorted(scratch.glob("airflow/logs/dag_id=*/**/*.log"), key=lambda path: path.stat().st_mtime)
    for path in [shop.hopwatch.folder / "log", *sorted(scratch.glob("*.log")), *task_logs[-3:]]:
        lines = path.read_text(errors="replace").splitlines()[-15:]
        yield str(path.relative_to(scratch)), "\n".join(line[:300] for line in lines)
    yield "alerts", "\n".join(map(json.dumps, shop.receiver.taken()))
