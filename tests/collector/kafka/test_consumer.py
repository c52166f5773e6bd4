import logging
import sqlite3
import sys
import time
from datetime import timedelta

import pytest
from confluent_kafka import KafkaError

from collector import clock
from collector.kafka import consumer, lag
from lineage.ingest import log
from monitors.kafka.rejects import body_of, list_rejects
from sql.store import open_store
from tests.support.events import run
from tests.support.kafka import TOPIC
from tests.support.ports import wait_for


def runs(count, job="load", **options):
    return [event for hour in range(count) for event in run(hour, job, [], ["raw"], **options)]


def rejects(store):
    with store.read() as connection:
        return {body_of(connection, reject.id): reject for reject in list_rejects(connection, 100).rejected}


def test_a_new_group_reads_from_the_start_and_sets_bad_messages_aside(cluster, replica, store):
    bad = [b"{not json", b"\xff\x00\xfe", b'{"eventTime": "\\u0000\\ud800"}', b"", b"\0\0\0\0\x07avro"]
    cluster.send([*runs(2), *bad, None, *runs(1, "dev_load"), *runs(2)], partition=2)
    server = replica(store, environments=[{"name": "dev", "job": "dev_*", "ignore": True}])

    wait_for(lambda: server.progress.read_until)

    assert (log.count_events(store), cluster.committed()) == (8, 16)
    found = rejects(store)
    assert [(found[body].topic, found[body].partition, found[body].offset) for body in bad] == [
        (TOPIC, 2, offset) for offset in range(4, 9)
    ]
    assert "not valid JSON" in found[bad[0]].reason
    assert "Avro" in found[bad[4]].reason
    assert [server.count(result) for result in ("accepted", "ignored", "refused")] == [8, 2, 5]
    assert (server.metric("up"), server.metric("lag_messages")) == (1, 0)


def test_an_event_that_the_store_can_never_take_does_not_block_its_partition(cluster, replica, postgres):
    store = open_store(postgres.new_database())
    with store.write() as connection:
        connection.exec_driver_sql(
            "CREATE INDEX too_narrow ON jobs (repeat(md5(name), length(name) * length(name) * 50))"
        )
    cluster.send([*runs(1, "a"), run(1, "x" * 40)[0], *runs(1, "b")], partition=0)
    server = replica(store)

    wait_for(lambda: server.progress.read_until)

    assert log.count_events(store) == 4
    assert [reject.reason[:31] for reject in rejects(store).values()] == ["the store refused it: index row"]


@pytest.mark.slow
def test_events_wait_out_a_locked_store_and_the_member_stays_in_its_group(
    cluster, replica, deployment, caplog
):
    caplog.set_level(logging.INFO)
    server = replica(deployment.store, kafka=cluster.section(**{"max.poll.interval.ms": 3000}))
    cluster.send(runs(2))
    wait_for(lambda: cluster.committed() == 4)

    lock = sqlite3.connect(deployment.store.path, timeout=30)
    lock.execute("BEGIN IMMEDIATE")
    cluster.send(runs(10))
    # Longer than a member may go without polling.
    time.sleep(4.5)
    cluster.send(runs(10))
    assert cluster.committed() == 4
    lock.close()

    wait_for(lambda: cluster.committed() == 44)
    assert log.count_events(deployment.store) == server.count("accepted") == 44
    assert "poll interval" not in caplog.text


@pytest.mark.slow
def test_replicas_share_the_group_through_a_store_outage_and_a_rebalance(cluster, replica, postgres):
    url = postgres.new_database()
    store, name = open_store(url), url.rpartition("/")[2]
    first = replica(store)
    cluster.send(runs(4))
    wait_for(lambda: cluster.committed() == 8)
    second = replica(open_store(url), kafka=None)

    with open_store(postgres.new_database()).connect() as admin:
        admin.execution_options(isolation_level="AUTOCOMMIT")
        admin.exec_driver_sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.exec_driver_sql(
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
        )
        cluster.send(runs(20))
        wait_for(lambda: first.metric("up") == 0)
        second.live.last.declared = first.live.last.declared
        wait_for(lambda: second.service._consumer and second.service._consumer.problem)
        assert cluster.committed() == 8
        admin.exec_driver_sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")

    wait_for(lambda: cluster.committed() == 48)
    assert log.count_events(store) == 48
    assert second.count("accepted")

    # The partitions that were paused, and then taken away, must flow when they come back.
    second.service.stop()
    cluster.send(runs(4))
    wait_for(lambda: cluster.committed() == 56)
    assert log.count_events(store) == 56


