"""Partitioned jobs, whose missing intervals no later run makes up for. Day N is due at hour 24 N."""

from datetime import timedelta

import pytest

from lineage.graph.sql_inputs import parse_sql
from lineage.retention import prune_events
from sql.errors import InputError
from tests.support.airflow import DAILY, DagRun, marked_success
from tests.support.dbt import Invocation
from tests.support.events import at, run

ORDER = {"load": ["sum"], "sum": []}


def ds(day):
    return at(24 * day).date().isoformat()


def replacing(table, day, source="src"):
    return f"delete from {table} where d = '{ds(day)}'; insert into {table} select * from {source}"


def daily(day, end="COMPLETE", time=None, sql=replacing, only=None, **options):
    """`load` writes raw, and `sum` builds mart from it."""
    time = 24 * day if time is None else time
    dag = DagRun("d", time, ORDER, due=options.pop("due", 24 * day), timetable=DAILY, **options)
    if only != "sum":
        dag.task("load", time + 0.1, ["src"], ["raw"], end, sql=sql("raw", day))
    if end == "FAIL":
        return dag.end(time + 0.3, load="failed", sum="upstream_failed")
    if only == "load":
        return dag.end(time + 0.3, load="success", sum="upstream_failed")
    dag.task("sum", time + 0.2, ["raw"], ["mart"], sql=sql("mart", day, "raw"))
    return dag.end(time + 0.3, load="success", sum="success")


def report(day, time=None, source="raw", sql=replacing, **options):
    """Another DAG, three hours later, which nothing holds back."""
    time, timetable = time or 24 * day + 3, DAILY | {"expression": "0 3 * * *"}
    dag = DagRun("r", time, {"build": []}, due=24 * day + 3, timetable=timetable, **options)
    dag.task("build", time + 0.1, [source], ["report"], sql=sql("report", day, source))
    return dag.end(time + 0.2, build="success")


def open_days(deployment, name, time, job=False):
    answer = deployment.trace_job(name, time) if job else deployment.trace(name, time)
    return [(interval.start - at(0)).days for cause in answer.causes for interval in cause.intervals]


def plan(deployment, name, time):
    """Each step as its job and the day that it clears."""
    steps = deployment.trace(name, time).rerun
    return [(step.job.name, step.command.split()[-2][:10]) for step in steps]


def test_a_failed_day_stays_open_until_that_day_is_loaded(deployment):
    deployment.send(daily(0), daily(1, "FAIL"), daily(2), daily(3, "FAIL"), daily(4))
    for table in ("raw", "mart"):
        assert deployment.status(table, 97) == ("broken", "failed d.load")
        assert open_days(deployment, table, 97) == [1, 3]
    assert plan(deployment, "mart", 97) == [("d.load", ds(1)), ("d.load", ds(3))]
    deployment.send(daily(1, time=98, cleared=1), daily(3, time=100, cleared=1))
    assert (open_days(deployment, "mart", 99), deployment.status("mart", 101)) == ([3], ("healthy",))
    assert open_days(deployment, "mart", 49) == [1]


def test_one_incident_holds_all_the_intervals(deployment):
    events = []
    for day, end in enumerate(["COMPLETE", "FAIL", "COMPLETE", "FAIL", "COMPLETE"]):
        deployment.send(daily(day, end))
        events += [message["event"] for message in deployment.sweep(24 * day + 1)]
    deployment.send(daily(1, time=98, cleared=1))
    assert (events, deployment.sweep(99)) == (["opened"], [])
    deployment.send(daily(3, time=100, cleared=1))
    assert [message["event"] for message in deployment.sweep(101)] == ["resolved"]


def test_a_blocked_day_stays_open_when_only_its_cause_is_rerun(deployment):
    deployment.send(daily(0), daily(1, "FAIL"), daily(2), daily(1, time=50, cleared=1, only="load"), daily(3))
    assert deployment.status("raw", 73) == ("healthy",)
    assert deployment.status("mart", 73) == ("broken", "failed d.load (fixed)")
    assert open_days(deployment, "mart", 73) == [1]
    deployment.send(daily(1, time=74, cleared=2, only="sum"))
    assert deployment.status("mart", 75) == ("healthy",)


