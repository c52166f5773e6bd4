from datetime import timedelta

import pytest

from tests.support.events import dataset, run

OVERWRITE = {"lifecycleStateChange": {"lifecycleStateChange": "OVERWRITE"}}
CONFIG = [{"table": "orders", "checks": [{"type": "volume"}]}]
NEXT_NOON = 21 * 24 + 12


def load(day, rows, hour=3, hours=0.1, **facets):
    output = dataset("shop.orders", **facets) | {"outputFacets": {"outputStatistics": {"rowCount": rows}}}
    return run(day * 24 + hour, "load", outputs=[output], lasts=timedelta(hours=hours))


def status_after(deployment, *last):
    deployment.configure(datasets=CONFIG)
    deployment.send(*(load(day, 1000) for day in range(20)), *last, load(21, 1000))
    deployment.poll(NEXT_NOON)
    return deployment.trace("orders", NEXT_NOON)


@pytest.mark.parametrize(("rows", "status"), [(990, "healthy"), (0, "broken"), (100, "broken")])
def test_reported_row_counts_feed_volume(deployment, rows, status):
    assert status_after(deployment, load(20, rows)).status == status
    assert len(deployment.sweep(NEXT_NOON)) == (status == "broken")


@pytest.mark.parametrize("rows", [2**63 - 1, -1, None])
def test_a_placeholder_is_unknown(deployment, rows):
    answer = status_after(deployment, load(20, rows))
    assert not answer.causes
    assert "No usable count" in str(answer.gaps)


def test_appending_twice_is_a_doubled_load(deployment):
    assert "Doubled load" in status_after(deployment, load(20, 1000), load(20, 1000, 9)).causes[0].message


def test_rebuilding_twice_is_not(deployment):
    assert not status_after(deployment, load(20, 1000, **OVERWRITE), load(20, 1000, 9, **OVERWRITE)).causes


@pytest.mark.parametrize(("rows", "status"), [(1000, "healthy"), (100, "broken")])
def test_a_day_is_evaluated_only_when_its_load_has_ended(deployment, rows, status):
    deployment.configure(datasets=CONFIG)
    start, end = load(20, rows, 22, 15)
    deployment.send(*(load(day, 1000, 22, 15) for day in range(20)), [start])
    deployment.poll(NEXT_NOON)
    assert not deployment.trace("orders", NEXT_NOON).causes
    deployment.send([end])
    deployment.poll(NEXT_NOON + 2)
    assert deployment.trace("orders", NEXT_NOON + 2).status == status


def test_a_new_installation_waits_two_days_for_the_first_event(deployment):
    deployment.configure(datasets=CONFIG)
    for hour, incidents in ((0, 0), (47, 0), (49, 1)):
        deployment.poll(hour)
        assert len(deployment.sweep(hour)) == incidents


def test_an_incident_for_missing_counts_opens_and_ends_without_a_restart(deployment):
    deployment.configure(datasets=CONFIG)
    deployment.send(*(load(day, None if day == 20 else 1000) for day in range(23)))
    deployment.sweep(NEXT_NOON - 1)
    for hour in (NEXT_NOON, NEXT_NOON + 24):
        deployment.poll(hour)
        assert len(deployment.sweep(hour) + deployment.sweep(hour + 1)) == 1