def test_a_broker_that_is_down_shows_without_secrets_until_it_is_back(
    cluster, replica, deployment, caplog, capfd, monkeypatch
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(lag, "TIMEOUT_SECONDS", 0.5)
    cluster.send(runs(1))
    cluster.go_down()
    server = replica(deployment.store, kafka=cluster.section(**{"sasl.password": "s3cret", "debug": "conf"}))

    problem = wait_for(lambda: server.progress.problem)
    assert problem.startswith(f"Cannot read Kafka at {cluster.address}: ")
    assert "Connection refused" in problem
    assert (server.metric("up"), server.progress.read_until) == (0, None)

    cluster.come_up()
    wait_for(lambda: server.progress.read_until and server.metric("up") == 1)
    assert log.count_events(deployment.store) == 2
    assert "s3cret" not in caplog.text + capfd.readouterr().err + repr(server.live.last.config)


def test_an_absent_topic_is_named_and_a_reload_is_followed(cluster, replica, deployment):
    cluster.set_topic_error("typo", KafkaError.UNKNOWN_TOPIC_OR_PART)
    cluster.send(runs(1))
    server = replica(deployment.store, kafka=cluster.section() | {"topics": ["typo"]})
    assert wait_for(lambda: server.progress.problem) == "Kafka has no topic named typo yet."

    server.reconfigure(kafka=cluster.section())

    wait_for(lambda: log.count_events(deployment.store) == 2 and server.metric("up") == 1)
    server.reconfigure()
    wait_for(lambda: server.metric("up") is None)


@pytest.mark.parametrize(
    ("properties", "complaint"),
    [
        (
            {"security.protocol": "s3cret"},
            'Invalid value "***" for configuration property "security.protocol"',
        ),
        ({"sasl.pasword": "s3cret"}, 'No such configuration property: "sasl.pasword"'),
    ],
)
def test_a_bad_property_is_named_without_its_value(
    cluster, replica, deployment, caplog, properties, complaint
):
    server = replica(deployment.store, kafka=cluster.section(**properties))
    assert complaint in wait_for(lambda: server.progress.problem)
    assert "s3cret" not in caplog.text


def test_a_missing_driver_says_what_to_install(replica, deployment, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    server = replica(deployment.store)
    assert "pip install '.[kafka]'" in wait_for(lambda: server.progress.problem)
    assert server.metric("up") == 0


def test_a_batch_is_bounded_in_bytes(cluster, replica, deployment, monkeypatch):
    sizes, take = [], consumer.MessageWriter.take
    monkeypatch.setattr(consumer, "BATCH_BYTES", 250_000)
    monkeypatch.setattr(
        consumer.MessageWriter, "take", lambda self, batch: sizes.append(len(batch)) or take(self, batch)
    )
    cluster.send([event | {"padding": "x" * 100_000} for event in runs(10)])
    replica(deployment.store)

    wait_for(lambda: cluster.committed() == 20)

    assert (max(sizes), sum(sizes)) == (3, 20)


def test_a_failure_that_waited_in_kafka_notifies_but_one_from_before_our_time_does_not(
    cluster, replica, deployment
):
    now = clock.now()
    consumer.followed_since(deployment.store, "hopwatch", now - timedelta(hours=100))
    for job, hours in (("waited", 72), ("ancient", 150)):
        failed_at = now - timedelta(hours=hours)
        cluster.send(run(failed_at, job, [], [job], "FAIL"), timestamp=int(failed_at.timestamp() * 1000))
    server = replica(deployment.store)
    wait_for(lambda: server.progress.read_until)

    assert [message["incident"]["cause"]["job"]["name"] for message in deployment.sweep(clock.now())] == [
        "waited"
    ]