def test_a_day_that_was_built_on_the_hole_needs_a_rebuild_and_no_other_does(deployment):
    for day in range(4):
        deployment.send(daily(day, "FAIL" if day == 1 else "COMPLETE"), report(day))
    assert plan(deployment, "report", 76) == [("d.load", ds(1)), ("r.build", ds(1))]
    deployment.send(daily(1, time=77, cleared=1), daily(4), report(4))
    assert deployment.status("report", 100) == ("broken", "failed d.load (fixed)")
    assert plan(deployment, "report", 100) == [("r.build", ds(1))]
    deployment.send(report(1, time=101, cleared=1))
    assert deployment.status("report", 102) == ("healthy",)


def test_a_rebuild_that_starts_before_the_repair_has_ended_does_not_count(deployment):
    for day in range(3):
        deployment.send(daily(day, "FAIL" if day == 1 else "COMPLETE"), report(day))
    deployment.send(daily(1, time=60, cleared=1), report(1, time=59.9999, cleared=1))
    assert deployment.status("report", 61) == ("broken", "failed d.load (fixed)")


def test_a_table_that_is_rebuilt_whole_is_right_with_its_next_build(deployment):
    def whole(table, day, source):
        return f"create table {table} as select * from {source} where d <= '{ds(day)}'"

    for day in range(3):
        deployment.send(daily(day, "FAIL" if day == 1 else "COMPLETE"), report(day, sql=whole))
    assert plan(deployment, "report", 52) == [("d.load", ds(1)), ("r.build", ds(2))]
    deployment.send(daily(1, time=53, cleared=1), daily(3), report(3, sql=whole))
    assert deployment.status("report", 76) == ("healthy",)


def test_a_hole_reaches_a_partition_through_a_view(deployment):
    view = {"sql": {"query": "create view seen as select * from raw"}}
    deployment.send(run(-1, "define", ["raw"], ["seen"], job_facets=view))
    for day in range(3):
        deployment.send(daily(day, "FAIL" if day == 1 else "COMPLETE"), report(day, source="seen"))
    deployment.send(daily(1, time=53, cleared=1))
    assert plan(deployment, "report", 54) == [("r.build", ds(1))]


@pytest.mark.parametrize(
    ("written", "is_open"),
    [
        ("'{:%Y%m%d}'", True),
        ("'s3://b/{:%Y/%m/%d}/x'", True),
        ("'year={0:%Y}/month={0:%m}/day={0:%d}'", True),
        ("'{:%Y-%m-%dT%H:%M:%S}+00:00'", True),
        ("{:%d}", True),
        ("'2026-01-01'", False),
        ("current_date", False),
        ("'{:%Y-%m-%d} 00:06:31'", False),
    ],
)
def test_sql_that_varies_with_the_logical_date_makes_a_job_partitioned(deployment, written, is_open):
    def sql(table, day, source="src"):
        return f"insert into {table} select * from {source} where d = {written.format(at(24 * day))}"

    deployment.send(*(daily(day, "FAIL" if day == 2 else "COMPLETE", sql=sql) for day in range(0, 5)))
    assert open_days(deployment, "raw", 97) == [2] * is_open


@pytest.mark.parametrize("is_partitioned", [True, False])
def test_the_config_decides_either_way(deployment, is_partitioned):
    deployment.configure(jobs=[{"namespace": "n", "name": "d.load", "partitioned": is_partitioned}])
    sql = (lambda *_: "call load()") if is_partitioned else replacing
    deployment.send(daily(0, sql=sql), daily(1, "FAIL", sql=sql), daily(2, sql=sql))
    assert open_days(deployment, "raw", 49) == [1] * is_partitioned


def python_task(day, end="COMPLETE", time=None, bash=None, **options):
    time = 24 * day if time is None else time
    dag = DagRun("d", time, {"load": []}, due=24 * day, timetable=DAILY, **options)
    dag.task("load", time + 0.01, end=end, bash=bash and bash.format(ds(day)))
    return dag.end(time + 0.02, load="failed" if end == "FAIL" else "success")


