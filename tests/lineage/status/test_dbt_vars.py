"""dbt from cron, with the day to load in its --vars."""

from datetime import UTC, datetime

import pytest

from lineage.producers.dbt.rerun import OLDER_DAY
from lineage.producers.dbt.variables import named_days
from tests.support.dbt import Project
from tests.support.events import NAMESPACE

BY_DAY = "select * from db.marts.stg where day = '{day}'"
DAILY_FAILS = {"stg": 10, "daily": "error", "report": "skipped"}
STG_FAILS = {"stg": "error", "daily": "skipped", "report": "skipped"}


@pytest.fixture
def build(deployment, tmp_path):
    def invoke(time, day, results=None, sql=BY_DAY, staging="select 1", **options):
        project = Project("artifacts", tmp_path, stg=["sales"], daily=["stg"], report=["daily"])
        project.models = {"daily": ("incremental", sql), "stg": ("view", staging)}
        variables = day if isinstance(day, dict) else {"day": f"2026-09-{day}"}
        deployment.send(project.invoke(time, results, vars=variables, **options))

    return invoke


def commands(deployment, table, time):
    return [step.command.partition(";")[0] for step in deployment.trace(table, time).rerun]


def rerun(models, day):
    return f"""dbt build --select {models} --vars '{{"day": "2026-09-{day}"}}'"""


def test_a_failed_day_stays_missing_until_it_is_built(deployment, build):
    build(0, 10)
    build(24, 11, DAILY_FAILS)
    build(48, 12)
    assert deployment.status("report", 49) == ("broken", "failed model.shop.daily")
    assert commands(deployment, "report", 49) == [rerun("daily", 11), rerun("report", 12)]
    build(50, 11, {"stg": 10})
    assert deployment.status("daily", 51) == ("broken", "failed model.shop.daily")
    build(52, 11)
    assert deployment.status("report", 53) == ("healthy",)


def test_a_day_on_which_its_input_failed_is_missing_too(deployment, build):
    build(0, 10)
    build(24, 11, STG_FAILS)
    assert commands(deployment, "report", 25)[-1] == rerun("report", 11)
    build(48, 12)
    assert deployment.status("stg", 49) == ("healthy",)
    assert commands(deployment, "daily", 49) == [rerun("stg", 11), rerun("daily", 11)]
    build(50, 11, {"stg": 10})
    assert commands(deployment, "daily", 51) == [rerun("daily", 11)]


def test_so_is_a_day_on_which_dbt_built_nothing(deployment, build):
    build(0, 10)
    build(24, 11, {}, fails=True)
    build(48, 12)
    assert deployment.status("daily", 49) == ("broken", "failed dbt-run-shop")
    build(50, 11)
    assert deployment.status("daily", 51) == ("healthy",)


def test_a_full_refresh_closes_the_day(deployment, build):
    build(0, 10)
    build(24, 11, DAILY_FAILS)
    build(48, 12, full_refresh=True)
    assert deployment.status("report", 49) == ("healthy",)


@pytest.mark.parametrize(
    ("sql", "partitioned", "status"),
    [("select 1", None, "healthy"), ("select 1", True, "broken"), (BY_DAY, False, "healthy")],
)
def test_the_sql_or_the_config_says_whether_a_model_loads_by_day(deployment, build, sql, partitioned, status):
    said = [{"namespace": NAMESPACE, "name": "model.shop.daily", "partitioned": partitioned}]
    deployment.configure(jobs=[] if partitioned is None else said)
    for time, day, results in ((0, 10, None), (24, 11, DAILY_FAILS), (48, 12, None)):
        build(time, day, results, sql)
    assert deployment.status("daily", 49)[0] == status


def test_a_date_that_never_changes_keeps_nothing_open_and_misses_no_run(deployment, build):
    deployment.configure(jobs=[{"namespace": NAMESPACE, "name": "dbt-run-shop", "schedule": "0 0 * * *"}])
    for day in range(6):
        build(24 * day, "01", DAILY_FAILS if day == 2 else None)
    assert deployment.status("report", 130) == ("healthy",)
    assert not deployment.missed(130)
    assert "dbt-run-shop" in deployment.missed(160)


def test_the_rerun_of_an_older_day_warns_that_a_merge_may_put_older_values_back(deployment, build):
    build(0, 10)
    build(24, 11, DAILY_FAILS)
    assert [step.note for step in deployment.trace("daily", 25).rerun] == [None]
    build(48, 12)
    assert [step.note for step in deployment.trace("daily", 49).rerun] == [OLDER_DAY]


@pytest.mark.parametrize("results", [DAILY_FAILS, STG_FAILS])
def test_the_date_may_be_in_a_staging_model_which_is_then_built_again_first(deployment, build, results):
    for time, day, outcome in ((0, 10, None), (24, 11, results), (48, 12, None)):
        build(time, day, outcome, "select * from db.marts.stg", staging="select '{day}'")
    assert deployment.status("daily", 49)[0] == "broken"
    assert commands(deployment, "daily", 49) == [rerun("stg", 11), rerun("daily", 11)]
    build(50, 11, None, "select * from db.marts.stg", staging="select '{day}'")
    assert deployment.status("report", 51) == ("healthy",)


@pytest.mark.parametrize("results", [DAILY_FAILS, STG_FAILS])
@pytest.mark.parametrize(
    ("before", "failed", "after", "status"),
    [
        ((10, 13), (11, 14), [(12, 15)], "healthy"),
        ((10, 11), (11, 12), [(12, 13)], "broken"),
        ((10, 11), (11, 12), [(12, 13), (10, 15)], "healthy"),
        ((10, 11), (11, 19), [(18, 19)], "broken"),
        ((10, 11), (11, 19), [(11, 12)], "broken"),
        ((10, 11), (11, 19), [(11, 15), (15, 19)], "healthy"),
    ],
)
def test_a_failed_range_closes_once_loads_cover_it(deployment, build, before, failed, after, status, results):
    for index, (start, end) in enumerate([before, failed, *after]):
        days = {"start_day": f"2026-09-{start}", "end_day": f"2026-09-{end}"}
        build(24 * index, days, results if index == 1 else None, "select '{start_day}', '{end_day}'")
    assert deployment.status("report", 24 * index + 1)[0] == status


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("{day: 2026-10-11}", (11, 12)),
        ('{"date_from": "2026-10-05", "date_to": "20261012"}', (5, 12)),
        ("{start: 2026-10-11, end: 2026-10-11}", (11, 12)),
        ("{start_date: 2020-01-01, run_date: '2026-10-11', fiscal_year_end: 2027-03-31}", (11, 12)),
        ('{"now": "2026-10-11T03:00:00", "at": "2026-10-11 03:00"}', None),
        ('{"day": "2026-13-11", "id": 120261011, "version": "1.20261011"}', None),
    ],
)
def test_the_days_that_variables_name(text, days):
    found = named_days(text, datetime(2026, 10, 12, tzinfo=UTC))
    assert (found and (found.start.day, found.end.day)) == days


def test_a_day_that_a_test_blocked_is_the_only_one_to_build_again(deployment, build):
    build(0, 10, tests={"stg": "pass"})
    build(24, 11, STG_FAILS | {"stg": 10}, tests={"stg": "fail"})
    build(48, 12, tests={"stg": "pass"})
    assert commands(deployment, "daily", 49) == [rerun("unique_stg", 11), rerun("daily", 11)]
