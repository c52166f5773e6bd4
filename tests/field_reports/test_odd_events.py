"""Events that are odd but real, which other collectors have refused or mangled."""

import random
import time

import pytest

from tests.support.deployment import Deployment
from tests.support.events import dataset, event, run
from tests.support.exploring import advice, changes, columns, datasets, job_names, links, runs
from tests.support.facets import counted, mapping, schema

FAILED = ("broken", "failed load")


def test_text_that_a_database_cannot_hold_is_kept_and_merges_no_names(store):
    deployment, names = Deployment(store), ["a", "a\x00", "a\ud800", "a\ud801", "a\ufffd", "a\ufffd0000"]
    for name in names:
        facets = {"sql": {"query": f"select '{name}'"}, name: {}, "errorMessage": {"message": name}}
        output = dataset(name, schema=schema(**{name: name}))
        deployment.send(run(1, name, [], [output], "FAIL", job_facets=facets, run_facets=facets, run_id=name))
    assert len(job_names(deployment)) == len(names)
    assert [row.status for row in datasets(deployment)] == ["broken"] * len(names)
    assert len(columns(deployment, "a\x00").columns) == 1


def test_long_names_are_stored_whole(store):
    deployment, namespace, name = Deployment(store), "h" * 300, random.Random(1).randbytes(2000).hex()
    deployment.send(run(1, name, [], [dataset(name, namespace)], "FAIL", namespace=namespace, run_id=name))
    (cause,) = deployment.trace(name, 2, namespace).causes
    assert (cause.job.namespace, cause.job.name, cause.dataset.name) == (namespace, name, name)


@pytest.mark.parametrize("bad", [{"namespace": ""}, {"namespace": None}, {"name": " "}, {"name": 7}])
def test_a_dataset_without_a_usable_name_is_set_aside_with_the_reason(deployment, bad):
    deployment.send(run(1, "load", [dataset("in") | bad], ["t"], "FAIL"))
    assert [(row.dataset.name, row.status) for row in datasets(deployment)] == [("t", "broken")]
    assert (job_names(deployment), runs(deployment, "load")[0].inputs) == (["load"], [])
    assert f"inputs[0].{next(iter(bad))}" in advice(deployment, "ignored_facet")[0].message


@pytest.mark.parametrize("producer", ["https://example.com/made-up", "", None, 7])
def test_any_producer_is_accepted_with_a_time_in_nanoseconds(deployment, producer):
    odd = {"producer": producer, "eventTime": "2026-10-01T11:00:00.123456789+10:00"}
    deployment.send(event("FAIL", 1, "load", "r", [], ["t"]) | odd)
    assert deployment.status("t", 1.1) == FAILED


def test_untyped_columns_do_not_multiply(deployment):
    output = dataset("t", schema=schema(a=None, b=None), columnLineage=mapping(a="raw.a", b="raw.b"))
    deployment.send(*(run(n / 10, "load", ["raw"], [output]) for n in range(200)))
    deployment.send(run(21, "load", ["raw"], [output], "FAIL"))
    answer = columns(deployment, "t")
    assert [column.name for column in answer.columns] == ["a", "b"]
    assert links(answer.upstream) == ["raw.a > t.a", "raw.b > t.b"]
    assert changes(deployment, "t") == []


def test_two_producers_spellings_of_a_type_are_one_column_and_no_change(deployment):
    twice = {"fields": [{"name": "id", "type": "NUMBER"}] * 2}
    for hour in (1, 3):
        deployment.send(run(hour, "load", [], [dataset("t", schema=twice)]))
        deployment.send(run(hour + 1, "merge", [], [dataset("t", schema=schema(ID="long"))]))
    deployment.send(run(5, "load", [], [dataset("t", schema=twice)], "FAIL"))
    assert [column.name.lower() for column in columns(deployment, "t").columns] == ["id"]
    assert changes(deployment, "t") == []


def test_a_failure_without_a_zone_is_in_utc_wherever_the_server_is(deployment, monkeypatch):
    start, end = run(1, "load", [], ["t"], "FAIL")
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        deployment.send(start, end | {"eventTime": "2026-10-01T01:30:00"})
    time.tzset()
    assert (deployment.status("t", 1.4), deployment.status("t", 1.6)) == (("unknown",), FAILED)


@pytest.mark.parametrize("rows", [2**63 - 1, -1, None, "many", float("nan"), 0])
def test_a_placeholder_is_no_row_count_but_zero_is(deployment, rows):
    deployment.send(run(1, "load", [], [counted("raw", 500)]), run(2, "build", ["raw"], ["t"]))
    deployment.send(run(3, "load", [], [counted("raw", rows)]), run(4, "build", ["raw"], ["t"], "FAIL"))
    assert changes(deployment, "t") == [("row_count", "raw went from 500 to 0 rows.")] * (rows == 0)


def test_replayed_failures_page_nobody(deployment):
    deployment.send(run(1, "load", [], ["t"], "FAIL"), arrived=720)
    assert (deployment.status("t", 720), deployment.sweep(720)) == (FAILED, [])


@pytest.mark.parametrize("end", ["FAILED", "failed", "fail", "ERROR"])
def test_a_misspelt_failure_is_a_failure(deployment, end):
    deployment.send(run(1, "load", [], ["t"]), run(2, "load", [], ["t"], end))
    assert deployment.status("t", 2.1) == FAILED
