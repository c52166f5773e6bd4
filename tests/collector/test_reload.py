import signal
from datetime import UTC, datetime

import pytest

from tests.support.events import run
from tests.support.family import family_of, needs_proc, signal_all
from tests.support.ports import wait_for

TOKEN = "ana-token-0123456789"


@needs_proc
@pytest.mark.slow
def test_a_reload_takes_a_good_config_and_keeps_the_old_one_on_an_error(hopwatch, receiver):
    def reload():
        return hopwatch.http.post("/api/v1/reload")

    def fail(job):
        hopwatch.post(run(datetime.now(UTC), job, [], [f"out_{job}"], "FAIL"))

    file = hopwatch.folder / "hopwatch.yaml"
    hopwatch.configure(sweep_every="1h", alerts={"group_wait": "1h"})
    hopwatch.uses_real_processes = True
    hopwatch.serve("--webhook", receiver.url)
    assert reload().json() == {"changed": []}

    hopwatch.configure(
        sweep_every="1s",
        alerts={"group_wait": "0s"},
        access={"tokens": {"ana": TOKEN}},
        environments=[{"name": "dev", "job": "trial", "ignore": True}],
    )
    signal_all(family_of(hopwatch), signal.SIGHUP)
    wait_for(lambda: "Changed: access, sweep_every, environments, alerts." in hopwatch.log)
    assert reload().status_code == 401
    hopwatch.http.headers["Authorization"] = f"Bearer {TOKEN}"

    for fault, reason in [
        (lambda: file.write_text("sweep_evry: 1s"), "hopwatch.yaml:1"),
        (lambda: file.write_text("contracts: {folder: mistyped}"), "Cannot list mistyped"),
        (lambda: file.write_text(""), "is empty"),
        (file.unlink, "Cannot read the config"),
    ]:
        fault()
        answer = reload()
        assert (answer.status_code, reason in answer.text, reason in hopwatch.log) == (400, True, True)
        assert "the old one stays in force" in answer.text
    assert "hopwatch_config_last_reload_successful 0" in hopwatch.http.get("/metrics").text

    hopwatch.post(run(datetime.now(UTC), "trial", end="FAIL"))
    fail("load")
    (message,) = wait_for(receiver.taken)
    assert message["incident"]["url"].startswith(hopwatch.url)
    assert {event["job"]["name"] for event in hopwatch.exported()} == {"load"}
    assert "is being restarted" not in hopwatch.log


def test_a_variable_that_only_the_server_lacks_is_said_to_be_so(hopwatch):
    hopwatch.configure(sweep_every="1h")
    hopwatch.serve().configure(warehouses={"w": {"url": "${NEW_WAREHOUSE_URL}"}})
    assert "It is the server that lacks the variable" in hopwatch.run("reload", "--url", hopwatch.url).stderr
