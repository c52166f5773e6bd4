from tests.support.airflow import DagRun
from tests.support.dbt import Invocation, checks, model
from tests.support.events import dataset, run


def test_a_failed_test_breaks_the_table_until_it_passes(deployment):
    deployment.send(model(1, "t"), checks(2, "t", unique="fail"), checks(4, "t", unique="pass"))
    assert deployment.status("t", 3) == ("broken", "test_failed t.test")
    assert deployment.status("t", 5) == ("healthy",)


def test_a_warning_is_no_cause(deployment):
    deployment.send(model(1, "t"), checks(2, "t", unique="warn"))
    assert deployment.status("t", 3) == ("healthy",)


def test_a_test_that_never_ran_is_no_cause(deployment):
    deployment.send(model(1, "t"), checks(2, "t", unique="skipped"))
    assert deployment.status("t", 3) == ("healthy",)


def test_a_test_that_never_ran_clears_nothing(deployment):
    deployment.send(model(1, "t"), checks(2, "t", unique="fail"), checks(3, "t", unique="skipped"))
    assert deployment.status("t", 4) == ("broken", "test_failed t.test")


def test_passing_another_test_clears_nothing(deployment):
    deployment.send(model(1, "t"), checks(2, "t", unique="fail"), checks(3, "t", not_null="pass"))
    assert deployment.status("t", 4) == ("broken", "test_failed t.test")


def test_a_rebuilt_table_is_at_risk_until_its_test_passes(deployment):
    deployment.send(
        model(1, "t"), checks(2, "t", unique="fail"), model(3, "t"), checks(5, "t", unique="pass")
    )
    assert deployment.status("t", 4) == ("at_risk", "test_failed t.test")
    assert deployment.status("t", 6) == ("healthy",)


def test_a_test_left_out_after_a_rebuild_is_gone(deployment):
    deployment.send(model(1, "t"), checks(2, "t", unique="fail", not_null="pass"))
    deployment.send(model(3, "t"), checks(4, "t", not_null="pass"))
    assert deployment.status("t", 5) == ("healthy",)


def test_a_test_that_never_runs_again_is_forgotten(deployment):
    deployment.send(
        model(1, "t"), checks(2, "t", unique="fail"), *(model(24 * day, "t") for day in range(1, 40))
    )
    assert deployment.status("t", 24 * 40) == ("healthy",)


def test_a_late_test_breaks_what_was_built_from_that_version(deployment):
    deployment.send(model(1, "t"), model(2, "mart", ["t"]), checks(3, "t", unique="fail"))
    assert deployment.status("mart", 2.5) == ("healthy",)
    assert deployment.status("mart", 4) == ("broken", "test_failed t.test")


def test_a_test_of_a_newer_version_is_only_a_risk(deployment):
    deployment.send(model(1, "t"), model(2, "mart", ["t"]), model(3, "t"), checks(4, "t", unique="fail"))
    assert deployment.status("mart", 5) == ("at_risk", "test_failed t.test")


def test_the_reader_of_a_bad_version_stays_broken_after_the_repair(deployment):
    deployment.send(model(1, "t"), model(2, "mart", ["t"]), checks(3, "t", unique="fail"))
    deployment.send(model(4, "t"), checks(5, "t", unique="pass"))
    assert deployment.status("mart", 6) == ("broken", "test_failed t.test (fixed)")


def test_a_mart_built_between_the_repair_and_its_test_is_healthy(deployment):
    deployment.send(model(1, "t"), checks(2, "t", unique="fail"))
    deployment.send(model(3, "t"), model(4, "mart", ["t"]), checks(5, "t", unique="pass"))
    assert deployment.status("mart", 6) == ("healthy",)


def test_a_failed_test_blocks_the_models_below_it(deployment):
    deployment.send(Invocation(1).model("t").checks("t", unique="pass").model("mart", ["t"]).end())
    deployment.send(
        Invocation(2).model("t").checks("t", unique="fail").checks("mart", unique="skipped").end()
    )
    assert deployment.status("mart", 3) == ("broken", "test_failed t.test")


def test_dbt_test_after_dbt_run_blocks_nothing(deployment):
    deployment.send(Invocation(1).model("t").model("mart", ["t"]).end(), Invocation(2).model("t").end())
    deployment.send(Invocation(3).checks("t", unique="fail").end())
    assert deployment.status("mart", 4) == ("at_risk", "test_failed t.test")


def test_a_source_that_only_tests_have_seen_is_judged_by_them(deployment):
    deployment.send(checks(1, "raw", unique="pass"), checks(3, "raw", unique="fail"))
    assert deployment.status("raw", 2) == ("healthy",)
    assert deployment.status("raw", 4) == ("broken", "test_failed raw.test")


def test_a_source_whose_tests_never_ran_is_unknown(deployment):
    deployment.send(checks(1, "raw", unique="skipped"))
    assert deployment.status("raw", 2) == ("unknown",)


def asserted(success):
    return dataset("t", dataQualityAssertions={"assertions": [{"assertion": "unique", "success": success}]})


def test_any_producers_failed_assertion_counts(deployment):
    deployment.send(run(1, "load", [], ["t"]), run(2, "soda", [asserted(False)]))
    assert deployment.status("t", 3) == ("broken", "test_failed soda")


def test_a_writers_own_failed_assertion_counts(deployment):
    deployment.send(run(1, "load", [], [asserted(False)]), run(3, "load", [], [asserted(True)]))
    assert deployment.status("t", 2) == ("broken", "test_failed load")
    assert deployment.status("t", 4) == ("healthy",)


def test_an_airflow_check_task_is_a_test(deployment):
    dag = DagRun("d", 1).task("load", 1, [], ["t"]).task("check", 1.1, [asserted(False)], [], "FAIL")
    deployment.send(dag.end(1.5, load="success", check="failed"))
    assert deployment.status("t", 2) == ("broken", "test_failed d.check")


def test_a_dbt_test_job_that_fails_without_assertions_counts(deployment):
    def bare(time, end):
        return run(time, "test.shop.unique_t", ["t"], [], end, job_facets=checks(0, "t")[0]["job"]["facets"])

    deployment.send(model(1, "t"), bare(2, "FAIL"), bare(4, "COMPLETE"))
    assert deployment.status("t", 3) == ("broken", "test_failed test.shop.unique_t")
    assert deployment.status("t", 5) == ("healthy",)
