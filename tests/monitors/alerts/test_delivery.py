import pytest

from monitors.alerts.delivery import deliver
from monitors.alerts.outbox import claim, deliveries_of
from tests.monitors.alerts.services import Jsm
from tests.monitors.alerts.story import configure, fail
from tests.support.deployment import Deployment
from tests.support.events import at, run

SECOND = 1 / 3600


@pytest.fixture
def deployment(store, receiver):
    """With an `opened` and a `resolved` message waiting since hour 2."""
    deployment = Deployment(store)
    deployment.configure(alerts={"group_wait": "0s", "routes": [{"to": receiver.url}]})
    for time, end in ((1, "FAIL"), (1.9, "COMPLETE")):
        deployment.send(run(time, "load", [], ["raw"], end))
        deployment.sweep(time + 0.1)
    return deployment


def deliver_at(deployment, time):
    deliver(deployment.store, deployment.config.alerts.routes[0], lambda: at(time))


def test_messages_keep_their_order_and_their_id_through_retries(deployment, receiver):
    receiver.status = 500
    for seconds in (0, 1, 2):
        deliver_at(deployment, 2 + seconds * SECOND)
    receiver.status = 200
    deliver_at(deployment, 3)
    deliver_at(deployment, 4)
    assert [(status, request["event"]) for status, request in receiver.requests] == [
        (500, "opened"),
        (500, "opened"),
        (200, "opened"),
        (200, "resolved"),
    ]
    assert len({request["id"] for _, request in receiver.requests}) == 2


def test_a_message_claimed_by_a_dead_process_is_sent_when_its_lease_ends(deployment, receiver):
    assert claim(deployment.store, deployment.config.alerts.routes[0], at(2))
    deliver_at(deployment, 2 + 19 * SECOND)
    assert receiver.requests == []
    deliver_at(deployment, 2 + 21 * SECOND)
    assert [message["event"] for message in receiver.taken()] == ["opened", "resolved"]


def test_a_pager_that_was_down_is_not_sent_the_updates_of_a_resolved_incident(store, start):
    deployment, pager = Deployment(store), start(Jsm)
    configure(deployment, pager.route)
    deployment.send(run(0.5, "build", ["raw"], ["mart"]))
    fail(deployment)
    for time, events in (
        (1.1, run(1.05, "build", ["raw"], ["mart"])),
        (1.3, run(1.2, "load", [], ["raw"])),
        (1.5, run(1.4, "build", ["raw"], ["mart"])),
    ):
        deployment.send(events)
        deployment.sweep(time)
    deliver_at(deployment, 2)
    with store.read() as connection:
        fates = [(delivery.event, delivery.state) for delivery in deliveries_of(connection, 1)]
    assert fates == [("opened", "sent"), ("updated", "superseded"), ("resolved", "sent")]
    assert pager.alerts == {}


def test_giving_up_is_visible(deployment, receiver):
    receiver.status = 404
    deliver_at(deployment, 100)
    with deployment.store.read() as connection:
        first = deliveries_of(connection, 1)[0]
    assert (first.state, first.last_error) == ("failed", "it answered 404 Not Found")
    assert "s3cret" not in first.to
