"""Partitioned jobs that read several intervals of their input. Day N is due at hour 24 N."""

import random
from datetime import timedelta

import pytest

from lineage.graph.lookup import find_dataset
from lineage.graph.sql_spans import dates_in
from lineage.retention import prune_events
from lineage.status.propagate import upstream_reads
from lineage.status.versions import version_of
from tests.support.airflow import DAILY, DagRun
from tests.support.events import at


def ds(day):
    return at(24 * day).date().isoformat()


def build(table, day, sql, sources=(), end="COMPLETE", time=None, cron="0 {} * * *"):
    """Each table has a DAG of its own, an hour after that of its input."""
    hour = ("raw", "sums", "export").index(table)
    due, timetable = 24 * day + hour, DAILY | {"expression": cron.format(hour)}
    dag = DagRun(table, time or due, {"t": []}, due=due, timetable=timetable, cleared=int(bool(time)))
    dag.task("t", (time or due) + 0.1, sources, [table], end, sql=sql)
    return dag.end((time or due) + 0.2, t="failed" if end == "FAIL" else "success")


def load(day, end="COMPLETE", time=None, lag=0):
    sql = f"delete from raw where d = '{ds(day - lag)}'; insert into raw select * from src"
    return build("raw", day, sql, end=end, time=time)


def summing(where, table="sums", source="raw"):
    clear = f"delete from {table} where d = '{{0}}'"
    return f"{clear}; insert into {table} select '{{0}}', sum(x) from {source} where {where}"


def sums(day, sql, table="sums", source="raw", **options):
    """In the SQL, `{N}` is the date N days back."""
    return build(table, day, sql.format(*(ds(day - back) for back in range(8))), [source], **options)


def history(sql, lag=0, days=6):
    """The load of day 1 fails."""
    loads = [load(day, "FAIL" if day == 1 else "COMPLETE", lag=lag) for day in range(days)]
    return [*loads, *(sums(day, sql) for day in range(days))]


def plan(deployment, table, time):
    days = {ds(day): day for day in range(30)}
    steps = deployment.trace(table, time).rerun
    return [(step.job.name[:-2], days[(step.command or step.note).split()[-2][:10]]) for step in steps]


THREE_DAYS = summing("d between '{2}' and '{0}'")


def test_every_day_of_a_trailing_window_is_rerun_before_it_is_healthy(deployment):
    events = [event for run in history(THREE_DAYS) for event in run]
    random.Random(0).shuffle(events)
    deployment.send(events)
    assert plan(deployment, "sums", 123) == [("raw", 1), ("sums", 1), ("sums", 2), ("sums", 3)]
    deployment.send(load(1, time=124), sums(1, THREE_DAYS, time=125), sums(3, THREE_DAYS, time=126))
    assert deployment.status("sums", 127) == ("broken", "failed raw.t (fixed)")
    assert plan(deployment, "sums", 127) == [("sums", 2)]
    deployment.send(sums(2, THREE_DAYS, time=128))
    assert deployment.status("sums", 129) == ("healthy",)


def test_a_day_that_was_built_after_the_repair_is_not_rerun(deployment):
    deployment.send(*history(THREE_DAYS, days=3), load(1, time=60), load(3), sums(3, THREE_DAYS))
    assert plan(deployment, "sums", 75) == [("sums", 1), ("sums", 2)]


