"""Events that are odd but real, which other collectors have refused or mangled."""

import random
import time

import pytest

from tests.support.estate import Estate
from tests.support.events import dataset, event, run
from tests.support.exploring import advice, changes, columns, datasets, job_names, links, runs
from tests.support.facets import counted, mapping, schema

FAILED = ("broken", "failed load")


def test_text_that_a_database_cannot_hold_is_kept_and_merges_no_names(store):
    estate, names = Estate(store), ["a", "a\x00", "a\ud800", "a\ud801", "a\ufffd", "a\ufffd0000"]
    for name in names:
        facets = {"sql": {"query": f"select '{name}'"}, name: {}, "errorMessage": {"message": name}}
        output = dataset(name, schema=schema(**{name: name}))
        estate.send(run(1, name, [], [output], "FAIL", job_facets=facets, run_facets=facets, run_id=name))
    assert len(job_names(estate)) == len(names)
    assert [each.status for each in datasets(estate)] == ["broken"] * len(names)
    assert len(columns(estate, "a\x00").columns) == 1


def test_long_names_are_stored_whole(store):
    estate, namespace, name = Estate(store), "h" * 300, random.Random(1).randbytes(2000).hex()
    estate.send(run(1, name, [], [dataset(name, namespace)], "FAIL", namespace=namespace, run_id=name))
    (cause,) = estate.trace(name, 2, namespace).causes
    assert (cause.job.namespace, cause.job.name, cause.dataset.name) == (namespace, name, name)


@pytest.mark.parametrize("bad", [{"namespace": ""}, {"namespace": None}, {"name": " "}, {"name": 7}])
def test_a_dataset_without_a_usable_name_is_set_aside_with_the_reason(estate, bad):
    estate.send(run(1, "load", [dataset("in") | bad], ["t"], "FAIL"))
    assert [(each.dataset.name, each.status) for each in datasets(estate)] == [("t", "broken")]
    assert (job_names(estate), runs(estate, "load")[0].inputs) == (["load"], [])
    assert f"inputs[0].{next(iter(bad))}" in advice(estate, "ignored_facet")[0].message


@pytest.mark.parametrize("producer", ["https://example.com/made-up", "", None, 7])
def test_any_producer_is_accepted_with_a_time_in_nanoseconds(estate, producer):
    odd = {"producer": producer, "eventTime": "2026-10-01T11:00:00.123456789+10:00"}
    estate.send(event("FAIL", 1, "load", "r", [], ["t"]) | odd)
    assert estate.verdict("t", 1.1) == FAILED


def test_untyped_columns_do_not_multiply(estate):
    output = dataset("t", schema=schema(a=None, b=None), columnLineage=mapping(a="raw.a", b="raw.b"))
    estate.send(*(run(n / 10, "load", ["raw"], [output]) for n in range(200)))
    estate.send(run(21, "load", ["raw"], [output], "FAIL"))
    answer = columns(estate, "t")
    assert [each.name for each in answer.columns] == ["a", "b"]
    assert links(answer.upstream) == ["raw.a > t.a", "raw.b > t.b"]
    assert changes(estate, "t") == []


def test_two_producers_spellings_of_a_type_are_one_column_and_no_change(estate):
    twice = {"fields": [{"name": "id", "type": "NUMBER"}] * 2}
    for hour in (1, 3):
        estate.send(run(hour, "load", [], [dataset("t", schema=twice)]))
        estate.send(run(hour + 1, "merge", [], [dataset("t", schema=schema(ID="long"))]))
    estate.send(run(5, "load", [], [dataset("t", schema=twice)], "FAIL"))
    assert [each.name.lower() for each in columns(estate, "t").columns] == ["id"]
    assert changes(estate, "t") == []


def test_a_failure_without_a_zone_is_in_utc_wherever_the_server_is(estate, monkeypatch):
    start, end = run(1, "load", [], ["t"], "FAIL")
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        estate.send(start, end | {"eventTime": "2026-10-01T01:30:00"})
    time.tzset()
    assert (estate.verdict("t", 1.4), estate.verdict("t", 1.6)) == (("unknown",), FAILED)


@pytest.mark.parametrize("rows", [2**63 - 1, -1, None, "many", float("nan"), 0])
def test_a_placeholder_is_no_row_count_but_zero_is(estate, rows):
    estate.send(run(1, "load", [], [counted("raw", 500)]), run(2, "build", ["raw"], ["t"]))
    estate.send(run(3, "load", [], [counted("raw", rows)]), run(4, "build", ["raw"], ["t"], "FAIL"))
    assert changes(estate, "t") == [("row_count", "raw went from 500 to 0 rows.")] * (rows == 0)


def test_replayed_failures_page_nobody(estate):
    estate.send(run(1, "load", [], ["t"], "FAIL"), arrived=720)
    assert (estate.verdict("t", 720), estate.sweep(720)) == (FAILED, [])


@pytest.mark.parametrize("end", ["FAILED", "failed", "fail", "ERROR"])
def test_a_misspelt_failure_is_a_failure(estate, end):
    estate.send(run(1, "load", [], ["t"]), run(2, "load", [], ["t"], end))
    assert estate.verdict("t", 2.1) == FAILED
