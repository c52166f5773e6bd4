import json
import uuid

import pytest
from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import Job, OutputDataset, Run, RunEvent, RunState
from typer.testing import CliRunner

from collector import clock
from collector.cli.main import app
from lineage.ingest import log
from sql.store import open_store
from tests.support.kafka import TOPIC
from tests.support.ports import wait_for


@pytest.mark.slow
def test_a_kill_between_the_two_commits_loses_and_doubles_nothing(cluster, hopwatch):
    client = OpenLineageClient(
        config={"transport": {"type": "kafka", "topic": TOPIC, "config": cluster.client}}
    )
    load = {"run": Run(str(uuid.uuid4())), "job": Job("n", "load"), "outputs": [OutputDataset("n", "raw")]}
    cluster.send([b"no event \xff"], partition=1)
    client.emit(RunEvent(eventType=RunState.START, eventTime=clock.now().isoformat(), **load))
    # So that the offsets are still uncommitted at the kill.
    hopwatch.configure(kafka=cluster.section(**{"auto.commit.interval.ms": 3_600_000}), sweep_every="1s")
    hopwatch.serve()

    def kafka(*arguments):
        environment = hopwatch.environment | {"HOPWATCH_CONFIG": str(hopwatch.folder / "hopwatch.yaml")}
        return CliRunner().invoke(app, ["kafka", *arguments], env=environment)

    def problems():
        return [
            problem["kind"] for problem in hopwatch.get("doctor")["findings"] if "kafka" in problem["kind"]
        ]

    def has_counted(result, count):
        return (
            f'hopwatch_kafka_messages_total{{result="{result}"}} {count}.0'
            in hopwatch.http.get("/metrics").text
        )

    wait_for(lambda: has_counted("accepted", 1) and has_counted("refused", 1))
    hopwatch.kill()
    assert cluster.committed() == 0
    client.emit(RunEvent(eventType=RunState.FAIL, eventTime=clock.now().isoformat(), **load))
    hopwatch.configure(kafka=cluster.section(), sweep_every="1s")
    hopwatch.serve()

    wait_for(lambda: has_counted("accepted", 2) and cluster.committed() == 3)
    store = open_store(hopwatch.environment["HOPWATCH_DB"])
    assert [json.loads(body)["eventType"] for body in log.export(store)] == ["START", "FAIL"]
    assert hopwatch.get("trace", namespace="n", name="raw")["status"] == "broken"
    wait_for(lambda: kafka("status").exit_code == 0)
    (found,) = json.loads(kafka("rejected", "--json").stdout)["rejected"]
    assert (found["topic"], found["partition"], found["offset"]) == (TOPIC, 1, 0)
    assert kafka("show", str(found["id"])).stdout_bytes == b"no event \xff"
    assert problems() == ["kafka_rejected"]
    assert kafka("discard", str(found["id"])).stdout == "Discarded 1 message.\n"
    assert not problems()