@pytest.mark.parametrize(
    ("sql", "lag", "days"),
    [
        (summing("d > date '{0}' - interval '3 days' and d <= '{0}'"), 0, [1, 2, 3]),
        ("insert into sums select max(d), sum(x) from raw where d between '{2}' and '{0}'", 0, [1, 2, 3]),
        (
            "insert into sums (month, d, x) select date_trunc('month', date '{0}'), '{0}', sum(x) from raw "
            "where d between date_trunc('month', date '{0}') and '{0}' on conflict (d) do update set x = 1",
            0,
            [1, 2, 3, 4, 5],
        ),
        (summing("d in ('{0}', '{3}')"), 0, [1, 4]),
        (summing("sold_at > '{2}' and sold_at < date '{0}' + 1"), 0, [1, 2, 3]),
        (summing("timestamp '{2} 00:00:00' < sold_at and sold_at < date '{0}' + 1"), 0, [1, 2, 3]),
        (summing("sold_at::date > '{2}' and sold_at::date <= '{0}'"), 0, [1, 2]),
        (summing("d <= '{0}'"), 0, [1, 2, 3, 4, 5]),
        (summing("d >= '{3}' and d < '{0}'"), 1, [1, 2, 3]),
        (summing("d = '{1}'"), 1, [1]),
        (summing("d = '{0}' and joined >= '{6}'"), 0, [1]),
        (summing("d between '{2}' and '{0}' and joined = '{0}'"), 0, [1, 2, 3]),
        (
            "insert into sums select '{0}', sum(x) from raw where d between '{2}' and '{0}'; "
            "delete from sums where d < '{7}'",
            0,
            [1, 2, 3],
        ),
        (summing("d = '{0}' and id in (select id from other where d between '{6}' and '{0}')"), 0, [1]),
        (summing("d <= '{0}' and d > (select max(d) from sums)"), 0, [1]),
    ],
)
def test_the_sql_says_which_days_read_the_missing_one(deployment, sql, lag, days):
    deployment.send(*history(sql, lag), load(1, time=124, lag=lag))
    assert plan(deployment, "sums", 125) == [("sums", day) for day in days]


@pytest.mark.parametrize(
    "sql",
    [
        "merge into sums using (select * from raw where d between '{2}' and '{0}') new on sums.id = new.id "
        "when matched then update set x = new.x",
        "delete from sums where d between '{2}' and '{0}'; "
        "insert into sums select d, sum(x) from raw where d between '{2}' and '{0}' group by d",
        "delete from sums where month = date_trunc('month', date '{0}'); insert into sums "
        "select sum(x) from raw where d between date_trunc('month', date '{0}') and '{0}'",
    ],
    ids=["merged", "rolling", "month to date"],
)
def test_of_runs_that_write_the_same_rows_only_the_last_counts(deployment, sql):
    deployment.send(*history(sql, days=3))
    assert plan(deployment, "sums", 51) == [("raw", 1), ("sums", 2)]
    deployment.send(load(1, time=60), load(3), sums(3, sql))
    assert deployment.status("sums", 75) == ("healthy",)


def test_what_was_built_on_the_later_days_is_rerun_too(deployment):
    copy = summing("d = '{0}'", "export", "sums")
    deployment.send(*history(THREE_DAYS), *(sums(day, copy, "export", "sums") for day in range(6)))
    deployment.send(load(1, time=124))
    assert plan(deployment, "export", 125) == [
        (table, day) for table in ("sums", "export") for day in (1, 2, 3)
    ]
    deployment.send(*(sums(day, THREE_DAYS, time=125 + day) for day in (1, 2, 3)))
    deployment.send(sums(1, copy, "export", "sums", time=130))
    assert plan(deployment, "export", 131) == [("export", 2), ("export", 3)]


@pytest.mark.parametrize(("missing", "weeks"), [(3, [7]), (7, [7, 14])])
def test_a_weekly_sum_is_rerun_for_the_week_that_holds_the_day(deployment, missing, weeks):
    sql, cron = summing("d >= '{7}' and d < '{0}'"), f"0 {{}} * * {at(0).isoweekday()}"
    deployment.send(*(load(day, "FAIL" if day == missing else "COMPLETE") for day in range(15)))
    deployment.send(*(sums(day, sql, cron=cron) for day in (0, 7, 14)), load(missing, time=340))
    assert plan(deployment, "sums", 341) == [("sums", day) for day in weeks]


@pytest.mark.parametrize(
    ("where", "hours"),
    [
        ("d = '{day}' and h = {hour}", [6]),
        ("t >= timestamp '{now}' - interval '1 hour' and t < '{now}'", [6]),
        ("t >= timestamp '{now}' - interval '3 hours' and t < '{now}'", [6, 7, 8]),
    ],
)
def test_hours_are_told_apart(deployment, where, hours):
    for hour in range(4, 11):
        dates = {"day": ds(0), "hour": hour, "now": at(hour).isoformat()}
        own = "d = '{day}' and h = {hour}" if "{day}" in where else "t = '{now}'"
        for table, source, start in (("raw", [], hour), ("sums", ["raw"], hour + 0.5)):
            end = "FAIL" if (table, hour) == ("raw", 6) else "COMPLETE"
            sql = summing(where).replace("d = '{0}'", own).replace("'{0}', ", "") if source else None
            dag = DagRun(table, start, {"t": []}, due=hour, timetable=DAILY | {"expression": "0 * * * *"})
            bash = f"load {dates['now']}"
            dag.task("t", start + 0.1, source, [table], end, sql=sql and sql.format(**dates), bash=bash)
            deployment.send(dag.end(start + 0.2, t="failed" if end == "FAIL" else "success"))
    steps = deployment.trace("sums", 10.9).rerun[1:]
    assert [int(step.command.split()[-2][11:13]) for step in steps] == hours


