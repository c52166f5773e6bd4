import random
from itertools import accumulate

import msgspec
import pytest

from lineage.timestamps import format_timestamp
from monitors.anomaly.automatic import PollContext, TableState, evaluate_entry
from monitors.checks.base import AUTO_FRESHNESS, AUTO_VOLUME
from monitors.warehouses.engine import CatalogEntry, TableColumn
from tests.support.events import at

MONDAY, WEEK = 96, 168
HOURLY = range(3 * WEEK)
WEEKDAYS = [hour for hour in range(6, 5 * WEEK, 24) if hour % WEEK < 120]


class Table:
    """Times are hours after a Monday's midnight."""

    def __init__(self):
        self.learned, self.writes, self.rows, self.polled = TableState(), 1, 100_000, -1
        self.seen = {AUTO_FRESHNESS: set(), AUTO_VOLUME: set()}

    def poll(self, hour):
        entry = CatalogEntry(
            ("t",), [TableColumn("id", "int")], self.rows, None, str(self.writes or "") or None
        )
        results = evaluate_entry(
            self.learned, entry, PollContext(at(MONDAY + hour), hour - self.polled > 1, {})
        )
        self.learned.stored = {name: (result.status, result.message) for name, result in results.items()}
        self.polled = hour
        for name, seen in self.seen.items():
            seen.add(results[name].status)
        return results

    def live(self, until, written=(), adds=1000, unpolled=()):
        for hour in range(self.polled + 1, until):
            if hour in written:
                self.writes, self.rows = self.writes + 1, self.rows + adds
            if hour not in unpolled:
                results = self.poll(hour)
        return results


def test_learning_says_what_it_still_needs():
    results = Table().live(60, WEEKDAYS)
    assert "5 more writes in separate hours and 5 more days" in results[AUTO_FRESHNESS].message
    assert "6 more whole days" in results[AUTO_VOLUME].message


def test_an_hourly_table_that_stops_warns_and_then_fails():
    table = Table()
    assert [table.live(3 * WEEK + n, HOURLY)[AUTO_FRESHNESS].status for n in (3, 5, 6)] == [
        "pass",
        "warn",
        "fail",
    ]


def test_a_weekday_table_is_quiet_at_weekends_and_fails_in_the_week():
    table = Table()
    table.live(5 * WEEK + 6, WEEKDAYS)
    assert table.seen[AUTO_FRESHNESS] == table.seen[AUTO_VOLUME] == {"learning", "pass"}
    assert table.live(5 * WEEK + 24)[AUTO_FRESHNESS].status == "fail"


@pytest.mark.parametrize("mean", [3, 12, 36])
def test_an_irregular_table_does_not_fail(mean):
    chance, table = random.Random(mean), Table()
    table.live(8 * WEEK, set(map(int, accumulate(chance.expovariate(1 / mean) for _ in range(999)))))
    assert "pass" in table.seen[AUTO_FRESHNESS]
    assert "fail" not in table.seen[AUTO_FRESHNESS] | table.seen[AUTO_VOLUME]


def test_a_gap_in_our_polling_neither_alarms_nor_teaches():
    table, written = Table(), range(4 * WEEK)
    table.live(4 * WEEK, written, unpolled=range(3 * WEEK - 30, 3 * WEEK + 50))
    assert table.seen[AUTO_FRESHNESS] == table.seen[AUTO_VOLUME] == {"learning", "pass"}
    assert table.live(4 * WEEK + 6)[AUTO_FRESHNESS].status == "fail"


def test_a_reset_of_the_counters_does_not_make_a_stale_table_fresh():
    table = Table()
    table.live(3 * WEEK + 9, HOURLY)
    table.writes = 0
    assert table.live(3 * WEEK + 11)[AUTO_FRESHNESS].status == "fail"
    assert table.live(3 * WEEK + 12, [3 * WEEK + 11])[AUTO_FRESHNESS].status == "pass"


@pytest.mark.parametrize("factor", [0, 0.3, 2])
def test_a_leap_in_size_fails_once_it_outlasts_a_reload(factor):
    table = Table()
    table.live(2 * WEEK, WEEKDAYS)
    table.rows = int(table.rows * factor)
    assert [table.live(2 * WEEK + n)[AUTO_VOLUME].status for n in (1, 2, 60)] == ["warn", "fail", "fail"]
    assert table.live(3 * WEEK + 5)[AUTO_VOLUME].status == ("learning" if factor else "fail")


def test_two_thin_loads_in_a_row_fail():
    table = Table()
    table.live(4 * WEEK + 24, WEEKDAYS)
    assert table.live(4 * WEEK + 49, WEEKDAYS, adds=100)[AUTO_VOLUME].status == "warn"
    assert table.live(4 * WEEK + 73, WEEKDAYS, adds=100)[AUTO_VOLUME].status == "fail"


def test_thin_loads_fail_through_a_weekend_and_are_then_learned_but_not_passed():
    table = Table()
    table.live(4 * WEEK + 24, WEEKDAYS)
    thin = range(4 * WEEK + 30, 6 * WEEK, 24)
    loads = [hour for hour in thin if hour % WEEK < 120]
    statuses = [table.live(hour + 19, loads, adds=100)[AUTO_VOLUME].status for hour in thin[:8]]
    assert statuses == ["warn", *["fail"] * 6, "learning"]


def test_what_is_remembered_stays_small():
    table = Table()
    table.live(12 * WEEK, range(12 * WEEK))
    assert len(msgspec.json.encode(table.learned)) < 3000


def test_a_steady_row_count_is_not_said_to_mean_no_write():
    table = Table()
    table.writes = 0
    for hour in range(2 * WEEK):
        table.rows += hour < 1.5 * WEEK
        result = table.poll(hour)[AUTO_FRESHNESS]
    assert result.message.startswith("No change in its row count since")


@pytest.mark.parametrize("written", [(), (5, 6, 7)], ids=["never", "at first"])
def test_a_table_that_is_not_written_stops_learning_and_says_so(written):
    table, last = Table(), max(written, default=0)
    assert table.live(last + 2 * WEEK + 1, written)[AUTO_FRESHNESS].status == "learning"
    result = table.live(last + 2 * WEEK + 2)[AUTO_FRESHNESS]
    assert result.status == "warn"
    assert result.message.startswith(f"No write since {format_timestamp(at(MONDAY + last))}")
    assert table.live(3 * WEEK + 1, [3 * WEEK])[AUTO_FRESHNESS].status == "learning"


def test_a_table_that_the_catalog_shows_to_be_long_unwritten_warns_at_once():
    entry = CatalogEntry(("t",), [TableColumn("id", "int")], modified_at=at(0))
    result = evaluate_entry(TableState(), entry, PollContext(at(3 * WEEK), True, {}))[AUTO_FRESHNESS]
    assert (result.status, result.value) == ("warn", 3 * WEEK * 60)
