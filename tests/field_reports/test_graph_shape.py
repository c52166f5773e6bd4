"""Edges that other collectors lose, or keep for too long."""

import pytest
from sqlalchemy import event as hooks

from tests.support.events import dataset, event, run
from tests.support.exploring import changes, columns, datasets, edges, impact, links
from tests.support.facets import mapping


def test_a_bare_failure_keeps_the_edges_of_its_start(deployment):
    deployment.send(event("START", 1, "load", "r", ["a"], ["t"]), event("FAIL", 2, "load", "r"))
    assert edges(deployment, "t") == {"a > load", "load > t"}
    assert deployment.status("t", 3) == ("broken", "failed load")


def test_a_dropped_input_fades_then_retires_and_stays_in_history(deployment):
    deployment.send(run(0, "load", [], ["b"]), run(1, "build", ["a", "b"], ["c"]))
    deployment.send(*(run(hour, "build", ["a"], ["c"]) for hour in (2, 3, 5, 8, 13)))
    deployment.send(run(2.5, "load", [], ["b"], "FAIL"))
    assert deployment.status("c", 4) == ("healthy",)
    assert "b > build" in edges(deployment, "c", 1.5)
    assert "b ~ build" in edges(deployment, "c", 9)
    assert edges(deployment, "c", 14) == {"a > build", "build > c"}
    assert impact(deployment, "b", 14).datasets == []


def test_an_input_that_was_dropped_for_good_retires_even_if_it_was_the_last(deployment):
    deployment.send(
        run(1, "build", ["a"], ["c"]), *(run(hour, "build", [], ["c"]) for hour in (2, 3, 5, 8, 13))
    )
    assert edges(deployment, "c", 14) == {"build > c"}


def test_a_failure_says_which_inputs_changed(deployment):
    deployment.send(run(1, "build", ["a", "b"], ["c"]), run(2, "build", ["a", "d"], ["c"], "FAIL"))
    assert changes(deployment, "c") == [("inputs", "It no longer lists b."), ("inputs", "It now reads d.")]


def test_a_replaced_writer_leaves_the_graph(deployment):
    deployment.send(run(1, "old", ["a"], ["t"]), run(2, "old", ["a"], ["t"]))
    deployment.send(*(run(hour, "new", ["b"], ["t"]) for hour in range(3, 12)))
    assert "old > t" in edges(deployment, "t", 2.5)
    assert edges(deployment, "t", 11.5) == {"b > new", "new > t"}


def test_edges_retire_by_age_unless_their_job_has_failed(deployment):
    deployment.send(run(1, "once", ["a"], ["t"]), run(1, "bad", ["a"], ["u"], "FAIL"))
    assert "once > t" in edges(deployment, "a", 99 * 24)
    assert edges(deployment, "a", 101 * 24) == {"a > bad", "bad > u"}


def test_old_history_has_a_graph_when_imported_until_its_producer_goes_on_without_it(deployment):
    deployment.send(run(1, "once", ["a"], ["t"]), arrived=9000)
    assert edges(deployment, "a", 9001) == {"a > once", "once > t"}
    deployment.send(run(9002, "other"))
    assert edges(deployment, "a", 9003) == set()


def test_an_output_of_every_other_run_keeps_its_producer(deployment):
    deployment.send(*(run(hour, "load", [], ["x", "y"][: 1 + hour % 2]) for hour in range(1, 13)))
    assert edges(deployment, "y", 12.1) == {"load > y"}
    assert deployment.status("y", 12.1) == ("healthy",)


def test_a_shorter_table_name_in_the_column_facet_makes_no_phantom(deployment):
    deployment.send(run(1, "build", ["db.raw.a"], [dataset("t", columnLineage=mapping(x="raw.a.y"))]))
    assert links(columns(deployment, "t").upstream) == links(columns(deployment, "raw.a").downstream)
    assert links(columns(deployment, "t").upstream) == ["db.raw.a.y > t.x"]
    assert [row.dataset.name for row in datasets(deployment)] == ["db.raw.a", "t"]


def test_the_members_of_a_loop_do_not_hide_each_other(deployment):
    deployment.send(run(1, "one", ["b"], ["a"]), run(2, "two", ["a", "b"], ["b"]))
    deployment.send(run(3, "one", ["b"], ["a"], "FAIL"), run(3.1, "two", ["a", "b"], ["b"], "FAIL"))
    assert {message["incident"]["cause"]["job"]["name"] for message in deployment.sweep(3.2)} == {
        "one",
        "two",
    }
    assert edges(deployment, "a") == {"b > one", "one > a", "a > two", "two > b"}
    assert [hit.dataset.name for hit in impact(deployment, "a").datasets] == ["b"]


def test_a_retired_job_connects_nothing_and_misses_nothing(deployment):
    deployment.configure(jobs=[{"namespace": "n", "name": "two", "max_gap": "1h"}])
    deployment.send(
        run(1, "one", [], ["a"], "FAIL"), run(2, "two", ["a"], ["b"]), run(3, "three", ["b"], ["c"])
    )
    assert list(deployment.missed(4)) == ["two"]
    deployment.retire("two", 5)
    assert (edges(deployment, "c"), edges(deployment, "a")) == ({"b > three", "three > c"}, {"one > a"})
    assert (deployment.missed(9), deployment.trace("c", 9).causes) == ({}, [])


def test_jobs_with_only_inputs_or_only_outputs_are_in_the_graph(deployment):
    deployment.send(run(1, "load", [], ["t"]), run(2, "export", ["t"]), run(3, "load", [], ["t"], "FAIL"))
    assert edges(deployment, "t") == {"load > t", "t > export"}
    assert deployment.status("t", 4) == ("broken", "failed load")


@pytest.mark.slow
def test_a_small_question_costs_the_same_however_much_is_stored(deployment):
    def cost():
        """Statements, and steps of SQLite's virtual machine in hundreds, which grow with any scan."""
        statements, steps = [], []

        def count(connection, cursor, *_):
            statements.append(1)
            cursor.connection.set_progress_handler(lambda: steps.append(1), 100)

        with deployment.snapshot(0) as snapshot:
            engine = snapshot.connection.engine
        hooks.listen(engine, "before_cursor_execute", count)
        assert len(edges(deployment, "t", 0.5)) == 3
        assert deployment.status("t", 0.5) == ("healthy",)
        hooks.remove(engine, "before_cursor_execute", count)
        return len(statements), len(steps)

    def history(hours):
        return (run(h, *job) for h in hours for job in (("load", [], ["a"]), ("build", ["a"], ["t"])))

    deployment.send(*history(range(-150, 1)))
    statements, steps = cost()
    deployment.send(*history(range(-1000, -150)))
    deployment.send([event("COMPLETE", 0, f"j{n}", f"r{n}", [f"in{n}"], [f"out{n}"]) for n in range(6000)])
    later_statements, later_steps = cost()
    assert later_statements == statements
    assert later_steps < 1.2 * steps + 10
