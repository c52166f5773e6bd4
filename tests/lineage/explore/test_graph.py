"""The graph, columns, impact and changes."""

from lineage.explore.graph import MOST_EDGES, as_dot, as_mermaid, folded_graph
from lineage.names import Name
from tests.support.airflow import DagRun
from tests.support.dbt import checks
from tests.support.events import dataset, run
from tests.support.exploring import changes, columns, datasets, edges, explorer, graph, impact, links
from tests.support.facets import counted, mapping, named, schema


def chain(deployment):
    owner = {"ownership": {"owners": [{"name": "ann"}]}}
    deployment.send(
        run(1, "stage", ["raw"], [dataset("stg", columnLineage=mapping(net="raw.amount", id="raw.id"))]),
        run(2, "sum", ["stg"], [dataset("mart", columnLineage=mapping(total="stg.NET"))], job_facets=owner),
        run(2, "list", ["stg"], [dataset("ids", columnLineage=mapping(id="stg.id"))]),
        run(3, "dump", ["mart"], ["file"]),
    )


def sql(text):
    return {"job_facets": {"sql": {"query": text}}}


def test_a_column_is_followed_up_and_down(deployment):
    chain(deployment)
    answer = columns(deployment, "stg.net")
    assert (links(answer.upstream), links(answer.downstream)) == (
        ["raw.amount > stg.net"],
        ["stg.NET > mart.total"],
    )
    assert [output.name for output in answer.untraced] == ["file"]


def test_column_lineage_is_as_of_a_time(deployment):
    for hour, source in ((1, "raw.old"), (3, "raw.new")):
        deployment.send(run(hour, "build", ["raw"], [dataset("t", columnLineage=mapping(x=source))]))
    assert [links(columns(deployment, "t", time).upstream) for time in (2, 4)] == [
        ["raw.old > t.x"],
        ["raw.new > t.x"],
    ]


def test_the_impact_of_a_column_leaves_out_what_does_not_use_it(deployment):
    chain(deployment)
    affected = {found.dataset.name: found.columns for found in impact(deployment, "raw.amount").datasets}
    assert affected == {"stg": ["net"], "mart": ["total"], "file": None}


def test_impact_names_owners_and_the_consumers_of_slos(deployment):
    slo = {"indicator": "lineage", "target": 0.99, "consumer": "payouts", "consequence": "underpaid"}
    deployment.configure(datasets=[{"table": "file", "owner": "bob", "slos": [slo]}])
    chain(deployment)
    for subject in ("raw", "stage", "raw.amount"):
        answer = impact(deployment, subject)
        assert [(consumer.consumer, consumer.consequence) for consumer in answer.consumers] == [
            ("payouts", "underpaid")
        ]
        assert answer.owners == ["ann", "bob"]
    assert impact(deployment, "raw.id").consumers == []


def test_the_impact_of_a_dag_is_that_of_its_tasks(deployment):
    chain(deployment)
    deployment.send(DagRun("nightly", 0).task("load", 0, [], ["raw"]).end(0.1, load="success"))
    assert {found.dataset.name for found in impact(deployment, "nightly").datasets} == {
        "raw",
        "stg",
        "mart",
        "ids",
        "file",
    }


def test_the_graph_is_cut_by_direction_and_depth(deployment):
    chain(deployment)
    assert edges(deployment, "mart", direction="up", depth=1) == {"stg > sum", "sum > mart"}
    assert edges(deployment, "mart", direction="down") == {"mart > dump", "dump > file"}


def test_a_name_cannot_break_out_of_a_drawing(deployment):
    deployment.send(run(1, "load", ['a"];\n<b>\\'], ["t"], "FAIL"))
    answer = graph(deployment, "t")
    assert r'[label="a\"]; <b>\\", shape=box];' in as_dot(answer)
    assert '["a#34;#93;#59; #60;b#62;#92;"]' in as_mermaid(answer)


def test_pages_list_each_dataset_once(deployment):
    deployment.configure(aliases=[{"from": named("a0"), "to": named("t4")}])
    deployment.send(run(1, "load", ["a0"], [f"t{n}" for n in range(5)]))
    found, offset = [], 0
    while offset is not None:
        page = explorer(deployment, 2).datasets(q=None, namespace=None, limit=2, offset=offset, at=None)
        found, offset = found + [summary.dataset.name for summary in page.datasets], page.next_offset
    assert found == [f"t{n}" for n in range(5)]


def test_a_search_takes_words_in_any_case_and_no_wildcards(deployment):
    deployment.send(run(1, "load", [], ["raw.order_items", "raw.orderXitems", "mart.items"]))
    assert [summary.dataset.name for summary in datasets(deployment, q="R_I RAW")] == ["raw.order_items"]


def test_a_namespace_filter_takes_any_spelling(deployment):
    deployment.send(run(1, "load", ["other"], [dataset("t", "postgresql://DB")]))
    page = explorer(deployment, 2).datasets(
        q=None, namespace="postgres://db:5432", limit=9, offset=0, at=None
    )
    assert [summary.dataset.name for summary in page.datasets] == ["t"]


def test_runs_are_paged_newest_first(deployment):
    deployment.send(*(run(n, "load", run_id=f"r{n}") for n in range(5)))
    page = explorer(deployment, 9).runs(job="load", namespace=None, limit=2, offset=2, at=None)
    assert ([summary.run_id for summary in page.runs], page.next_offset) == (["r2", "r1"], 4)


def test_a_cause_says_how_its_sql_changed_dates_aside(deployment):
    deployment.send(run(1, "load", [], ["t"], **sql("select a where day = '2026-10-01'")))
    deployment.send(run(2, "load", [], ["t"], "FAIL", **sql("select a where day = '2026-10-02'")))
    deployment.send(
        run(3, "load", [], ["t"], **sql("select a")), run(4, "load", [], ["t"], "FAIL", **sql("select b"))
    )
    assert changes(deployment, "t", 2.5) == []
    assert changes(deployment, "t", 5) == [("sql", "The SQL changed. It now has: select b")]


def test_a_cause_says_how_its_inputs_columns_changed(deployment):
    for hour, kind, end in ((1, "int", "COMPLETE"), (3, "text", "FAIL")):
        deployment.send(run(hour, "load", [], [dataset("raw", schema=schema(qty=kind))]))
        deployment.send(run(hour + 1, "build", ["raw"], ["t"], end))
    ((kind, message),) = changes(deployment, "t")
    assert (kind, "qty" in message, "text" in message) == ("schema", True, True)


def test_a_failed_test_says_what_changed_in_the_build(deployment):
    deployment.send(run(1, "load", [], [counted("t", 100)]), run(2, "load", [], [counted("t", 200)]))
    deployment.send(checks(3, "t", unique="fail"))
    assert changes(deployment, "t") == [("row_count", "t went from 100 to 200 rows.")]


def test_opening_a_fold_again_and_again_draws_a_bounded_graph_and_counts_the_rest(deployment):
    inputs = [f"in{index}" for index in range(MOST_EDGES + 100)]
    deployment.send(run(1, "build", inputs, ["mart"]))
    with deployment.snapshot(2) as snapshot:
        (fold,) = folded_graph(snapshot, Name("n", "mart"), [], []).folds
        graph = folded_graph(snapshot, Name("n", "mart"), [], [fold.id] * 50)
    assert (len(graph.edges), [fold.count for fold in graph.folds]) == (MOST_EDGES, [101])
