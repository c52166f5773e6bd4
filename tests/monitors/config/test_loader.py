import re
from datetime import timedelta

import pytest

from monitors.checks.runner import run_checks
from monitors.config.loader import load_config, parse_config
from monitors.config.settings import monitors_of
from sql.errors import InputError
from tests.support.events import at
from tests.support.warehouses import Warehouse

WAREHOUSE = "warehouses: {w: {url: 'sqlite:///w.db'}}\n"
DATASET = WAREHOUSE + "datasets:\n  - table: t\n    warehouse: w\n    time_column: ts\n    checks:\n"

MANY = """\
warehouses:
  dwh: {url: "${DWH_URL}"}
contracts: contracts/
jobs:
  - {namespace: n, name: j, schedule: "0 30 * * *"}
  - {namespace: n, name: j, max_gap: 1h}
datasets:
  - table: a
    warehouse: dhw
    checks:
      - {type: freshness, max_age: 45}
      - {type: volume}
    slos:
      - {indicator: freshness, target: 99.5, consumer: c, consequence: x}
      - {indicator: volume, target: 0.9, consumr: c}
  - table: b
    warehouse: other
alerts:
  environments: staging
  routes:
    - {url: "https://hooks.example.com"}
    - {to: "${HOOK}"}
"""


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
    assert (judged.result.status, judged.result.message) == ("fail", "The column gone was removed.")


def faults(text):
    with pytest.raises(InputError) as raised:
        parse_config(text.encode(), "c", {})
    return str(raised.value).splitlines()


def test_every_fault_of_a_file_is_reported_at_once_and_once():
    expected = [
        (2, "DWH_URL is not set"),
        (3, "must be a mapping, with keys such as folder"),
        (5, "is not a cron"),
        (6, "j is listed twice"),
        (8, "a volume check needs the dataset's time_column"),
        (9, "no warehouse is named 'dhw' (known: dwh)"),
        (11, "'45' is not a duration"),
        (14, "not a percentage; write 0.995"),
        (15, "'consequence' is missing"),
        (15, "did you mean 'consumer'?"),
        (17, "no warehouse is named 'other'"),
        (19, "no environment is named 'staging'"),
        (21, "did you mean 'to'?"),
        (22, "HOOK is not set"),
    ]
    for found, (line, words) in zip(faults(MANY), expected, strict=True):
        assert found.startswith(f"c:{line}: ") and words in found


@pytest.mark.parametrize(
    "text",
    [
        "warehouse: {w: {url: 'sqlite:///w.db'}}\ndatasets: [{table: t, warehouse: w}]",
        "datasets: [{table: t, warehous: w, checks: [{type: row_count}]}]",
    ],
)
def test_what_follows_from_a_misspelt_key_is_no_second_fault(text):
    (only,) = faults(text)
    assert "did you mean" in only


def test_no_two_checks_of_a_table_share_a_name_and_so_a_history():
    text = "datasets: [{table: t, checks: [{type: volume}, {type: volume}, {type: volume, name: volume_2}]}]"
    (dataset,) = parse_config(text.encode(), "c", {}).datasets
    assert dataset.check_names == ["volume", "volume_2", "volume_2_2"]


def test_a_no_break_space_is_named(tmp_path):
    (path := tmp_path / "c.yaml").write_text("warehouses:\n  w:\n    url:\xa0sqlite:///w.db\n")
    with pytest.raises(InputError, match=":3: this line has a no-break space"):
        load_config(path, {})
