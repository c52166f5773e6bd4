import gzip
import json
from unittest.mock import patch

import pytest
import zstandard
from sqlalchemy import select

from lineage.ingest import log
from monitors.kafka import rejects
from monitors.kafka.rejects import KafkaMessage, body_of, list_rejects, save_rejects
from monitors.scrub import scrub_secrets
from sql import schema
from tests.support.deployment import Deployment
from tests.support.events import DAY, dataset, run

TABLE = dataset("t", "postgres://etl:hunter2@db", schema={"fields": [{"name": "a", "type": "pwd=hunter2"}]})


def failure(time, run_id):
    error = {"errorMessage": {"message": "load --password hunter2 failed"}}
    return run(time, "load", [], [TABLE], "FAIL", run_id=run_id, run_facets=error)


def as_released():
    """The last release stored an event as it came."""
    return patch("lineage.ingest.parse.json_may_hold_secrets", lambda _: False)


def holders(store):
    """The tables whose rows hold the password."""
    with store.read() as connection:
        tables = schema.metadata.tables.values()
        found = {table.name for table in tables if "hunter2" in str(connection.execute(select(table)).all())}
        found |= {
            "dictionaries"
            for body in connection.scalars(select(schema.dictionaries.c.body))
            if b"hunter2" in body
        }
        for body in connection.scalars(select(schema.serving.kafka_rejects.c.body)):
            found |= {"kafka_rejects"} if b"hunter2" in zstandard.decompress(body) else set()
    return found | {"events" for body in log.export(store) if b"hunter2" in body}


def test_an_event_is_stored_once_and_without_its_password(store):
    deployment = Deployment(store)
    assert [deployment.send(failure(1, "r")) for _ in range(2)] == [2, 0]
    assert deployment.send([json.loads(body) for body in log.export(store)]) == 0
    assert holders(store) == set()


def test_an_event_from_before_the_upgrade_is_known_before_and_after_a_scrub_secrets(store):
    deployment = Deployment(store)
    with as_released():
        deployment.send(failure(1, "r"))
    assert deployment.send(failure(1, "r"), run(2, "other")) == 2
    assert scrub_secrets(store).events == 2
    assert (deployment.send(failure(1, "r")), log.count_events(store)) == (0, 4)


def test_a_scrub_leaves_no_fragment_and_changes_no_status(store):
    deployment = Deployment(store)
    with (
        as_released(),
        patch("lineage.producers.event._remembered", str),
        patch.object(rejects, "_redacted", bytes),
    ):
        deployment.send(*(failure(number / 1000, f"r{number}") for number in range(501)))
        deployment.send(failure(1, "last"), json.loads(json.dumps(failure(0, "r0")).replace("hunter2", "x")))
        save_rejects(store, [(KafkaMessage("t", 0, 0, b'{"password": "hunter2"'), "cut short")], DAY)
    deployment.sweep(1.1)
    verdict = deployment.status("t", 2)
    assert holders(store) >= {"events", "dictionaries", "layouts", "incidents", "outbox", "kafka_rejects"}

    done = scrub_secrets(store)

    assert (done.events, done.rejected_messages, log.count_events(store)) == (1006, 1, 1004)
    assert (holders(store), deployment.status("t", 2)) == (set(), verdict)
    for file in store.path.parent.glob(f"{store.path.name}*") if store.path else ():
        assert b"hunter2" not in file.read_bytes()
    # This writer still has the dictionary that the scrub deleted.
    deployment.send(run(3, "load", [], [TABLE]))
    assert len(list(log.export(store))) == 1006
    assert list(vars(scrub_secrets(store)).values()) == [0, 0, 0]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "body", [b'[{"name": "TOKEN", "value": "hunter2"}]', b'\xff{"url": "x://u:hunter2@h']
)
def test_a_rejected_message_is_kept_without_its_secrets(deployment, body, pack):
    save_rejects(deployment.store, [(KafkaMessage("t", 0, 0, pack(body)), "password=hunter2")], DAY)
    with deployment.store.read() as connection:
        (found,) = list_rejects(connection, 10).rejected
        kept = body_of(connection, found.id)
    kept = kept if pack is bytes else gzip.decompress(kept)
    assert (kept[:5], b"hunter2" in kept, found.reason) == (body[:5], False, "password=***")


def test_the_command_waits_for_the_server_to_stop(hopwatch):
    hopwatch.serve().post(failure(1, "r"))
    assert "Stop it first" in hopwatch.run("scrub").stderr
    hopwatch.kill()
    assert "from 0 of 2 events" in hopwatch.run("scrub").stdout
