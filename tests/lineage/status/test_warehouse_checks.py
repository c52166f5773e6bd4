import sqlite3
from contextlib import closing

import pytest

from lineage.settings import CheckState, DeclaredDataset, Settings
from tests.support.airflow import DAILY, DagRun
from tests.support.dbt import checks
from tests.support.events import at, run

FRESH = {"type": "freshness", "max_age": "2h"}


class InvalidRows:
    """A check of content that has failed since hour 3."""

    key, name, is_about_content = 1, "validity", True
    is_automatic = False

    def state(self, connection, instant):
        return CheckState(at(3), at(3), "1 invalid row") if instant >= at(3) else None

    def why_no_result(self, connection, instant):
        return None

    def overdue_at(self, connection, instant):
        return None

    def wrong_buckets(self, connection, instant):
        return {}

    def cannot_run(self, connection, instant):
        return False


INVALID = Settings(datasets=[DeclaredDataset("a", checks=[InvalidRows()])])


@pytest.fixture
def watch(deployment, tmp_path):
    """Declares a check per table, and returns a function that leaves one row in a table."""
    path = tmp_path / "warehouse.db"

    def put(table, time):
        with closing(sqlite3.connect(path)) as db, db:
            db.execute(f"DROP TABLE IF EXISTS {table}")
            db.execute(f"CREATE TABLE {table} (ts TEXT)")
            db.execute(f"INSERT INTO {table} VALUES (?)", [f"{at(time):%F %T}"])

    def declare(**checks):
        datasets = [
            {"table": t, "warehouse": "w", "time_column": "ts", "checks": [c]} for t, c in checks.items()
        ]
        deployment.configure(
            warehouses={"w": {"url": f"sqlite:///{path}", "namespace": "n"}}, datasets=datasets
        )
        return put

    return declare


def test_a_table_that_no_event_names_is_judged_by_its_check(deployment, watch):
    watch(a=FRESH)("a", 1)
    deployment.poll(2)
    deployment.poll(4)
    assert [deployment.status("a", time) for time in (1, 2.1, 5)] == [
        ("unknown",),
        ("healthy",),
        ("broken", "check_failed freshness"),
    ]


def test_a_stale_input_breaks_what_is_built_on_it(deployment, watch):
    put = watch(a=FRESH)
    put("a", 0)
    deployment.send(run(1, "early", ["a"], ["b"]), run(5, "late", ["a"], ["c"]))
    deployment.poll(4)
    assert deployment.status("b", 6) == ("at_risk", "check_failed freshness")
    assert deployment.status("c", 6) == ("broken", "check_failed freshness")
    put("a", 7)
    deployment.poll(7)
    assert deployment.status("b", 8) == ("healthy",)
    assert deployment.status("c", 8) == ("broken", "check_failed freshness (fixed)")


def test_a_stale_table_is_a_symptom_of_the_failed_load_above_it(deployment, watch):
    watch(b=FRESH)("b", 0)
    deployment.send(
        run(0, "load", [], ["a"]), run(1, "build", ["a"], ["b"]), run(2, "load", [], ["a"], "FAIL")
    )
    deployment.poll(4)
    assert deployment.status("b", 5) == ("broken", "failed load")
    assert [(symptom.dataset.name, symptom.check) for symptom in deployment.trace("b", 5).symptoms] == [
        ("b", "freshness")
    ]


def test_the_highest_stale_table_is_the_cause(deployment, watch):
    put = watch(a=FRESH, b=FRESH)
    put("a", 0)
    put("b", 0)
    deployment.send(run(1, "build", ["a"], ["b"]))
    deployment.poll(4)
    assert [cause.dataset.name for cause in deployment.trace("b", 5).causes] == ["a"]


def test_invalid_rows_are_a_cause_beside_a_failed_load(deployment):
    deployment.settings = INVALID
    deployment.send(run(1, "load", [], ["a"]), run(2, "load", [], ["a"], "FAIL"))
    assert deployment.status("a", 4) == ("broken", "check_failed validity", "failed load")


def test_invalid_rows_found_later_break_the_reader_of_that_version(deployment):
    deployment.settings = INVALID
    deployment.send(run(1, "load", [], ["a"]), run(2, "build", ["a"], ["b"]))
    assert deployment.status("b", 6) == ("broken", "check_failed validity")


def test_a_rebuilt_table_is_at_risk_until_it_is_checked_again(deployment, watch):
    put = watch(a=FRESH)
    put("a", 0)
    deployment.poll(4)
    deployment.send(run(5, "load", [], ["a"]))
    assert deployment.status("a", 5.5) == ("at_risk", "check_failed freshness")
    put("a", 5)
    deployment.poll(6)
    assert deployment.status("a", 6.5) == ("healthy",)