@pytest.mark.parametrize("how", ["catchup", "backfill", "command", "on time"])
def test_a_task_without_tables_keeps_its_intervals_too(deployment, how):
    for day in range(4):
        options = {
            "catchup": {"time": 73 + day / 10},
            "backfill": {"time": 73 + day / 10, "kind": "backfill"},
            "command": {"bash": "load.sh --day {}"},
        }
        deployment.send(python_task(day, "FAIL" if day == 1 else "COMPLETE", **options.get(how, {})))
    assert open_days(deployment, "d.load", 74, job=True) == [1] * (how != "on time")


def test_a_task_without_tables_that_blocked_a_day_is_at_fault_until_it_is_redone(deployment):
    for day in range(3):
        dag = DagRun("d", 24 * day, {"fetch": ["load"], "load": []}, timetable=DAILY)
        dag.task("fetch", 24 * day + 0.1, end="FAIL" if day == 1 else "COMPLETE")
        if day != 1:
            dag.task("load", 24 * day + 0.2, [], ["raw"], sql=replacing("raw", day))
        states = ("failed", "upstream_failed") if day == 1 else ("success", "success")
        deployment.send(dag.end(24 * day + 0.3, fetch=states[0], load=states[1]))
    assert deployment.status("raw", 49) == ("broken", "failed d.fetch")
    assert plan(deployment, "raw", 49) == [("d.fetch", ds(1))]


def test_a_run_by_hand_for_the_same_day_loads_the_same_partition(deployment):
    deployment.send(daily(0), daily(1, "FAIL"), daily(1, time=30, due=30, kind="manual"), daily(2))
    assert deployment.status("mart", 49) == ("healthy",)


def test_a_whole_overwrite_closes_every_interval(deployment):
    deployment.send(daily(0), daily(1, "FAIL"), daily(2))
    full = {"sql": {"query": "truncate raw; insert into raw select * from src"}}
    deployment.send(run(50, "reload", ["src"], ["raw"], job_facets=full))
    assert deployment.status("raw", 51) == ("healthy",)


def test_a_mark_by_hand_loads_nothing(deployment):
    failed = daily(1, "FAIL")
    deployment.send(daily(0), failed, daily(2), marked_success(failed[1:], 50))
    assert deployment.status("raw", 51) == ("at_risk", "marked_success d.load")


@pytest.mark.parametrize("earlier", [[], daily(1, "FAIL")], ids=["missed", "blocked"])
def test_nor_does_a_run_for_an_old_day_that_is_marked_before_its_tasks_start(deployment, earlier):
    marked = DagRun("d", 74, ORDER, "manual", due=24, timetable=DAILY).end(
        74.1, load="success", sum="success"
    )
    deployment.send(daily(-1), daily(0), earlier, daily(2), daily(3), marked)
    assert "marked_success d.sum" in deployment.status("mart", 75)
    assert set(open_days(deployment, "mart", 75)) == {1}
    deployment.send(daily(1, time=76, kind="manual", cleared=1))
    assert deployment.status("mart", 77) == ("healthy",)


def test_a_map_index_that_died_without_a_word_keeps_its_day_open(deployment):
    for day, end in enumerate(["COMPLETE", None, "COMPLETE"]):
        dag = DagRun("d", 24 * day, {"load": []}, timetable=DAILY)
        for index, own in enumerate([end, "COMPLETE"]):
            dag.task("load", 24 * day + 0.1, [], ["raw"], own, index=index, sql=replacing("raw", day))
        deployment.send(dag.end(24 * day + 0.3, end or "FAIL", load="success"))
    assert open_days(deployment, "raw", 49) == [1]


def test_each_map_index_must_be_loaded(deployment):
    def mapped(day, time, ends, **options):
        dag = DagRun("d", time, {"load": []}, due=24 * day, timetable=DAILY, **options)
        for index, end in ends.items():
            dag.task(
                "load", time + 0.1 + index / 100, [], ["raw"], end, index=index, sql=replacing("raw", day)
            )
        return dag.end(time + 0.3, "FAIL" if "FAIL" in ends.values() else None, load="success")

    good = {0: "COMPLETE", 1: "COMPLETE"}
    deployment.send(mapped(0, 0, good), mapped(1, 24, good | {0: "FAIL"}), mapped(2, 48, good))
    assert open_days(deployment, "raw", 49) == [1]
    deployment.send(mapped(1, 50, {0: "COMPLETE"}, cleared=1))
    assert deployment.status("raw", 51) == ("healthy",)


