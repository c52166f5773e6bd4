"""Events recorded from real Airflow and dbt. tests/recordings/README.md says how."""

import gzip
import json
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "recordings"
SCENARIOS = {
    f"{truth.parent.name}/{name}": scenario
    for truth in sorted(FOLDER.glob("airflow*/truth.json"))
    for name, scenario in json.loads(truth.read_text()).items()
}
PIPELINES = json.loads((FOLDER / "pipelines/truth.json").read_text())


def path_of(name):
    return FOLDER / f"{name}.jsonl.gz"


def recording(name):
    return [json.loads(line) for line in gzip.decompress(path_of(name).read_bytes()).splitlines()]
