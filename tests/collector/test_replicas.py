"""What replicas must agree on: our downtime, and the history of the config."""

from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select, update

from collector.app import App
from collector.replicas import config_key
from collector.server.health import Heartbeat
from monitors.config.sections import Config
from monitors.incidents.downtime import note_sweep
from monitors.watermarks import Watermarks
from sql.leases import Leases
from sql.members import Duty
from sql.schema import declarations, slo_definitions
from sql.schema.serving import members
from sql.store import open_store

HOUR = timedelta(hours=1)


@pytest.fixture
def presence(store):
    made = []

    def make(duty=Duty.INGEST, is_storing=True):
        made.append(Heartbeat(store, "host:1", duty, lambda: is_storing))
        return made[-1]

    yield make
    for heartbeat in made:
        heartbeat._member.store.close()


def downtime(store, last_sweep):
    """As the first sweep after a takeover sees it."""
    with store.write() as connection:
        watermarks = Watermarks(connection)
        watermarks["swept"] = last_sweep
        return note_sweep(connection, watermarks, Config(), datetime.now(UTC), is_first=True)


def last_ingested(store, timestamp):
    with store.write() as connection:
        connection.execute(update(members).values(ingested_at=timestamp, expires_at=timestamp))


def test_a_gap_between_sweeps_is_no_downtime_while_events_were_taken(store, presence):
    presence().renew()
    assert downtime(store, datetime.now(UTC) - HOUR) is None


def test_downtime_lasts_while_no_server_can_ingest_though_sweeps_go_on(store, presence):
    now = datetime.now(UTC)
    presence().renew()
    last_ingested(store, now - HOUR)
    presence(Duty.API).renew()
    presence(is_storing=False).renew()
    down, up = downtime(store, now)
    assert (down, up > now) == (now - HOUR, True)

    presence().renew()
    ended = downtime(store, now)
    assert ended == downtime(store, now) and ended[0] == now - HOUR


def test_a_short_second_outage_does_not_hide_the_first(store, presence):
    now, server = datetime.now(UTC), presence()
    server.renew()
    for gap in (HOUR, timedelta(seconds=20)):
        last_ingested(store, now - gap)
        server.renew()
    assert downtime(store, now)[0] == now - HOUR


def config(target=0.9, schedule="0 6 * * *", to="https://hooks.example.com/a", **more):
    slo = {"indicator": "lineage", "target": target, "consumer": "c", "consequence": "q"}
    return Config(
        jobs=[{"namespace": "n", "name": "load", "schedule": schedule}],
        datasets=[{"table": "t", "slos": [slo]}],
        alerts={"routes": [{"to": to}]},
        **more,
    )


def test_a_replica_that_starts_with_another_config_leaves_the_history_to_the_sweep(postgres):
    def history():
        with store.read() as connection:
            return [len(connection.execute(select(table)).all()) for table in (declarations, slo_definitions)]

    store = open_store(postgres.new_database())
    leases = Leases(store, "host:1")
    leases.renew(1, ["sweep"])
    App(store, config()).record()
    App(store, config(0.5, "0 7 * * *")).record()
    assert history() == [1, 1]
    leases.release()
    App(store, config(0.5, "0 7 * * *")).record()
    assert history() == [2, 2]
    store.close()


def test_configs_differ_by_a_secret_but_not_by_a_replicas_own_address(deployment):
    def key(**changes):
        return config_key(App(deployment.store, config(**changes)))

    assert key() == key(public_url="http://10.0.0.2:5000") != key(to="https://hooks.example.com/b")