def test_a_model_that_takes_the_date_from_its_task_is_partitioned(deployment):
    for day in range(3):
        end = "FAIL" if day == 1 else "COMPLETE"
        dag = DagRun("d", 24 * day, {"dbt": []}, timetable=DAILY).task(
            "dbt", 24 * day, end=end, lasts=at(0.5) - at(0)
        )
        dbt = Invocation(24 * day + 0.1, dag.last_task[0])
        dbt.model(
            "sales",
            ["raw"],
            end=end,
            sql=f"select * from raw where d = '{ds(day)}'",
            materialized="incremental",
        )
        deployment.send(dbt.end(), dag.end(24 * day + 0.6, dbt="failed" if day == 1 else "success"))
    assert open_days(deployment, "sales", 49) == [1]
    assert plan(deployment, "sales", 49) == [("d.dbt", ds(1))]


class TestDaysThatNeverRan:
    def test_stay_open_when_the_dag_runs_again(self, deployment):
        deployment.send(daily(0), daily(1), daily(4))
        assert deployment.status("raw", 97) == ("broken", "missed d")
        assert open_days(deployment, "raw", 97) == [2, 3]
        (step,) = deployment.trace("mart", 97).rerun
        dates = f"--from-date {at(48).isoformat()} --to-date {at(72).isoformat()}"
        assert step.command == f"airflow backfill create --dag-id d {dates}"
        deployment.send(daily(2, time=98, kind="backfill"), daily(3, time=100, kind="backfill"))
        assert (open_days(deployment, "mart", 99), deployment.status("mart", 101)) == ([3], ("healthy",))

    def test_are_listed_while_the_dag_is_still_silent(self, deployment):
        deployment.send(daily(0), daily(1))
        assert open_days(deployment, "raw", 73) == [2, 3]

    def test_keep_the_incident_of_the_missed_run(self, deployment):
        deployment.send(daily(0), daily(1))
        assert [message["event"] for message in deployment.sweep(49)] == ["opened"]
        deployment.send(daily(3))
        assert deployment.sweep(73) == []

    def test_can_be_accepted_one_by_one(self, deployment):
        deployment.send(daily(0), daily(1), daily(4))
        deployment.accept("d", 97, interval=ds(2))
        assert open_days(deployment, "mart", 98) == [3]


class TestAccepting:
    @pytest.fixture(autouse=True)
    def two_holes(self, deployment):
        for day in range(5):
            deployment.send(daily(day, "FAIL" if day in (1, 3) else "COMPLETE"), report(day))

    @pytest.mark.parametrize("name", ["d.load", "mart"])
    def test_takes_one_interval_with_all_that_was_built_on_it(self, deployment, name):
        deployment.sweep(100)
        deployment.accept(name, 101, interval=ds(1))
        assert [open_days(deployment, table, 102) for table in ("raw", "mart", "report")] == [[3]] * 3
        assert deployment.sweep(102) == []
        deployment.accept(name, 103, interval=at(72).isoformat())
        assert [message["event"] for message in deployment.sweep(104)] == ["resolved"]

    def test_the_job_takes_them_all(self, deployment):
        deployment.accept("d.load", 101)
        assert deployment.status("report", 102) == ("healthy",)

    @pytest.mark.parametrize(
        ("text", "said"), [(ds(2), "no open interval .* 2026-10-02T00"), ("tuesday", "a day such")]
    )
    def test_refuses_an_interval_that_is_not_open(self, deployment, text, said):
        with pytest.raises(InputError, match=said):
            deployment.accept("d.load", 101, interval=text)


