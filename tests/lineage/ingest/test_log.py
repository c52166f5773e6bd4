import json

import pytest

from lineage.ingest import log
from lineage.ingest import parse as entries
from lineage.ingest.parse import entry_from_bytes
from lineage.producers.event import BadEventError
from tests.support.deployment import Deployment
from tests.support.events import at, event, run

DIGESTS = {
    '"é"': "a750ca17ae1939fc891d8e9571fb6f76",
    "1e22": "9e2d620c2b39a6ade388090c42b8da26",
    "NaN": "388dccc0170a5650c7d37d273c637755",
    '"\\ud800"': "786e231635b52c52c8ea08c2ef8d0e87",
}


def append(store, *bodies):
    return log.append(store, [entry_from_bytes(body, at(0)) for body in bodies])


def test_an_event_is_exported_as_it_was_sent(store):
    body = b'{"job": {"name":"j", "namespace":"n"},  "eventTime": "2026-10-01T00:00:00Z", "x": 1.50}'
    append(store, body)
    assert list(log.export(store)) == [body]


def test_the_same_event_in_another_layout_is_a_duplicate(store):
    start = run(1, "lädt", [], ["t"])[0]
    layouts = [json.dumps(start), json.dumps(start, indent=2, sort_keys=True, ensure_ascii=False)]
    assert append(store, layouts[1].encode(), layouts[1].encode("utf-16")) == 1
    assert append(store, layouts[0].encode()) == 0
    assert [json.loads(line) for line in log.export(store)] == [start]


def test_job_and_dataset_events_are_kept_and_traceable(store):
    deployment, declared = Deployment(store), event(None, 1, "build", None, ["a"], ["b"])
    del declared["run"]
    deployment.send(declared, {"eventTime": at(1).isoformat(), "dataset": {"namespace": "n", "name": "c"}})
    assert [deployment.status(name, 2) for name in "abc"] == [("unknown",)] * 3
    deployment.send(run(3, "load", [], ["a"], "FAIL"), run(4, "build"))
    assert deployment.status("b", 5) == ("broken", "failed load")


def test_an_event_that_cannot_be_derived_from_is_kept_for_a_rebuild(store, monkeypatch):
    deployment = Deployment(store)
    with monkeypatch.context() as patch:
        patch.setattr(entries, "read_facts", lambda *_: 1 / 0)
        assert deployment.send(run(1, "load", [], ["t"], "FAIL")) == 2
    assert log.rebuild(store) == 2
    assert deployment.status("t", 2) == ("broken", "failed load")


def test_a_rebuild_keeps_decisions(store):
    deployment = Deployment(store)
    deployment.send(run(1, "load", [], ["t"]), run(2, "load", [], ["t"], "FAIL"))
    deployment.accept("load", 3)
    log.rebuild(store)
    assert deployment.status("t", 4) == ("healthy",)


@pytest.mark.parametrize(
    "facets", [{"parent": 7}, {"errorMessage": {"message": []}}, {"airflow": {"dag": 1}}, [1]]
)
def test_a_malformed_facet_does_not_hide_a_failure(deployment, facets):
    deployment.send(run(1, "load", [], ["t"], "FAIL", run_facets=facets))
    assert deployment.status("t", 2) == ("broken", "failed load")


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (b"", "empty"),
        (b'{"a": ', "not valid JSON"),
        (b"\xff\xff\xff", "not UTF-8"),
        (b"[]", "send arrays to /api/v1/lineage/batch"),
        (b'{"job": {"namespace": "n", "name": "j"}}', "eventTime is missing"),
        (b'{"eventTime": "yesterday"}', "not an ISO 8601 time"),
        (b'{"eventTime": "0001-01-01T00:00:00+01:00"}', "not between the years"),
        (b'{"eventTime": "2026-10-01T00:00:00Z"}', "neither a job nor a dataset"),
        (b'{"eventTime": "2026-10-01T00:00:00Z", "job": {"name": "j"}}', "job.namespace must be"),
        (b"[" * 100_000, "nested more than 200"),
        (
            json.dumps(run(1, "j")[0]).encode()[:-1] + b',"x":' + b"[" * 201 + b"]" * 201 + b"}",
            "nested more than",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_event_is_refused_with_its_reason(body, complaint):
    with pytest.raises(BadEventError, match=complaint):
        entry_from_bytes(body, at(0))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("value", "digest"), DIGESTS.items())
def test_digests_are_those_of_the_first_release(value, digest, encoding):
    body = f'{{"x": {value}, "job": {{"namespace": "n", "name": "j"}}, "eventTime": "2026-01-01T00:00:00Z"}}'
    assert entry_from_bytes(body.encode(encoding), at(0)).digest.hex() == digest
