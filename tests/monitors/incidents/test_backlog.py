import pytest

from monitors.kafka.progress import Progress, record
from sql.errors import InputError
from tests.support.events import MINUTE, at, run
from tests.support.slos import slo, status

KAFKA = {"brokers": "broker:9092", "topics": ["lineage"]}
HOURLY = {"namespace": "n", "name": "load", "schedule": "0 * * * *", "grace": "5m"}


@pytest.fixture
def deployment(deployment):
    """An hourly job with an SLO, in good order at 01:10. Then the server is down."""
    alerts = {"group_wait": "0s", "catch_up": "0s", "routes": [{"to": "http://127.0.0.1:9/"}]}
    datasets = [{"table": "raw", "slos": [slo("lineage")]}]
    deployment.configure(since=0.5, kafka=KAFKA, jobs=[HOURLY], datasets=datasets, alerts=alerts)
    deployment.send(run(1, "load", [], ["raw"]))
    assert not tick(deployment, 1, 10, read_until=at(1 + 10 * MINUTE))
    return deployment


def tick(deployment, hour, minute, moving=True, **seen):
    now = at(hour + minute * MINUTE)
    record(deployment.store, "hopwatch", Progress(moved_at=now if moving else None, **seen), now)
    return [
        (minute, message["event"], message["incident"]["title"])
        for message in deployment.sweep(now, everything=True)
    ]


def test_runs_in_a_backlog_never_page_however_long_it_takes_to_read(deployment):
    told = [message for minute in range(10, 50, 2) for message in tick(deployment, 4, minute, waiting=9000)]
    deployment.send(*(run(hour, "load", [], ["raw"]) for hour in (2, 3, 4)))
    told += tick(deployment, 4, 50, read_until=at(4 + 50 * MINUTE))

    assert [message[:2] for message in told] == [(16, "opened"), (50, "resolved")]
    assert told[0][2].startswith("Events are waiting in Kafka (Kafka is read up to 2026-10-01")
    assert status(deployment, 5).failures == 0


def test_a_run_that_was_really_missed_is_told_once_the_backlog_is_read(deployment):
    assert not tick(deployment, 4, 10)
    ((_, event, title),) = tick(deployment, 4, 11, read_until=at(4 + 11 * MINUTE))
    assert event == "opened"
    assert "load did not start" in title


def test_a_consumer_that_gets_nowhere_holds_a_miss_only_for_its_patience(deployment):
    down = {"moving": False, "problem": "Cannot read Kafka."}
    told = [message for minute in range(10, 44, 2) for message in tick(deployment, 4, minute, **down)]

    assert [message[0] for message in told] == [16, 40]
    assert "Cannot read Kafka." in told[0][2]
    assert "load did not start" in told[1][2]


def test_a_failure_whose_repair_is_further_on_in_the_backlog_wakes_nobody(deployment):
    deployment.send(run(1.2, "load", [], ["raw"], "FAIL"))
    assert not tick(deployment, 1, 40)
    deployment.send(run(1.3, "load", [], ["raw"]))
    assert not tick(deployment, 1, 41, read_until=at(1 + 41 * MINUTE))


@pytest.mark.parametrize("seen", [{"moving": False}, {"read_until": at(1 + 39.9 * MINUTE)}])
def test_a_failure_is_told_at_once_if_kafka_is_down_or_keeping_up(deployment, seen):
    deployment.send(run(1.6, "load", [], ["raw"], "FAIL"))
    ((_, _, title),) = tick(deployment, 1, 40, **seen)
    assert "load failed" in title


def test_a_consumer_that_is_always_behind_does_not_page_for_the_latest_run(deployment):
    tick(deployment, 3, 10)
    deployment.send(*(run(hour, "load", [], ["raw"]) for hour in (2, 3)))

    told = tick(deployment, 5, 10, read_until=at(3.5))

    assert not told


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"topics": "a, b"}, "is not a topic's name"),
        ({"brokers": "me:s3cret@broker:9092"}, "put sasl.username and sasl.password under properties"),
        ({"properties": {"enable.auto.offset.store": True}}, "remove enable.auto.offset.store"),
        ({"properties": {"sasl.password": ["s3cret"]}}, "kafka.properties.sasl.password"),
        ({"topic": "a"}, "did you mean 'topics'"),
    ],
)
def test_a_mistake_in_the_section_is_explained(new_deployment, change, complaint):
    with pytest.raises(InputError, match=complaint) as caught:
        new_deployment().configure(kafka=KAFKA | change)
    assert "s3cret" not in str(caught.value)