def test_loads_and_readers_of_a_timestamp_may_both_leave_out_the_first_instant(deployment):
    for day in range(6):
        sql = f"delete from raw where sold_at > '{ds(day - 1)}' and sold_at <= '{ds(day)}'"
        deployment.send(build("raw", day, sql, end="FAIL" if day == 1 else "COMPLETE"))
        deployment.send(sums(day, summing("sold_at > '{3}' and sold_at <= '{0}'")))
    assert plan(deployment, "sums", 123) == [("raw", 1), ("sums", 1), ("sums", 2), ("sums", 3)]


def retried(day, time, end="COMPLETE"):
    """Its first try fails, and the second comes at that time, if at all."""
    dag = DagRun("raw", 24 * day, {"t": []}, timetable=DAILY)
    sql = f"delete from raw where d = '{ds(day)}'; insert into raw select * from src"
    dag.task("t", 24 * day + 0.1, [], ["raw"], "FAIL", tries=(1, 1), sql=sql)
    if time is None:
        return dag.events
    dag.task("t", time, [], ["raw"], end, tries=(2, 1), sql=sql)
    return dag.end(time + 0.1, t="failed" if end == "FAIL" else "success")


@pytest.mark.parametrize(
    ("time", "end", "steps"),
    [
        (24.5, "COMPLETE", []),
        (26, "COMPLETE", [("sums", 1)]),
        (52, "COMPLETE", [("sums", 1), ("sums", 2)]),
        (52, "FAIL", [("raw", 1), ("sums", 1), ("sums", 2), ("sums", 3)]),
        (None, None, [("raw", 1), ("sums", 1), ("sums", 2), ("sums", 3)]),
    ],
)
def test_a_day_that_waits_for_a_retry_is_missing_for_its_readers(deployment, time, end, steps):
    runs = history(THREE_DAYS, days=5)
    runs[1] = retried(1, time, end)
    deployment.send(*runs)
    assert plan(deployment, "sums", 99) == steps


def test_so_is_one_that_the_next_interval_overtakes_within_the_hour(deployment):
    every = DAILY | {"expression": "*/15 * * * *"}
    for time in (1, 1.25, 1.5, 1.75, 2):
        own = f"t = '{at(time).isoformat()}'"
        raw, sql = DagRun("raw", time, {"t": []}, timetable=every), f"delete from raw where {own}"
        if waits := time == 1.25:
            raw.task("t", time + 0.01, [], ["raw"], "FAIL", tries=(1, 1), sql=sql)
        raw.task("t", time + 0.01 + 0.4 * waits, [], ["raw"], tries=(1 + waits, 1), sql=sql)
        read = f"t between '{at(time - 0.5).isoformat()}' and '{at(time).isoformat()}'"
        total = DagRun("sums", time + 0.1, {"t": []}, due=time, timetable=every)
        sql = f"delete from sums where {own}; insert into sums select '{at(time)}', 1 from raw where {read}"
        total.task("t", time + 0.1, ["raw"], ["sums"], sql=sql)
        deployment.send(raw.end(time + 0.05 + 0.4 * waits, t="success"), total.end(time + 0.15, t="success"))
    assert [step.command.split()[-2][11:16] for step in deployment.trace("sums", 2.2).rerun] == [
        "01:15",
        "01:30",
    ]


def test_a_run_that_sent_no_sql_read_the_same_span_as_the_others(deployment):
    runs = history(THREE_DAYS)
    runs[8] = build("sums", 2, None, ["raw"])
    deployment.send(*runs, load(1, time=124))
    assert plan(deployment, "sums", 125) == [("sums", day) for day in (1, 2, 3)]


def test_retention_keeps_the_days_that_wait_for_a_rerun(deployment):
    deployment.send(*history(THREE_DAYS, days=25), load(1, time=124), sums(1, THREE_DAYS, time=125))
    deployment.sweep(580)
    prune_events(deployment.store, deployment.settings, at(580), timedelta(days=7))
    assert plan(deployment, "sums", 580) == [("sums", 2), ("sums", 3)]


