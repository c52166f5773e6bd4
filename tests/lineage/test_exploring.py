from lineage.explore.graph import as_dot, as_mermaid
from tests.support.airflow import DagRun
from tests.support.dbt import checks
from tests.support.events import dataset, run
from tests.support.exploring import changes, columns, datasets, edges, explorer, graph, impact, links
from tests.support.facets import counted, mapping, named, schema


def chain(estate):
    owner = {"ownership": {"owners": [{"name": "ann"}]}}
    estate.send(
        run(1, "stage", ["raw"], [dataset("stg", columnLineage=mapping(net="raw.amount", id="raw.id"))]),
        run(2, "sum", ["stg"], [dataset("mart", columnLineage=mapping(total="stg.NET"))], job_facets=owner),
        run(2, "list", ["stg"], [dataset("ids", columnLineage=mapping(id="stg.id"))]),
        run(3, "dump", ["mart"], ["file"]),
    )


def sql(text):
    return {"job_facets": {"sql": {"query": text}}}


def test_a_column_is_followed_up_and_down(estate):
    chain(estate)
    answer = columns(estate, "stg.net")
    assert (links(answer.upstream), links(answer.downstream)) == (
        ["raw.amount > stg.net"],
        ["stg.NET > mart.total"],
    )
    assert [each.name for each in answer.untraced] == ["file"]


def test_column_lineage_is_as_of_an_instant(estate):
    for hour, source in ((1, "raw.old"), (3, "raw.new")):
        estate.send(run(hour, "build", ["raw"], [dataset("t", columnLineage=mapping(x=source))]))
    assert [links(columns(estate, "t", time).upstream) for time in (2, 4)] == [
        ["raw.old > t.x"],
        ["raw.new > t.x"],
    ]


def test_the_impact_of_a_column_leaves_out_what_does_not_use_it(estate):
    chain(estate)
    affected = {each.dataset.name: each.columns for each in impact(estate, "raw.amount").datasets}
    assert affected == {"stg": ["net"], "mart": ["total"], "file": None}


def test_impact_names_owners_and_the_consumers_of_slos(estate):
    slo = {"indicator": "lineage", "target": 0.99, "consumer": "payouts", "consequence": "underpaid"}
    estate.configure(datasets=[{"table": "file", "owner": "bob", "slos": [slo]}])
    chain(estate)
    for subject in ("raw", "stage", "raw.amount"):
        answer = impact(estate, subject)
        assert [(each.consumer, each.consequence) for each in answer.consumers] == [("payouts", "underpaid")]
        assert answer.owners == ["ann", "bob"]
    assert impact(estate, "raw.id").consumers == []


def test_the_impact_of_a_dag_is_that_of_its_tasks(estate):
    chain(estate)
    estate.send(DagRun("nightly", 0).task("load", 0, [], ["raw"]).end(0.1, load="success"))
    assert {each.dataset.name for each in impact(estate, "nightly").datasets} == {
        "raw",
        "stg",
        "mart",
        "ids",
        "file",
    }


def test_the_graph_is_cut_by_direction_and_depth(estate):
    chain(estate)
    assert edges(estate, "mart", direction="up", depth=1) == {"stg > sum", "sum > mart"}
    assert edges(estate, "mart", direction="down") == {"mart > dump", "dump > file"}


def test_a_name_cannot_break_out_of_a_drawing(estate):
    estate.send(run(1, "load", ['a"];\n<b>\\'], ["t"], "FAIL"))
    answer = graph(estate, "t")
    assert r'[label="a\"]; <b>\\", shape=box];' in as_dot(answer)
    assert '["a#34;#93;#59; #60;b#62;#92;"]' in as_mermaid(answer)


def test_pages_list_each_dataset_once(estate):
    estate.configure(aliases=[{"from": named("a0"), "to": named("t4")}])
    estate.send(run(1, "load", ["a0"], [f"t{n}" for n in range(5)]))
    found, offset = [], 0
    while offset is not None:
        page = explorer(estate, 2).datasets(q=None, namespace=None, limit=2, offset=offset, at=None)
        found, offset = found + [each.dataset.name for each in page.datasets], page.next_offset
    assert found == [f"t{n}" for n in range(5)]


def test_a_search_takes_words_in_any_case_and_no_wildcards(estate):
    estate.send(run(1, "load", [], ["raw.order_items", "raw.orderXitems", "mart.items"]))
    assert [each.dataset.name for each in datasets(estate, q="R_I RAW")] == ["raw.order_items"]


def test_a_namespace_filter_takes_any_spelling(estate):
    estate.send(run(1, "load", ["other"], [dataset("t", "postgresql://DB")]))
    page = explorer(estate, 2).datasets(q=None, namespace="postgres://db:5432", limit=9, offset=0, at=None)
    assert [each.dataset.name for each in page.datasets] == ["t"]


def test_runs_are_paged_newest_first(estate):
    estate.send(*(run(n, "load", run_id=f"r{n}") for n in range(5)))
    page = explorer(estate, 9).runs(job="load", namespace=None, limit=2, offset=2, at=None)
    assert ([each.run_id for each in page.runs], page.next_offset) == (["r2", "r1"], 4)


def test_a_cause_says_how_its_sql_changed_dates_aside(estate):
    estate.send(run(1, "load", [], ["t"], **sql("select a where day = '2026-10-01'")))
    estate.send(run(2, "load", [], ["t"], "FAIL", **sql("select a where day = '2026-10-02'")))
    estate.send(
        run(3, "load", [], ["t"], **sql("select a")), run(4, "load", [], ["t"], "FAIL", **sql("select b"))
    )
    assert changes(estate, "t", 2.5) == []
    assert changes(estate, "t", 5) == [("sql", "The SQL changed. It now has: select b")]


def test_a_cause_says_how_its_inputs_columns_changed(estate):
    for hour, kind, end in ((1, "int", "COMPLETE"), (3, "text", "FAIL")):
        estate.send(run(hour, "load", [], [dataset("raw", schema=schema(qty=kind))]))
        estate.send(run(hour + 1, "build", ["raw"], ["t"], end))
    ((kind, message),) = changes(estate, "t")
    assert (kind, "qty" in message, "text" in message) == ("schema", True, True)


def test_a_failed_test_says_what_changed_in_the_build(estate):
    estate.send(run(1, "load", [], [counted("t", 100)]), run(2, "load", [], [counted("t", 200)]))
    estate.send(checks(3, "t", unique="fail"))
    assert changes(estate, "t") == [("row_count", "t went from 100 to 200 rows.")]
