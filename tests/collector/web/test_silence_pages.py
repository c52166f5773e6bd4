"""Adding and ending silences."""

import re
from html import unescape
from urllib.parse import parse_qsl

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


@pytest.mark.parametrize(("page", "name"), [("/dataset", "exports/*.csv"), ("/job", "load[eu]")])
def test_the_link_on_a_page_silences_that_name_and_no_other(deployment, client_at, page, name):
    deployment.send(run(1, "load[eu]", [], ["exports/*.csv"], "FAIL"))
    deployment.send(run(1, "loade", [], ["exports/other.csv"], "FAIL"))
    deployment.sweep(2)
    client = client_at(2)
    query = re.search(r'href="\./silences\?([^"]+)"', client.get(page, params={"name": name}).text)[1]
    form = dict(parse_qsl(unescape(query))) | {"duration": "1h", "reason": "a migration"}
    client.post("/silences", data=form).raise_for_status()
    incidents = client.get("/api/v1/incidents").json()["incidents"]
    assert [incident["cause"]["job"]["name"] for incident in incidents if incident["silences"]] == [
        "load[eu]"
    ]