def test_a_check_that_cannot_run_is_a_gap_and_clears_nothing(deployment, watch, tmp_path):
    watch(a=FRESH)("a", 0)
    deployment.poll(4)
    (tmp_path / "warehouse.db").unlink()
    deployment.poll(5)
    assert deployment.status("a", 6) == ("broken", "check_failed freshness")
    assert deployment.trace("a", 6).gaps[0].message.startswith("The check freshness has no result")


def test_a_built_table_whose_check_is_in_error_is_unknown_until_it_runs_again(deployment, watch):
    put = watch(a=FRESH)
    deployment.send(run(1, "load", [], ["a"]), run(1.1, "build", ["a"], ["b"]))
    put("other", 1)
    deployment.poll(1.25)
    assert (deployment.status("a", 1.3), deployment.status("b", 1.3)) == (("unknown",), ("healthy",))
    assert [gap.message.partition(":")[0] for gap in deployment.trace("a", 1.3).gaps] == [
        "The check freshness has no result"
    ]
    put("a", 1)
    deployment.poll(1.5)
    assert deployment.status("a", 1.6) == ("healthy",)


def test_a_built_table_whose_check_has_stopped_running_is_unknown(deployment, watch):
    watch(a=FRESH)("a", 1)
    deployment.send(run(1, "load", [], ["a"]))
    deployment.poll(1.25)
    assert (deployment.status("a", 1.5), deployment.status("a", 3)) == (("healthy",), ("unknown",))


def test_an_outage_leaves_none_of_its_tables_healthy_and_its_incident_lists_them(deployment, watch, tmp_path):
    put = watch(a=FRESH, daily=FRESH | {"every": "1d"})
    for table in ("a", "daily", "watched"):
        put(table, 7)
        deployment.send(run(7, f"load_{table}", [], [table]))
    deployment.poll(7.25)
    deployment.watch(7.25)
    assert {deployment.status(table, 7.3) for table in ("a", "daily", "watched")} == {("healthy",)}
    (tmp_path / "warehouse.db").rename(tmp_path / "away.db")
    deployment.poll(7.5)
    assert {deployment.status(table, 7.6) for table in ("a", "daily", "watched")} == {("unknown",)}
    assert "is unreachable" in deployment.trace("watched", 7.6).gaps[0].message
    (opened,) = deployment.sweep(7.6)
    assert [table["name"] for table in opened["incident"]["datasets"]] == ["a", "daily", "watched"]
    assert opened["incident"]["title"].endswith("not checked: a, daily, watched")
    (tmp_path / "away.db").rename(tmp_path / "warehouse.db")
    deployment.poll(7.75)
    assert {deployment.status(table, 7.8) for table in ("a", "daily", "watched")} == {("healthy",)}


def test_a_failing_check_can_be_accepted(deployment, watch):
    watch(a=FRESH)("a", 0)
    deployment.poll(4)
    deployment.accept("a", 4.05, check="freshness")
    assert deployment.status("a", 4.1) == ("healthy",)


@pytest.mark.parametrize("tested_at", [3.5, 4.5])
def test_a_stale_source_that_its_producer_also_tests_is_one_incident(deployment, watch, tested_at):
    put, tested = watch(a=FRESH), checks(tested_at, "a", source_freshness="fail")
    tested[-1]["inputs"][0]["facets"]["dataQualityAssertions"]["assertions"][0]["assertion"] = "freshness"
    put("a", 1)
    steps = {tested_at: lambda: deployment.send(tested), 4: lambda: deployment.poll(4)}
    for time in sorted(steps):
        steps[time]()
        deployment.sweep(time + 0.1)
    assert deployment.status("a", 5) == ("broken", "check_failed freshness")
    put("a", 5.5)
    deployment.poll(6)
    deployment.sweep(6.1)
    assert deployment.status("a", 6.2) == ("healthy",)
    told = [(message["event"], message["incident"]["id"]) for message in deployment.messages()]
    assert [pair for pair in told if pair[0] != "updated"] == [("opened", 1), ("resolved", 1)]


def test_an_interval_that_was_skipped_earlier_does_not_explain_a_stale_table(deployment, watch):
    for time in (0, 24, 48):
        dag, sql = DagRun("d", time, {"t": []}, timetable=DAILY), f"delete from a where ts = '{at(time):%F}'"
        if time != 24:
            dag.task("t", time, [], ["a"], sql=sql)
        deployment.send(dag.end(time + 0.2, t="skipped" if time == 24 else "success"))
    watch(a=FRESH)("a", 48)
    deployment.poll(52)
    assert deployment.status("a", 52.1) == ("broken", "check_failed freshness", "skipped d.t")
