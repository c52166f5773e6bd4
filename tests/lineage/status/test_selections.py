"""What a failed invocation from cron should have built, and what has left the project."""

import pytest

from tests.support.dbt import MODES, Project

READS = {"stg": ["orders"], "mart": ["stg"], "aside": ["orders"]}
HOURLY = {"aside": 10}


@pytest.fixture(params=MODES)
def shop(request, tmp_path):
    return Project(request.param, tmp_path, **READS)


def statuses(deployment, time, *names):
    return [deployment.status(name, time)[0] for name in names or READS]


def test_an_hourly_selections_failure_spares_the_nightly_tables(deployment):
    shop = Project("logs", **READS)
    deployment.send(
        *(shop.invoke(hour, HOURLY if hour % 24 else None) for hour in (0, 8, 16, 24, 32, 40, 48))
    )
    deployment.send(shop.invoke(56, {}, fails=True), shop.invoke(64, HOURLY), shop.invoke(72, {}, fails=True))
    assert statuses(deployment, 57) == ["healthy", "healthy", "broken"]
    assert statuses(deployment, 65) == ["healthy"] * 3
    deployment.send(shop.invoke(80, HOURLY))
    assert statuses(deployment, 81) == ["broken", "broken", "healthy"]


def test_one_small_run_by_hand_does_not_hide_the_next_failure(deployment):
    shop = Project("logs", **READS)
    deployment.send(shop.invoke(0), shop.invoke(5, HOURLY), shop.invoke(24, {}, fails=True))
    assert statuses(deployment, 25) == ["broken"] * 3


def test_a_table_that_is_no_longer_built_is_not_held_up(deployment):
    shop = Project("logs", **READS)
    deployment.send(*(shop.invoke(24 * day, HOURLY if day > 1 else None) for day in range(5)))
    deployment.send(shop.invoke(120, {}, fails=True))
    assert statuses(deployment, 121) == ["healthy", "healthy", "broken"]


def test_a_failed_dbt_test_holds_up_no_build(deployment):
    shop = Project("logs", **READS)
    start, end = shop.invoke(2, {}, fails=True)
    end["run"]["facets"]["errorMessage"]["message"] = "Command `dbt test` failed at 03:00"
    deployment.send(shop.invoke(1), start, end)
    assert statuses(deployment, 3) == ["healthy"] * 3


@pytest.mark.parametrize("tests", [{}, {"stg": "skipped"}])
def test_the_default_mode_does_not_report_what_a_unit_test_stopped(deployment, tests):
    shop = Project("default", **READS)
    deployment.send(
        shop.invoke(1, tests=dict.fromkeys(tests, "pass")), shop.invoke(2, HOURLY, tests=tests, fails=True)
    )
    assert statuses(deployment, 3) == ["broken", "broken", "healthy"]


def test_a_failed_hook_after_a_routine_selection_holds_up_nothing(deployment, shop):
    deployment.send(shop.invoke(1, HOURLY), shop.invoke(2), shop.invoke(3, HOURLY, fails=True))
    assert statuses(deployment, 4) == ["healthy"] * 3


@pytest.mark.parametrize("status", ["reused", "no-op"])
@pytest.mark.parametrize("mode", ["logs", "artifacts"])
def test_a_model_that_was_left_as_it_is_neither_fails_nor_recovers(deployment, tmp_path, mode, status):
    shop = Project(mode, tmp_path, **READS)
    deployment.send(shop.invoke(1), shop.invoke(2, {"stg": status, "mart": 10, "aside": "error"}))
    deployment.send(shop.invoke(3, {"aside": status}))
    assert statuses(deployment, 4) == ["healthy", "healthy", "broken"]


def test_an_unknown_status_is_no_failure(deployment, tmp_path):
    shop = Project("artifacts", tmp_path, **READS)
    deployment.send(shop.invoke(1), shop.invoke(2, {"stg": "cloned", "mart": 10}, tests={"stg": "cached"}))
    assert (statuses(deployment, 3), deployment.sweep(3)) == (["healthy"] * 3, [])


def test_partial_success_is_the_models_own_failure_though_no_batch_was_heard_of(deployment):
    shop = Project("logs", **READS)
    events = shop.invoke(2, {"aside": "error", "stg": "no-op", "mart": "skipped"})
    for output in (output for event in events for output in event["outputs"]):
        output["facets"]["dbt_model"]["config"] = {
            "materialized": "incremental",
            "incremental": {"strategy": "microbatch"},
        }
    deployment.send(shop.invoke(1), events)
    assert deployment.status("mart", 3) == ("broken", "failed model.shop.stg")


def test_a_failed_model_that_is_removed_stops_being_a_cause(deployment, shop):
    deployment.send(shop.invoke(1), shop.invoke(2, {"stg": 10, "mart": 10, "aside": "error"}))
    assert len(deployment.sweep(2.5)) == 1
    shop.reads = {"stg": ["orders"], "mart": ["stg"]}
    deployment.send(shop.invoke(3), shop.invoke(4))
    assert statuses(deployment, 3.5, "aside") == ["unknown" if shop.mode == "artifacts" else "broken"]
    assert deployment.status("aside", 5) == ("unknown",)
    assert [message["event"] for time in (5, 6) for message in deployment.sweep(time)] == ["resolved"]


