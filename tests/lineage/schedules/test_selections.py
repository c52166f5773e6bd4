import pytest

from lineage.retention import prune_events
from tests.support.dbt import Invocation, Project
from tests.support.events import MINUTE, at

NIGHT = 2.5
DECLARED = {"jobs": [{"namespace": "n", "name": "dbt-run-shop", "schedule": "30 2 * * *"}]}
ALL = ("orders", "revenue", "stock")


def build(time, *models):
    invocation = Invocation(time)
    for name in models:
        invocation.model(name)
    return invocation.end()


def days(first, last, nightly=ALL, partial=(0, 8, 16)):
    hours = range(24 * first, 24 * last, 24)
    builds = [build(hour + NIGHT, *nightly) for hour in hours if nightly]
    return [*builds, *(build(hour + time, "orders") for hour in hours for time in partial)]


def missed(deployment, time):
    return {
        name: sorted(table.name for table in job.datasets) for name, job in deployment.missed(time).items()
    }


@pytest.mark.parametrize("partial", [(0, 8, 16), (NIGHT + MINUTE / 6, 10.5, 18.5)])
@pytest.mark.parametrize(("config", "status"), [(DECLARED, "broken"), ({}, "at_risk")])
def test_a_partial_build_does_not_hide_a_dead_nightly_one(deployment, config, status, partial):
    deployment.configure(**config)
    deployment.send(*days(0, 9, partial=partial), *days(9, 11, (), partial))
    assert deployment.status("revenue", 24 * 9 + 2) == ("healthy",)
    now = 24 * 10 + 19
    assert (deployment.status("revenue", now), deployment.status("orders", now)) == (
        (status, "missed model.shop.revenue"),
        ("healthy",),
    )
    assert missed(deployment, now) == {"dbt-run-shop": ["revenue", "stock"]}
    assert deployment.missed(now)["dbt-run-shop"].count == 2
    assert [alert["event"] for alert in deployment.sweep(now)] == ["opened"]
    prune_events(deployment.store, deployment.settings, at(now), at(24) - at(0))
    assert missed(deployment, now) == {"dbt-run-shop": ["revenue", "stock"]}
    deployment.send(build(now + 0.1, *ALL))
    assert ([alert["event"] for alert in deployment.sweep(now + 0.3)], missed(deployment, now + 0.3)) == (
        ["resolved"],
        {},
    )


@pytest.mark.parametrize("config", [DECLARED, {}])
def test_the_sweep_notices_by_time_alone(deployment, config):
    deployment.configure(**config)
    deployment.send(*days(0, 9), build(24 * 9, "orders"))
    assert [deployment.sweep(24 * 8 + hour) for hour in (17, 23, 25)] == [[], [], []]
    assert [alert["event"] for alert in deployment.sweep(24 * 9 + 7)] == ["opened"]


@pytest.mark.parametrize("config", [DECLARED, {}])
def test_a_model_that_was_removed_or_only_built_by_hand_misses_nothing(deployment, config):
    deployment.configure(**config)
    deployment.send(*days(0, 9), build(24 * 5 + 13, "adhoc"), *days(9, 12, ALL[:2]))
    now = 24 * 11 + 17
    assert (missed(deployment, now), deployment.sweep(now)) == ({}, [])
    assert {deployment.status(name, time) for name in ("stock", "adhoc") for time in (now, now + 30)} == {
        ("healthy",)
    }


def test_a_long_build_that_reports_its_models_at_the_end_misses_nothing(deployment):
    deployment.configure(**DECLARED)
    deployment.send(*days(0, 2, partial=()), Invocation(48 + NIGHT).events)
    assert (deployment.status("revenue", 52), deployment.sweep(52)) == (("healthy",), [])


def test_the_second_command_of_a_script_is_on_time_too(deployment):
    deployment.configure(**DECLARED)
    for hour in (NIGHT, 24 + NIGHT):
        deployment.send(build(hour, *(f"seed{n}" for n in range(20))), build(hour + 21.5 * MINUTE, "revenue"))
    deployment.send(build(53, "seed0"))
    assert (deployment.status("revenue", 26.82), deployment.status("revenue", 54)[0]) == (
        ("healthy",),
        "broken",
    )


@pytest.mark.parametrize("config", [DECLARED, {}])
@pytest.mark.parametrize("hours", [0.4, 1, 3])
def test_a_slow_build_that_reports_only_at_its_end_has_started(deployment, config, hours):
    deployment.configure(**config)
    deployment.send(*days(0, 10, partial=()), Invocation(240 + NIGHT).events)
    assert not any(cause.startswith("missed") for cause in deployment.status("revenue", 240 + NIGHT + hours))


@pytest.mark.parametrize("config", [DECLARED, {}])
@pytest.mark.parametrize(("mode", "minutes"), [("logs", 15), ("default", 56), ("artifacts", 56)])
def test_a_build_that_reports_when_it_exits_is_not_missed_while_it_may_be_running(
    deployment, tmp_path, config, mode, minutes
):
    project = Project(mode, tmp_path, **{f"m{number}": ["raw"] for number in range(40)})
    deployment.configure(**config)
    deployment.send(*(project.invoke(24 * day + NIGHT) for day in range(3)))
    assert deployment.sweep(72 + NIGHT + (minutes - 1) * MINUTE) == []
    assert [alert["event"] for alert in deployment.sweep(72 + NIGHT + (minutes + 1) * MINUTE)] == ["opened"]
