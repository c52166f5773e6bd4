from datetime import timedelta

import pytest

from lineage.forecast.eta import Forecaster
from lineage.forecast.suggestions import usual_times
from lineage.graph.lookup import find_dataset
from sql.errors import InputError
from tests.support.chains import READY_BY_FOUR, history, minutes, night
from tests.support.dbt import model
from tests.support.events import at, parent, run


def eta(deployment, time):
    with deployment.snapshot(time) as snapshot:
        return Forecaster(snapshot, find_dataset(snapshot, "mart")).current()


@pytest.fixture
def shop(deployment):
    deployment.configure(datasets=[READY_BY_FOUR])
    deployment.send(history())
    return deployment


def test_a_usual_night_is_on_time_and_then_ready(shop):
    shop.send(night(12))
    early, done = eta(shop, minutes(12, 10)), eta(shop, minutes(12, 90))
    assert (early.status, early.bottleneck, early.ready_by) == ("on_time", None, minutes(12, 120))
    assert early.earliest <= done.expected_at <= early.latest < early.earliest + timedelta(minutes=5)
    assert done.status == "ready"


def test_a_slow_load_is_the_bottleneck_and_the_jobs_after_it_inherit_its_delay(shop):
    shop.send(night(12, load=90))
    assert eta(shop, minutes(12, 70)).status == "at_risk"
    late = eta(shop, minutes(12, 125))
    assert (late.status, late.bottleneck.name) == ("late", "load")
    load, stage, _ = late.path
    assert (round(load.running / 60), round(stage.inherited / 60), round(stage.running / 60)) == (70, 70, 0)


def test_a_green_build_on_yesterdays_data_is_not_ready(deployment):
    jobs = [{"namespace": "n", "name": "stage", "schedule": "30 2 * * *"}]
    deployment.configure(datasets=[READY_BY_FOUR], jobs=jobs)
    deployment.send(*(night(day, load=40 if day == 12 else 20, stage_at=30) for day in range(13)))
    answer = eta(deployment, minutes(12, 100))
    assert (answer.status, answer.bottleneck.name) == ("at_risk", "load")
    assert answer.expected_at > minutes(13, 0)


def test_a_failure_or_a_short_history_leaves_it_unknown(deployment):
    deployment.configure(datasets=[READY_BY_FOUR])
    deployment.send(history(3), *(night(day) for day in range(3, 12)), night(12, end="FAIL"))
    short, failed = eta(deployment, minutes(3, 5)), eta(deployment, minutes(12, 30))
    assert (short.status, "too short" in short.message) == ("unknown", True)
    assert (failed.status, failed.expected_at, "load failed" in failed.message) == ("unknown", None, True)


def test_a_deadline_follows_its_zone_and_skips_holidays(deployment):
    entry = {"table": "mart", "ready_by": "0 7 * * 1-5", "timezone": "Europe/Berlin", "holidays": "DE"}
    deployment.configure(datasets=[entry])
    (declared,) = deployment.settings.datasets
    assert declared.ready_by.after(at("2026-12-24T08:00:00Z")) == at("2026-12-28T06:00:00Z")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"ready_by": "seven"}, "cron"),
        ({"holidays": "DE"}, "need a ready_by"),
        ({"ready_by": "0 7 * * 0", "working_day": 1}, "no day is left"),
        (
            {"slos": [{"indicator": "timeliness", "target": 0.9, "consumer": "a", "consequence": "b"}]},
            "add a ready_by",
        ),
    ],
)
def test_a_deadline_that_cannot_work_is_refused(deployment, entry, message):
    with pytest.raises(InputError, match=message):
        deployment.configure(datasets=[{"table": "mart"} | entry])


def test_the_last_table_gets_a_suggestion_with_some_room(shop):
    with shop.snapshot(minutes(12, 0)) as snapshot:
        (usual,) = usual_times(snapshot)
    assert (usual.dataset.name, f"{usual.deadline:%H:%M}", len(usual.weekdays)) == ("mart", "03:45", 7)


def test_tasks_that_are_just_in_time_for_each_other_are_of_one_cycle(deployment):
    """The median waits and durations of a chain add up to more than its median start."""
    deployment.configure(datasets=[READY_BY_FOUR])
    for day in range(13):
        (start, _), time = (dag := run(minutes(day, 0), "dag", lasts=timedelta(minutes=70))), 0.1
        deployment.send(dag)
        lengths = [(10, 20, 20), (20, 10, 20), (20, 20, 10)][day % 3]
        tables = ["source", "raw", "staged", "clean", "mart"]
        for length, source, table in zip((*lengths, 10), tables, tables[1:], strict=False):
            options = {"lasts": timedelta(minutes=length), "run_facets": parent(start)}
            deployment.send(run(minutes(day, time), f"dag.{table}", [source], [table], **options))
            time += length + 0.1
    answer = eta(deployment, minutes(12, 15))
    assert (answer.status, len(answer.path)) == ("on_time", 5)
    assert minutes(12, 50) < answer.expected_at < minutes(12, 70)


def test_a_few_builds_in_a_row_make_no_rhythm(deployment):
    deployment.send(
        *(run(number / 200, "build", [], ["mart"], lasts=timedelta(seconds=1)) for number in range(3))
    )
    with deployment.snapshot(1) as snapshot:
        forecaster = Forecaster(snapshot, find_dataset(snapshot, "mart"))
        assert (forecaster.current().status, list(forecaster.ready_times(at(0)))) == ("unknown", [])


def test_a_deadline_is_suggested_for_a_table_that_only_a_view_reads(shop):
    shop.send(model(30, "report", ["mart"], materialized="view"))
    with shop.snapshot(minutes(12, 0)) as snapshot:
        assert [usual.dataset.name for usual in usual_times(snapshot)] == ["mart"]


def test_a_slow_run_of_an_hourly_job_is_the_bottleneck_of_those_that_wait_for_it(deployment):
    jobs = [{"namespace": "n", "name": "build", "schedule": "0 * * * *"}]
    deployment.configure(datasets=[{"table": "mart", "ready_by": "30 12 * * *"}], jobs=jobs)
    deployment.send(*(run(hour, "build", [], ["mart"]) for hour in range(-30, 9)))
    deployment.send(run(9, "build", [], ["mart"])[:1])
    answer = eta(deployment, 11.5)
    assert (answer.status, "build is running slow" in answer.message) == ("at_risk", True)


def test_a_new_table_is_not_held_to_a_deadline_from_before_its_first_run(deployment):
    deployment.configure(datasets=[READY_BY_FOUR])
    deployment.send(run(9, "build", [], ["mart"]))
    assert eta(deployment, at(10)).ready_by == at(28)
