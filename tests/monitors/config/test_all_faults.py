import pytest

from monitors.config.loading import parse_config
from sql.errors import InputError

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
