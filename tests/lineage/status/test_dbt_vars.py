"""dbt from cron, with the day to load in its --vars."""

from datetime import UTC, datetime

import pytest

from lineage.producers.logical_dates import last_day_in
from tests.support.dbt import Project
from tests.support.events import NAMESPACE

BY_DAY = "select * from db.marts.stg where day = '{day}'"
DAILY_FAILS = {"stg": 10, "daily": "error", "report": "skipped"}
STG_FAILS = {"stg": "error", "daily": "skipped", "report": "skipped"}


@pytest.fixture
def build(deployment, tmp_path):
    def invoke(time, day, results=None, sql=BY_DAY, **options):
        project = Project(
            "artifacts", tmp_path, {"daily": sql}, stg=["sales"], daily=["stg"], report=["daily"]
        )
        deployment.send(project.invoke(time, results, vars={"day": f"2026-10-{day}"}, **options))

    return invoke


def commands(deployment, table, time):
    return [step.command.partition(";")[0] for step in deployment.trace(table, time).rerun]


def rerun(models, day):
    return f"""dbt build --select {models} --vars '{{"day": "2026-10-{day}"}}'"""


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


@pytest.mark.parametrize(
    ("text", "day"),
    [
        ("{day: 2026-10-11}", 11),
        ('{"from": "2026-10-11", "to": "20261012"}', 12),
        ('{"now": "2026-10-11T03:00:00", "at": "2026-10-11 03:00"}', None),
        ('{"day": "2026-13-11", "id": 120261011, "version": "1.20261011"}', None),
    ],
)
def test_only_whole_dates_name_a_day(text, day):
    assert last_day_in(text) == (day and datetime(2026, 10, day, tzinfo=UTC))
