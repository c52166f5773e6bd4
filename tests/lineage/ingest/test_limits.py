import json

import pytest

from lineage.ingest import limits
from lineage.ingest.parse import entry_from_bytes
from tests.support.events import DAY, dataset, event
from tests.support.ports import wait_for


def names(count, **more):
    return [{"namespace": "n", "name": f"t{number}", **more} for number in range(count)]


def writing(inputs=(), **facets):
    return event("COMPLETE", 1, "load", "r", inputs, [dataset("out", **facets)])


def columns(count):
    return {"fields": [{"name": f"c{number}"} for number in range(count)]}


@pytest.mark.parametrize(
    ("build", "most", "what"),
    [
        (lambda count: writing(names(count)), 9_999, "10,000 datasets"),
        (lambda count: writing(symlinks={"identifiers": names(count)}), 9_999, "10,000 datasets"),
        (lambda count: writing(lineage={"inputs": names(count)}), 9_999, "10,000 datasets"),
        (
            lambda count: event("START", 1, "j", "r", job_facets={"lineage": {"entries": names(count)}}),
            10_000,
            "10,000 datasets",
        ),
        (
            lambda count: event("START", 1, "j", "r", names(500), names(count)),
            500,
            "250,000 pairs of an input",
        ),
        (
            lambda count: writing(columnLineage={"fields": {"c": {"inputFields": [{"field": "c"}] * count}}}),
            250_000,
            "250,000 column edges",
        ),
        (
            lambda count: writing(schema=columns(1000), columnLineage={"dataset": names(count, field="c")}),
            250,
            "250,000 column edges",
        ),
    ],
)
def test_an_event_at_a_limit_is_taken_and_one_past_it_is_refused(build, most, what):
    assert entry_from_bytes(json.dumps(build(most)).encode(), DAY).facts
    with pytest.raises(limits.OverLimitError) as raised:
        entry_from_bytes(json.dumps(build(most + 1)).encode(), DAY)
    assert what in raised.value.limit


def test_the_sender_and_the_doctor_learn_the_limit(hopwatch):
    refused = hopwatch.serve().http.post("/api/v1/lineage", json=writing(names(10_000)))
    assert (refused.status_code, "10,001 datasets, and the limit is 10,000" in refused.text) == (400, True)
    batch = [{}, writing(), event("START", 1, "j", "r", names(501), names(500))]
    assert hopwatch.http.post("/api/v1/lineage/batch", json=batch).json()["summary"]["successful"] == 1
    for limit in ("more than 10,000 datasets", "more than 250,000 pairs"):
        wait_for(lambda limit=limit: limit in str(hopwatch.get("doctor")))
