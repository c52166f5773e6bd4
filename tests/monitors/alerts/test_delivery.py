import pytest

from monitors.alerts.delivery import deliver
from monitors.alerts.outbox import claim, deliveries_of
from tests.monitors.alerts.services import Jsm
from tests.monitors.alerts.story import configure, fail
from tests.support.estate import Estate
from tests.support.events import at, run

SECOND = 1 / 3600


@pytest.fixture
def estate(store, receiver):
    """With an `opened` and a `resolved` message waiting since hour 2."""
    estate = Estate(store)
    estate.configure(alerts={"group_wait": "0s", "routes": [{"to": receiver.url}]})
    for time, end in ((1, "FAIL"), (1.9, "COMPLETE")):
        estate.send(run(time, "load", [], ["raw"], end))
        estate.sweep(time + 0.1)
    return estate


def deliver_at(estate, time):
    deliver(estate.store, estate.config.alerts.routes[0], lambda: at(time))


def test_messages_keep_their_order_and_their_id_through_retries(estate, receiver):
    receiver.status = 500
    for seconds in (0, 1, 2):
        deliver_at(estate, 2 + seconds * SECOND)
    receiver.status = 200
    deliver_at(estate, 3)
    deliver_at(estate, 4)
    assert [(status, each["event"]) for status, each in receiver.requests] == [
        (500, "opened"),
        (500, "opened"),
        (200, "opened"),
        (200, "resolved"),
    ]
    assert len({each["id"] for _, each in receiver.requests}) == 2


def test_a_message_claimed_by_a_dead_process_is_sent_when_its_lease_ends(estate, receiver):
    assert claim(estate.store, estate.config.alerts.routes[0], at(2))
    deliver_at(estate, 2 + 19 * SECOND)
    assert receiver.requests == []
    deliver_at(estate, 2 + 21 * SECOND)
    assert [each["event"] for each in receiver.taken()] == ["opened", "resolved"]


def test_a_pager_that_was_down_is_not_sent_the_updates_of_a_resolved_incident(store, start):
    estate, pager = Estate(store), start(Jsm)
    configure(estate, pager.route)
    estate.send(run(0.5, "build", ["raw"], ["mart"]))
    fail(estate)
    for time, events in (
        (1.1, run(1.05, "build", ["raw"], ["mart"])),
        (1.3, run(1.2, "load", [], ["raw"])),
        (1.5, run(1.4, "build", ["raw"], ["mart"])),
    ):
        estate.send(events)
        estate.sweep(time)
    deliver_at(estate, 2)
    with store.read() as connection:
        fates = [(delivery.event, delivery.state) for delivery in deliveries_of(connection, 1)]
    assert fates == [("opened", "sent"), ("updated", "superseded"), ("resolved", "sent")]
    assert pager.alerts == {}


def test_giving_up_is_visible(estate, receiver):
    receiver.status = 404
    deliver_at(estate, 100)
    with estate.store.read() as connection:
        first = deliveries_of(connection, 1)[0]
    assert (first.state, first.last_error) == ("failed", "it answered 404 Not Found")
    assert "s3cret" not in first.to
