from datetime import UTC, datetime

from tests.support.events import run
from tests.support.ports import wait_for
from tests.support.processes import Hopwatch


def test_a_second_server_stands_by_and_takes_over(hopwatch, receiver, postgres, tmp_path_factory):
    hopwatch.environment["HOPWATCH_DB"] = url = postgres.new_database()
    second = Hopwatch(tmp_path_factory.mktemp("second"), url)
    for each in (hopwatch, second):
        each.configure(sweep_every="1s", alerts={"group_wait": "0s", "routes": [{"to": receiver.url}]})
    hopwatch.serve()
    wait_for(lambda: "timestamp_seconds 0.0" not in hopwatch.http.get("/metrics").text)
    try:
        second.serve()
        wait_for(lambda: "standing by" in second.log)
        hopwatch.kill()
        second.post(run(datetime.now(UTC), "load", [], ["t"], "FAIL"))
        assert [each["event"] for each in wait_for(receiver.taken)] == ["opened"]
    finally:
        second.kill()