def test_a_sweep_keeps_one_incident_open_until_the_last_day_is_rerun(deployment):
    deployment.send(*history(THREE_DAYS))
    told = [[message["event"] for message in deployment.sweep(123)]]
    deployment.send(load(1, time=124))
    for day in (1, 2, 3):
        deployment.send(sums(day, THREE_DAYS, time=124 + day))
        told.append(
            [message["event"] for message in deployment.sweep(124.5 + day) if message["event"] != "updated"]
        )
    assert told == [["opened"], [], [], ["resolved"]]


RUNNING = summing("d = '{0}'").replace("sum(x)", "sum(x) + (select x from sums where d = '{1}')")


def test_a_running_total_stays_wrong_until_each_later_day_is_rerun_in_order(deployment):
    deployment.send(*history(RUNNING, days=4), load(1, time=80), load(4), sums(4, RUNNING))
    assert plan(deployment, "sums", 99) == [("sums", day) for day in (1, 2, 3, 4)]
    deployment.send(sums(2, RUNNING, time=100))
    assert plan(deployment, "sums", 101) == [("sums", day) for day in (1, 2, 3, 4)]
    for day in (1, 2, 3, 4):
        assert deployment.status("sums", 100.5 + day) == ("broken", "failed raw.t (fixed)")
        assert plan(deployment, "sums", 100.5 + day) == [("sums", later) for later in range(day, 5)]
        deployment.send(sums(day, RUNNING, time=101 + day))
    assert deployment.status("sums", 106) == ("healthy",)


def test_what_was_built_on_a_running_total_is_rerun_too(deployment):
    copy = summing("d = '{0}'", "export", "sums")
    deployment.send(*history(RUNNING, days=3), load(1, time=60), load(3), sums(3, RUNNING))
    deployment.send(*(sums(day, copy, "export", "sums") for day in range(4)))
    deployment.send(*(sums(day, RUNNING, time=75 + day) for day in (1, 2, 3)))
    assert plan(deployment, "export", 80) == [("export", day) for day in (1, 2, 3)]


@pytest.mark.parametrize("is_dated", [True, False])
def test_a_running_total_that_was_blocked_for_a_day_is_rerun_from_that_day(deployment, is_dated):
    def both(day, end="COMPLETE", time=None):
        start = time or 24 * day
        dag = DagRun(
            "d", start, {"a": ["b"], "b": []}, due=24 * day, timetable=DAILY, cleared=int(bool(time))
        )
        sql = f"delete from raw where d = '{ds(day)}'" if is_dated else None
        dag.task("a", start + 0.1, [], ["raw"], end, sql=sql)
        if end == "FAIL":
            return dag.end(start + 0.3, a="failed", b="upstream_failed")
        dag.task("b", start + 0.2, ["raw", "sums"], ["sums"], sql=RUNNING.format(ds(day), ds(day - 1)))
        return dag.end(start + 0.3, a="success", b="success")

    deployment.send(both(0), both(1, "FAIL"), both(2), both(3))
    assert [day for _, day in plan(deployment, "sums", 74)] == [1, 2, 3]
    deployment.send(both(1, time=75))
    assert plan(deployment, "sums", 76) == [("d", 2), ("d", 3)]
    deployment.send(both(2, time=77), both(3, time=78))
    assert deployment.status("sums", 79) == ("healthy",)


def test_a_load_that_leaves_out_the_rows_it_has_is_no_running_total(deployment):
    sql = summing("d = '{0}' and id not in (select id from sums where d >= '{3}')")
    deployment.send(*history(sql), load(1, time=124))
    assert plan(deployment, "sums", 125) == [("sums", 1)]


def test_retention_keeps_the_load_that_a_running_total_went_wrong_in(deployment):
    deployment.send(*history(RUNNING, days=3), load(1, time=60), sums(1, RUNNING, time=61))
    deployment.send(*(run for day in range(3, 25) for run in (load(day), sums(day, RUNNING))))
    deployment.sweep(580)
    prune_events(deployment.store, deployment.settings, at(580), timedelta(days=7))
    assert plan(deployment, "sums", 580) == [("sums", day) for day in range(2, 25)]


