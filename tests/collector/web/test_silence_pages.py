"""Adding and ending silences."""

import pytest

from tests.support.events import run


@pytest.mark.parametrize(
    ("path", "person", "body", "recorded"),
    [
        ("/silences/1/end", "ana", None, "ana"),
        ("/api/v1/silences/1/end", "ana", None, "ana"),
        ("/api/v1/silences/1/end", "ana", {"by": "ben"}, "ana"),
        ("/api/v1/silences/1/end", None, {"by": "ben"}, "ben"),
    ],
)
def test_the_timeline_says_who_ended_a_silence(deployment, client_at, path, person, body, recorded):
    deployment.send(run(1, "load", [], ["raw"], "FAIL"))
    deployment.sweep(2)
    client_at(2).post("/silences", data={"job": "load", "duration": "4h", "reason": "a migration"})
    client = client_at(3, person)
    client.post(path, json=body).raise_for_status()
    assert f"<b>unsilenced</b> by {recorded} " in client.get("/incidents/1").text
