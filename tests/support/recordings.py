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
PIPELINES = {
    f"{folder}/{name}": scenario | {"events": f"{folder}/{scenario['file'].removesuffix('.jsonl.gz')}"}
    for folder in ("pipelines", "from_docs", "repairs")
    for name, scenario in json.loads((FOLDER / folder / "truth.json").read_text()).items()
}


def path_of(name):
    return FOLDER / f"{name}.jsonl.gz"


def recording(name):
    return [json.loads(line) for line in gzip.decompress(path_of(name).read_bytes()).splitlines()]