def test_a_sweep_keeps_a_running_total_open_until_its_last_day_is_rerun(deployment):
    deployment.send(*history(RUNNING, days=3))
    deployment.sweep(52)
    deployment.send(load(1, time=60), load(3), sums(3, RUNNING))
    for day in (1, 2, 3):
        deployment.send(sums(day, RUNNING, time=75 + day))
        told = [message["event"] for message in deployment.sweep(75.5 + day)]
        assert ("resolved" in told) == (day == 3)


def failed_total(days=4):
    """The total's own task fails on day 1."""
    totals = (sums(day, RUNNING, end="FAIL" if day == 1 else "COMPLETE") for day in range(days))
    return [*map(load, range(days)), *totals]


def test_a_running_total_whose_own_task_failed_is_rerun_from_that_day(deployment):
    copy = summing("d = '{0}'", "export", "sums")
    deployment.send(*failed_total(), *(sums(day, copy, "export", "sums") for day in range(4)))
    told = [message["event"] for message in deployment.sweep(75)]
    assert "added to the total" not in deployment.trace("sums", 75).causes[0].message
    deployment.send(sums(2, RUNNING, time=76))
    steps = [(table, day) for table in ("sums", "export") for day in (1, 2, 3)]
    for done, (table, day) in enumerate(steps):
        assert plan(deployment, "export", 77 + done) == steps[done:]
        assert "resolved" not in told
        rerun = (RUNNING,) if table == "sums" else (copy, "export", "sums")
        deployment.send(sums(day, *rerun, time=77.1 + done))
        told += [message["event"] for message in deployment.sweep(77.5 + done)]
    assert [event for event in told if event != "updated"] == ["opened", "resolved"]
    assert deployment.status("export", 84) == ("healthy",)


def test_a_running_total_with_two_causes_is_rerun_in_order(deployment):
    runs = history(RUNNING, days=5)
    runs[8] = sums(3, RUNNING, end="FAIL")
    deployment.send(*runs)
    assert plan(deployment, "sums", 99) == [("raw", 1), *(("sums", day) for day in (1, 2, 3, 4))]


def test_a_failed_rerun_leaves_the_later_totals_right(deployment):
    deployment.send(*(run for day in range(3) for run in (load(day), sums(day, RUNNING))))
    deployment.send(sums(1, RUNNING, end="FAIL", time=30), sums(1, RUNNING, time=55))
    assert deployment.status("sums", 56) == ("healthy",)


@pytest.mark.parametrize("job", ["raw.t", "sums.t"])
def test_accepting_the_missing_day_ends_it_for_the_later_totals(deployment, job):
    deployment.send(*(history(RUNNING, days=4) if job == "raw.t" else failed_total()))
    deployment.accept(job, 75, interval=at(24 + (job == "sums.t")).isoformat())
    deployment.send(load(4), sums(4, RUNNING))
    assert deployment.status("sums", 99) == ("healthy",)


@pytest.mark.parametrize("sql", [summing("d <= '{0}'"), RUNNING], ids=["cumulative", "running"])
def test_a_daily_reader_goes_through_only_the_loads_near_its_day(deployment, sql):
    copy = summing("d = '{0}'", "export", "sums")
    deployment.send(*history(sql, days=15), sums(7, copy, "export", "sums", time=340))
    with deployment.snapshot(341) as snapshot:
        reads = upstream_reads(snapshot, find_dataset(snapshot, "export"))
        read = next(read for read in reads if read.window)
        assert 1 <= len(version_of(snapshot, read).partitions) <= 9


def test_a_running_total_carries_a_day_that_reached_it_through_another_dag(deployment):
    total = RUNNING.replace("sums", "export").replace("raw", "sums")
    deployment.send(*history(summing("d = '{0}'"), days=4))
    deployment.send(*(sums(day, total, "export", "sums") for day in range(4)))
    assert plan(deployment, "export", 75) == [
        ("raw", 1),
        ("sums", 1),
        *(("export", day) for day in (1, 2, 3)),
    ]


def test_no_dates_are_read_from_sql_until_an_interval_is_missing(deployment):
    deployment.send(*(run for day in range(3) for run in (load(day), sums(day, RUNNING))))
    before = dates_in.cache_info()
    deployment.sweep(51)
    assert deployment.status("sums", 51) == ("healthy",)
    assert dates_in.cache_info() == before