def staged(day, end="COMPLETE", time=None, only=None, **options):
    """`stage` overwrites a table with its day, and `merge` moves that day into mart."""
    time, sql = (
        24 * day if time is None else time,
        f"truncate s; insert into s select 1 where d = '{ds(day)}'",
    )
    dag = DagRun("d", time, {"stage": ["merge"], "merge": []}, due=24 * day, timetable=DAILY, **options)
    if only != "merge":
        dag.task("stage", time + 0.1, [], ["s"], sql=sql)
    dag.task("merge", time + 0.2, ["s"], ["mart"], end, sql=replacing("mart", day, "s"))
    return dag.end(time + 0.3, stage="success", merge="failed" if end == "FAIL" else "success")


def test_a_staging_table_is_filled_again_for_each_day_in_turn(deployment):
    deployment.send(staged(0), staged(1, "FAIL"), staged(2, "FAIL"))
    assert plan(deployment, "mart", 25) == [("d.merge", ds(1))]
    assert plan(deployment, "mart", 49) == [
        (job, ds(day)) for day in (1, 2) for job in ("d.stage", "d.merge")
    ]
    deployment.send(staged(1, time=50, cleared=1), staged(2, time=51, cleared=1), staged(3))
    assert deployment.status("mart", 52) == deployment.status("mart", 73) == ("healthy",)


def test_a_merge_of_another_days_staging_table_closes_nothing(deployment):
    deployment.send(staged(0), staged(1, "FAIL"), staged(2))
    assert [message["event"] for message in deployment.sweep(49)] == ["opened"]
    deployment.send(staged(1, time=50, cleared=1, only="merge"))
    assert "resolved" not in [message["event"] for message in deployment.sweep(51)]
    assert (deployment.status("mart", 51)[0], open_days(deployment, "mart", 51)) == ("at_risk", [1])
    deployment.send(staged(1, time=52, cleared=2))
    assert [message["event"] for message in deployment.sweep(53)] == ["resolved"]


@pytest.mark.parametrize("form", ["{}", "'{:02}'"])
def test_an_hour_that_stands_apart_from_its_date_is_a_partition_of_its_own(deployment, form):
    for hour in range(4, 12):
        dag = DagRun("h", hour, {"load": []}, timetable=DAILY | {"expression": "0 * * * *"})
        sql = f"delete from t where d = '{ds(0)}' and h = {form.format(hour)}; insert into t select 1"
        dag.task("load", hour + 0.1, [], ["t"], "FAIL" if hour == 6 else "COMPLETE", sql=sql)
        deployment.send(dag.end(hour + 0.2, load="failed" if hour == 6 else "success"))
    (cause,) = deployment.trace("t", 11.5).causes
    assert [interval.start for interval in cause.intervals] == [at(6)]


def test_each_day_of_a_task_that_only_appends_has_its_own_step(deployment):
    def appending(table, day, source):
        return f"insert into {table} select * from {source} where d = '{ds(day)}'"

    for day in range(4):
        deployment.send(daily(day, "FAIL" if day in (1, 2) else "COMPLETE"), report(day, sql=appending))
    notes = [step.note for step in deployment.trace("report", 76).rerun if not step.command]
    assert [ds(day) in note for day, note in zip((1, 2), notes, strict=True)] == [True, True]


def waiting(day, end, task="load"):
    dag = DagRun("w", 24 * day + 1, {"wait": ["use"], "use": []}, due=24 * day, timetable=DAILY)
    about = {"operator_class": "ExternalTaskSensor", "external_dag_id": "d", "external_task_id": task}
    dag.task("wait", 24 * day + 1.1, end=end, about=about)
    if end == "FAIL":
        return dag.end(24 * day + 2, wait="failed", use="upstream_failed")
    return dag.task("use", 24 * day + 1.5, [], ["out"]).end(24 * day + 2, wait="success", use="success")


def test_a_sensor_is_explained_by_the_day_that_it_waited_for(deployment):
    deployment.send(daily(0), waiting(0, "COMPLETE"), daily(1, "FAIL"), waiting(1, "FAIL"))
    deployment.send(daily(-5, "FAIL", time=30, kind="backfill"))
    assert open_days(deployment, "out", 31) == [1]
    deployment.send(daily(1, time=32, cleared=1))
    assert deployment.status("out", 33) == ("broken", "failed d.load (fixed)")


