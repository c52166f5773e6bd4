import re
from datetime import timedelta

import pytest

from monitors.checks.runner import run_checks
from monitors.config.loading import load_config, parse_config
from monitors.config.wiring import monitors_of
from sql.errors import InputError
from tests.support.events import at
from tests.support.warehouses import Warehouse

WAREHOUSE = "warehouses: {w: {url: 'sqlite:///w.db'}}\n"
DATASET = WAREHOUSE + "datasets:\n  - table: t\n    warehouse: w\n    time_column: ts\n    checks:\n"


def parse(text, **environment):
    return parse_config(text.encode(), "c.yaml", environment)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sweep_evry: 1s", "c.yaml:1: unknown key 'sweep_evry'; did you mean 'sweep_every'?"),
        (
            DATASET + "      - type: freshness\n        max_ag: 1h",
            "c.yaml:8: unknown key 'max_ag' in datasets[0].checks[0]; did you mean 'max_age'?",
        ),
        (DATASET + "      - {type: fresh}", "c.yaml:7: unknown type 'fresh'; did you mean 'freshness'?"),
        (DATASET + "      - {type: freshness}", "c.yaml:7: datasets[0].checks[0]: give max_age or deadline"),
        (
            DATASET + "      - {type: freshness, max_age: 45}",
            "c.yaml:7: datasets[0].checks[0].max_age: '45' is not a duration",
        ),
        (
            "datasets:\n  - table: t\n    warehouse: x",
            "c.yaml:3: datasets[0].warehouse: no warehouse is named 'x'",
        ),
        (
            "jobs:\n  - {namespace: n, name: j, schedule: '0 30 * * *'}",
            "c.yaml:2: jobs[0]: '0 30 * * *' is not a cron",
        ),
        (
            "jobs:\n  - namespace: n\n    name: j\n    timezone: Berlin",
            "c.yaml:4: jobs[0].timezone: 'Berlin' is not a time zone",
        ),
        ("jobs:\n  - schedule: * * * * *", "c.yaml:2: not valid YAML"),
        ("jobs: {a: 1}", "c.yaml:1: jobs: must be a list"),
        ("\npublic_url: ${NOWHERE}", "c.yaml:2: the environment variable NOWHERE is not set"),
        ("jobs: []\njobs: []", "c.yaml:2: not valid YAML: found duplicate key"),
        ("- a", "must be a mapping of sections"),
        ("a: " + "[" * 5000, "nested more than 30 levels"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_fault_is_reported_with_its_line_and_its_fix(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse(text)


def test_a_variable_is_never_read_as_yaml():
    config = parse("warehouses:\n  w:\n    url: postgresql://u:${PASS}@h/db", PASS="a: #b")
    assert config.warehouses["w"].engine.url.password == "a: #b"


def test_a_secret_from_a_file_loses_its_last_line_break():
    text = "alerts: {heartbeat: '${BEAT}'}\nwarehouses: {w: {url: '${DWH}'}}"
    config = parse(text, BEAT="https://example.com/up\n", DWH="postgresql://u@h/db\r\n")
    assert config.alerts.heartbeat.get_secret_value() == "https://example.com/up"
    assert config.warehouses["w"].engine.url.database == "db"


@pytest.mark.parametrize("other", ["max_percent: 5", "expect: {max: 5}"])
def test_a_limit_that_would_be_ignored_is_refused(other):
    check = f"{{type: validity, invalid_when: x < 0, window: all, max_ratio: 0.1, {other}}}"
    datasets = f"datasets: [{{table: t, warehouse: w, checks: [{check}]}}]"
    with pytest.raises(InputError, match="keep one"):
        parse(f"warehouses: {{w: {{url: 'sqlite:///w'}}}}\n{datasets}")


def test_an_error_never_repeats_a_secret():
    with pytest.raises(InputError) as raised:
        parse("warehouses: {w: {url: 'hunter2'}}\nalerts: {routes: [{to: 'ftp://x/hunter2'}]}")
    assert len(str(raised.value).splitlines()) == 2
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    config = parse_config("\r\n# café\r\njobs:\r\nsweep_every: 1m30s\r\n".encode(encoding), "c.yaml", {})
    assert config.sweep_every == timedelta(seconds=90)


@pytest.mark.parametrize("columns", ["{id: int, gone: null}", "\n          id: int\n          gone:"])
def test_a_column_listed_without_a_type_must_still_exist(tmp_path, columns):
    warehouse = Warehouse(f"sqlite:///{tmp_path}/w.db")
    warehouse.table("id INT")
    path = tmp_path / "c.yaml"
    text = DATASET.replace("sqlite:///w.db", warehouse.url)
    path.write_text(f"{text}      - type: schema\n        columns: {columns}\n")
    config = load_config(path, {})
    (judged,) = run_checks(config.warehouses, monitors_of(config), at(0))
    assert (judged.verdict.status, judged.verdict.message) == ("fail", "The column gone was removed.")
