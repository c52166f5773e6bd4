import pytest

from tests.support.events import dataset, run

OVERWRITE = {"lifecycleStateChange": {"lifecycleStateChange": "OVERWRITE"}}
CONFIG = [{"table": "orders", "checks": [{"type": "volume"}]}]
NEXT_NOON = 21 * 24 + 12


def load(day, rows, hour=3, **facets):
    output = dataset("shop.orders", **facets) | {"outputFacets": {"outputStatistics": {"rowCount": rows}}}
    return run(day * 24 + hour, "load", outputs=[output])


def verdict_after(estate, *last):
    estate.configure(datasets=CONFIG)
    estate.send(*(load(day, 1000) for day in range(20)), *last, load(21, 1000))
    estate.poll_events(NEXT_NOON)
    return estate.trace("orders", NEXT_NOON)


@pytest.mark.parametrize(("rows", "status"), [(990, "healthy"), (0, "broken"), (100, "broken")])
def test_reported_row_counts_feed_volume(estate, rows, status):
    assert verdict_after(estate, load(20, rows)).status == status
    assert len(estate.sweep(NEXT_NOON)) == (status == "broken")


@pytest.mark.parametrize("rows", [2**63 - 1, -1, None])
def test_a_placeholder_is_unknown(estate, rows):
    answer = verdict_after(estate, load(20, rows))
    assert not answer.causes
    assert "No usable count" in str(answer.gaps)


def test_appending_twice_is_a_doubled_load(estate):
    assert "Doubled load" in verdict_after(estate, load(20, 1000), load(20, 1000, 9)).causes[0].message


def test_rebuilding_twice_is_not(estate):
    assert not verdict_after(estate, load(20, 1000, **OVERWRITE), load(20, 1000, 9, **OVERWRITE)).causes