def test_the_commands_trace_a_job_and_accept_one_of_its_days(deployment, hopwatch):
    deployment.send(daily(0), daily(1, "FAIL"), daily(2, "FAIL"), daily(3))
    options = ("--db", deployment.store.url)
    hopwatch.json("accept", "d.load", "--interval", ds(1), "--reason", "closed", *options)
    causes = hopwatch.json("trace", "--job", "d.sum", *options)["causes"]
    (cause,) = (cause for cause in causes if cause["kind"] == "failed")
    assert [interval["start"][:10] for interval in cause["intervals"]] == [ds(2)]


def test_a_day_that_was_built_before_its_late_input_needs_a_rebuild(deployment):
    deployment.send(daily(0), report(0), report(1), daily(1, time=30), daily(2), report(2))
    assert deployment.status("report", 52) == ("broken", "missed d.load (fixed)")
    assert plan(deployment, "report", 52) == [("r.build", ds(1))]
    deployment.send(report(1, time=53, cleared=1))
    assert deployment.status("report", 54) == ("healthy",)


def test_a_read_between_two_map_indexes_has_the_fault_of_the_later(deployment):
    def mapped(day, last):
        dag = DagRun("d", 24 * day, {"load": []}, timetable=DAILY).task("load", 24 * day, [], ["t"], index=0)
        dag.task("load", 24 * day + 0.5, [], ["t"], last, index=1)
        return dag.end(24 * day + 1, load="failed" if last == "FAIL" else "success")

    deployment.send(mapped(0, "COMPLETE"), mapped(1, "FAIL"), mapped(2, "COMPLETE"))
    deployment.send(run(48.3, "early", ["t"], ["u"]), run(50, "late", ["t"], ["v"]))
    assert deployment.status("u", 51) == ("broken", "failed d.load (fixed)")
    assert deployment.status("v", 51) == ("healthy",)


def test_a_sensor_on_a_task_that_a_repair_left_blocked_is_no_cause(deployment):
    deployment.send(daily(0), waiting(0, "COMPLETE", "sum"), daily(1, "FAIL"))
    deployment.send(daily(1, time=24.5, cleared=1, only="load"), waiting(1, "FAIL", "sum"))
    assert deployment.status("out", 27) == ("broken", "failed d.load (fixed)")


def test_a_blocker_of_a_day_that_has_been_loaded_since_is_no_cause_of_a_later_one(deployment):
    order = {"first": ["second"], "second": ["load"], "load": []}

    def day(number, failing=None, time=None, **options):
        time, states = time or 24 * number, {}
        dag = DagRun("d", time, order, due=24 * number, timetable=DAILY, **options)
        for step, task in enumerate(order, 1):
            states[task] = (
                "upstream_failed" if failing in states else "failed" if task == failing else "success"
            )
            if states[task] != "upstream_failed":
                tables, sql = (["raw"], replacing("raw", number)) if task == "load" else ([], None)
                dag.task(
                    task, time + step / 20, [], tables, "FAIL" if task == failing else "COMPLETE", sql=sql
                )
        return dag.end(time + 0.3, **states)

    deployment.send(day(0), day(1, "second"), day(2, "first"), day(1, time=50, cleared=1))
    assert deployment.status("raw", 51) == ("broken", "failed d.first")


def test_a_table_behind_a_sensor_lists_every_day_that_blocked_it_and_is_still_missing(deployment):
    deployment.send(daily(0), waiting(0, "COMPLETE"))
    deployment.send(daily(1, "FAIL"), waiting(1, "FAIL"), daily(2, "FAIL"), waiting(2, "FAIL"))
    assert open_days(deployment, "out", 51) == [1, 2]
    deployment.send(daily(2, time=52, cleared=1))
    assert (deployment.status("out", 53), open_days(deployment, "out", 53)) == (
        ("broken", "failed d.load"),
        [1],
    )


