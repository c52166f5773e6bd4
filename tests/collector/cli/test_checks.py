import pytest

from tests.support.warehouses import Warehouse

SPAN = ("--from", "2025-02-27", "--to", "2025-04-01")


@pytest.fixture
def table(hopwatch, tmp_path):
    warehouse = Warehouse(f"sqlite:///{tmp_path}/warehouse.db")
    rows = [(f"2025-03-{day:02} 10:00:00", 500) for day in range(1, 32) if day != 25]
    warehouse.table("ts TIMESTAMP, n INTEGER", rows)
    hopwatch.configure(**warehouse.config({"type": "volume", "measure": "sum(n)"}))
    return warehouse


def test_every_bucket_appears_and_the_server_agrees(hopwatch, table):
    answer = hopwatch.json("backtest", "t", *SPAN)
    assert [bucket["status"] for bucket in answer["buckets"]] == [
        *["learning"] * 9,
        *["pass"] * 17,
        "fail",
        *["pass"] * 6,
    ]
    assert hopwatch.serve().json("backtest", "t", *SPAN, "--url", hopwatch.url) == answer


def test_the_terminal_shows_faults_and_folds_the_rest(hopwatch, table):
    text = hopwatch.run("backtest", "t", *SPAN).stdout
    assert "FAIL     Missing date partition: Tue 2025-03-25" in text
    assert "PASS     Sat 2025-03-08 to Mon 2025-03-24, 17 days" in text


def test_a_backward_span_is_bad_usage(hopwatch, table):
    assert hopwatch.run("backtest", "t", "--from", "2025-04-01", "--to", "2025-03-01").returncode == 2


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Berlin"])
def test_dates_are_the_datasets_own_days(hopwatch, table, zone):
    hopwatch.configure(**table.config({"type": "volume", "measure": "sum(n)"}, timezone=zone))
    text = hopwatch.run("backtest", "t", "--from", "2025-03-17", "--to", "2025-03-24").stdout
    assert "Mon 2025-03-17 to Sun 2025-03-23, 7 days" in text