def test_a_failed_model_that_is_renamed_stops_being_a_cause(deployment, shop):
    deployment.send(shop.invoke(1), shop.invoke(2, {"stg": "error", "mart": "skipped", "aside": 10}))
    shop.reads = {"staged": ["orders"], "mart": ["staged"], "aside": ["orders"]}
    deployment.send(shop.invoke(3))
    assert statuses(deployment, 4, "stg", "mart") == ["unknown", "healthy"]


def test_a_routine_selection_without_the_failed_model_shows_no_removal(deployment, shop):
    rest = {"stg": 10, "mart": 10}
    deployment.send(shop.invoke(1), shop.invoke(2, rest), shop.invoke(3, rest | {"aside": "error"}))
    deployment.send(*(shop.invoke(hour, rest) for hour in (4, 5, 6)))
    assert statuses(deployment, 7, "aside") == ["broken"]


def test_a_failed_model_that_is_still_read_is_not_removed(deployment, shop):
    deployment.send(shop.invoke(1), shop.invoke(2, {"stg": "error", "mart": "skipped", "aside": 10}))
    deployment.send(*(shop.invoke(hour, {"mart": 10, "aside": 10}) for hour in (3, 4, 5)))
    assert statuses(deployment, 6) == ["broken", "broken", "healthy"]


@pytest.mark.parametrize("table", ["stg", "orders"])
def test_a_failed_test_that_is_deleted_stops_being_a_cause(deployment, shop, table):
    deployment.send(shop.invoke(1), shop.invoke(2, tests={table: "fail"}))
    assert statuses(deployment, 2.5, table) == ["broken"]
    deployment.send(*(shop.invoke(hour) for hour in (3, 4)))
    assert deployment.status("mart", 5) == ("healthy",)


def test_a_table_whose_failed_test_was_deleted_is_not_said_to_have_been_rebuilt(deployment, tmp_path):
    shop = Project("artifacts", tmp_path, stg=["orders"], aside=["orders"])
    deployment.send(shop.invoke(1, tests={"stg": "fail"}), shop.invoke(2, {"aside": 10}))
    (cause,) = deployment.trace("stg", 3).causes
    assert cause.message.endswith("The test has been removed since, but the dataset has not been rebuilt.")


def test_deleting_a_failed_test_does_not_build_what_it_blocked(deployment, shop):
    rest = {"stg": 10, "aside": 10}
    deployment.send(shop.invoke(1), shop.invoke(2, rest | {"mart": "skipped"}, tests={"stg": "fail"}))
    told = deployment.sweep(2.5)
    deployment.send(shop.invoke(3, rest), shop.invoke(4, rest))
    told += deployment.sweep(4.5)
    answer = deployment.trace("mart", 4.5)
    assert (answer.status, [cause.fixed for cause in answer.causes]) == ("broken", [True])
    assert ["mart" in step.command for step in answer.rerun] == [True]
    assert "resolved" not in [message["event"] for message in told]
    deployment.send(shop.invoke(5))
    assert [message["event"] for message in deployment.sweep(5.5)] == ["resolved"]


@pytest.mark.parametrize("culprit", ["test", "model"])
def test_what_has_left_the_manifest_is_fixed_at_once_but_its_readers_wait(deployment, tmp_path, culprit):
    shop = Project("artifacts", tmp_path, **READS)
    results = {"stg": "skipped" if culprit == "test" else "error", "mart": "skipped"}
    deployment.send(
        shop.invoke(1), shop.invoke(2, results, tests={"orders": "fail"} if culprit == "test" else {})
    )
    if culprit == "model":
        shop.reads = {"mart": ["orders"], "aside": ["orders"]}
    deployment.send(shop.invoke(3, HOURLY), shop.invoke(5))
    status, cause = deployment.status("mart", 4)
    assert (status, cause.endswith("(fixed)")) == ("broken", True)
    assert deployment.status("mart", 6) == ("healthy",)


def test_repairing_a_model_alone_does_not_remove_what_it_blocked(deployment, shop):
    deployment.send(shop.invoke(1), shop.invoke(2, {"stg": "error", "mart": "skipped", "aside": 10}))
    deployment.send(*(shop.invoke(hour, {"stg": 10, "aside": 10}) for hour in (3, 4, 5)))
    assert statuses(deployment, 6) == ["healthy", "broken", "healthy"]


def test_a_model_that_is_removed_with_what_it_blocked_leaves_no_cause(deployment, shop):
    deployment.send(shop.invoke(1), shop.invoke(2, {"stg": "error", "mart": "skipped", "aside": 10}))
    shop.reads = {"aside": ["orders"]}
    deployment.send(shop.invoke(3), shop.invoke(4))
    assert [deployment.status(name, 5) for name in ("stg", "mart")] == [("unknown",)] * 2