def test_and_every_day_that_a_pause_left_out(deployment):
    deployment.send(daily(0), waiting(0, "COMPLETE"), waiting(1, "FAIL"), waiting(2, "FAIL"))
    assert open_days(deployment, "out", 51) == [1, 2]
    deployment.send(daily(2, time=52))
    assert (deployment.status("out", 53), open_days(deployment, "out", 53)) == (("broken", "missed d"), [1])


def test_a_build_in_the_middle_of_a_catch_up_lacks_the_day_that_came_last(deployment):
    deployment.send(daily(0), daily(2, time=50), run(50.5, "copy", ["raw"], ["copy"]), daily(1, time=51))
    assert deployment.status("copy", 52) == ("broken", "missed d (fixed)")
    deployment.send(run(53, "copy", ["raw"], ["copy"]))
    assert deployment.status("copy", 54) == ("healthy",)


@pytest.mark.parametrize("order", [ORDER, {"load": []}])
@pytest.mark.parametrize("heard", [0, 1])
def test_a_map_index_that_died_in_the_queue_keeps_its_day_open(deployment, order, heard):
    def mapped(day, indexes, time=None, is_done=True, **options):
        time = time or 24 * day
        dag = DagRun("d", time, order, due=24 * day, timetable=DAILY, **options)
        for index in indexes:
            dag.task("load", time + 0.1, [], ["raw"], index=index, sql=replacing("raw", day))
        if is_done and "sum" in order:
            dag.task("sum", time + 0.2, ["raw"], ["mart"], sql=replacing("mart", day, "raw"))
        states = {"load": "success"} | (
            {"sum": "success" if is_done else "upstream_failed"} if "sum" in order else {}
        )
        return dag.end(time + 0.3, "COMPLETE" if is_done else "FAIL", **states)

    table = "mart" if "sum" in order else "raw"
    deployment.send(mapped(0, [0, 1]), mapped(1, [heard], is_done=False), mapped(2, [0, 1]))
    assert deployment.status("raw", 49) == deployment.status(table, 49) == ("broken", "failed d.load")
    assert (plan(deployment, table, 49), len(deployment.sweep(49))) == ([("d.load", ds(1))], 1)
    deployment.send(mapped(1, [], time=50, is_done=False, cleared=1))
    assert open_days(deployment, "raw", 51) == [1]
    deployment.send(mapped(1, [1 - heard], time=52, cleared=2))
    assert deployment.status(table, 53) == ("healthy",)


@pytest.mark.parametrize("is_partitioned", [True, False])
def test_of_two_tasks_that_blocked_a_day_the_one_that_was_rerun_is_no_cause(deployment, is_partitioned):
    def day(number, time=None, cleared=0, **ends):
        time, order = time or 24 * number, {"one": ["load"], "two": ["load"], "load": []}
        dag = DagRun("d", time, order, due=24 * number, timetable=DAILY, cleared=cleared)
        for task, end in ends.items():
            dag.task(task, time + 0.1, [], [task], end, sql=replacing(task, number * is_partitioned))
        return dag

    done = dict.fromkeys(("one", "two", "load"), "COMPLETE")
    for number in (0, 2) if is_partitioned else (0,):
        deployment.send(day(number, **done).end(24 * number + 1, **dict.fromkeys(done, "success")))
    rerun = 50 if is_partitioned else 30
    deployment.send(
        day(1, one="FAIL", two="FAIL").end(25, one="failed", two="failed", load="upstream_failed")
    )
    deployment.send(
        day(1, rerun, 1, one="COMPLETE").end(rerun + 1, one="success", two="failed", load="upstream_failed")
    )
    assert deployment.status("load", rerun - 1) == ("broken", "failed d.one", "failed d.two")
    assert deployment.status("load", rerun + 2) == ("broken", "failed d.two")


def test_a_late_run_that_failed_is_the_only_cause_for_who_read_after_the_next(deployment):
    deployment.send(daily(0), daily(1, "FAIL", time=30), daily(2), run(50, "copy", ["raw"], ["copy"]))
    deployment.send(daily(1, time=51, cleared=1))
    assert deployment.status("copy", 52) == ("broken", "failed d.load (fixed)")


def skipped(day, how="gate", time=None, **options):
    """By a short circuit before it, or by `load` itself, which then ends as if it had succeeded."""
    time = time or 24 * day
    dag = DagRun("d", time, ORDER | {"gate": ["load"]}, due=24 * day, timetable=DAILY, **options).task(
        "gate", time
    )
    if how == "itself":
        dag.task("load", time + 0.1, ["src"], ["raw"], sql=replacing("raw", day))
    return dag.end(time + 0.3, gate="success", load="skipped", sum="skipped")


@pytest.mark.parametrize("how", ["gate", "itself"])
def test_a_skipped_day_is_a_risk_until_it_is_loaded_and_alerts_nobody(deployment, how):
    deployment.send(daily(0), skipped(1, how), daily(2), run(50, "whole", ["mart"], ["copy"]))
    for table in ("raw", "mart"):
        assert deployment.status(table, 51) == ("at_risk", "skipped d.load")
        assert (open_days(deployment, table, 51), plan(deployment, table, 51)) == ([1], [("d.load", ds(1))])
    assert (deployment.sweep(51), deployment.status("copy", 51)) == ([], ("healthy",))
    deployment.send(daily(1, time=52, cleared=1))
    assert deployment.status("raw", 53) == deployment.status("mart", 53) == ("healthy",)


def test_a_skipped_day_can_be_accepted(deployment):
    deployment.send(daily(0), skipped(1), daily(2))
    deployment.accept("mart", 50, interval=ds(1))
    assert deployment.status("raw", 51) == deployment.status("mart", 51) == ("healthy",)


def test_a_failed_day_whose_rerun_skips_itself_is_still_not_loaded(deployment):
    deployment.send(daily(0), daily(1, "FAIL"), skipped(1, "itself", 30, cleared=1), daily(2))
    assert deployment.status("raw", 49) == ("at_risk", "skipped d.load")


def test_a_skip_takes_nothing_from_a_day_that_was_loaded(deployment):
    deployment.send(daily(0), daily(1), skipped(1, time=30, cleared=1), daily(2))
    assert deployment.status("raw", 49) == ("healthy",)


@pytest.mark.parametrize(("days", "still_open"), [([1, 2, 3, 5], [1, 2, 3, 5]), ([1, 3, 5], [])])
def test_a_job_that_is_skipped_as_a_routine_lacks_nothing(deployment, days, still_open):
    deployment.send(*(skipped(day) if day in days else daily(day) for day in range(7)))
    assert open_days(deployment, "raw", 145) == still_open
    prune_events(deployment.store, deployment.settings, at(145), timedelta(hours=2))
    assert open_days(deployment, "raw", 145) == still_open


def test_the_days_since_a_failure_share_one_parse_of_their_sql(deployment):
    deployment.send(daily(200), daily(201, "FAIL"), *map(daily, range(202, 207)))
    before = parse_sql.cache_info().misses
    assert open_days(deployment, "raw", 24 * 206 + 1) == [201]
    assert parse_sql.cache_info().misses - before <= 2


def awaiting_retry(time, timetable=DAILY, tries=(1, 1), end="FAIL"):
    dag = DagRun("d", time, {"load": []}, timetable=timetable)
    return dag.task("load", time + 0.01, [], ["raw"], end, tries, sql=f"call load('{at(time).isoformat()}')")


def test_an_interval_whose_retry_never_comes_alerts_though_later_ones_load(deployment):
    often = DAILY | {"expression": "*/30 * * * *"}
    loads = [
        awaiting_retry(time, often, end="COMPLETE").end(time + 0.1, load="success") for time in (0.5, 1.5, 2)
    ]
    deployment.send(*loads[:2], awaiting_retry(1, often).events)
    assert deployment.sweep(1.7) == []
    deployment.send(loads[2])
    assert [message["event"] for message in deployment.sweep(2.02) + deployment.sweep(2.2)] == ["opened"]


def test_a_retry_that_only_its_dag_run_tells_of_is_a_risk(deployment):
    deployment.send(awaiting_retry(0).end(0.5, load="success"))
    deployment.send(awaiting_retry(24, end="COMPLETE").end(24.5, load="success"))
    assert deployment.status("raw", 1)[0] == deployment.status("raw", 25)[0] == "at_risk"
