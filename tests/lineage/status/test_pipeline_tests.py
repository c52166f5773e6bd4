from tests.support.airflow import DagRun
from tests.support.dbt import Invocation, checks, model
from tests.support.events import dataset, run


def test_a_failed_test_breaks_the_table_until_it_passes(estate):
    estate.send(model(1, "t"), checks(2, "t", unique="fail"), checks(4, "t", unique="pass"))
    assert estate.verdict("t", 3) == ("broken", "test_failed t.test")
    assert estate.verdict("t", 5) == ("healthy",)


def test_a_warning_is_no_cause(estate):
    estate.send(model(1, "t"), checks(2, "t", unique="warn"))
    assert estate.verdict("t", 3) == ("healthy",)


def test_a_test_that_never_ran_is_no_cause(estate):
    estate.send(model(1, "t"), checks(2, "t", unique="skipped"))
    assert estate.verdict("t", 3) == ("healthy",)


def test_a_test_that_never_ran_clears_nothing(estate):
    estate.send(model(1, "t"), checks(2, "t", unique="fail"), checks(3, "t", unique="skipped"))
    assert estate.verdict("t", 4) == ("broken", "test_failed t.test")


def test_passing_another_test_clears_nothing(estate):
    estate.send(model(1, "t"), checks(2, "t", unique="fail"), checks(3, "t", not_null="pass"))
    assert estate.verdict("t", 4) == ("broken", "test_failed t.test")


def test_a_rebuilt_table_is_at_risk_until_its_test_passes(estate):
    estate.send(model(1, "t"), checks(2, "t", unique="fail"), model(3, "t"), checks(5, "t", unique="pass"))
    assert estate.verdict("t", 4) == ("at_risk", "test_failed t.test")
    assert estate.verdict("t", 6) == ("healthy",)


def test_a_test_left_out_after_a_rebuild_is_gone(estate):
    estate.send(model(1, "t"), checks(2, "t", unique="fail", not_null="pass"))
    estate.send(model(3, "t"), checks(4, "t", not_null="pass"))
    assert estate.verdict("t", 5) == ("healthy",)


def test_a_test_that_never_runs_again_is_forgotten(estate):
    estate.send(model(1, "t"), checks(2, "t", unique="fail"), *(model(24 * day, "t") for day in range(1, 40)))
    assert estate.verdict("t", 24 * 40) == ("healthy",)


def test_a_late_test_breaks_what_was_built_from_that_version(estate):
    estate.send(model(1, "t"), model(2, "mart", ["t"]), checks(3, "t", unique="fail"))
    assert estate.verdict("mart", 2.5) == ("healthy",)
    assert estate.verdict("mart", 4) == ("broken", "test_failed t.test")


def test_a_test_of_a_newer_version_is_only_a_risk(estate):
    estate.send(model(1, "t"), model(2, "mart", ["t"]), model(3, "t"), checks(4, "t", unique="fail"))
    assert estate.verdict("mart", 5) == ("at_risk", "test_failed t.test")


def test_the_reader_of_a_bad_version_stays_broken_after_the_repair(estate):
    estate.send(model(1, "t"), model(2, "mart", ["t"]), checks(3, "t", unique="fail"))
    estate.send(model(4, "t"), checks(5, "t", unique="pass"))
    assert estate.verdict("mart", 6) == ("broken", "test_failed t.test (fixed)")


def test_a_mart_built_between_the_repair_and_its_test_is_healthy(estate):
    estate.send(model(1, "t"), checks(2, "t", unique="fail"))
    estate.send(model(3, "t"), model(4, "mart", ["t"]), checks(5, "t", unique="pass"))
    assert estate.verdict("mart", 6) == ("healthy",)


def test_a_failed_test_blocks_the_models_below_it(estate):
    estate.send(Invocation(1).model("t").checks("t", unique="pass").model("mart", ["t"]).end())
    estate.send(Invocation(2).model("t").checks("t", unique="fail").checks("mart", unique="skipped").end())
    assert estate.verdict("mart", 3) == ("broken", "test_failed t.test")


def test_dbt_test_after_dbt_run_blocks_nothing(estate):
    estate.send(Invocation(1).model("t").model("mart", ["t"]).end(), Invocation(2).model("t").end())
    estate.send(Invocation(3).checks("t", unique="fail").end())
    assert estate.verdict("mart", 4) == ("at_risk", "test_failed t.test")


def test_a_source_that_only_tests_have_seen_is_judged_by_them(estate):
    estate.send(checks(1, "raw", unique="pass"), checks(3, "raw", unique="fail"))
    assert estate.verdict("raw", 2) == ("healthy",)
    assert estate.verdict("raw", 4) == ("broken", "test_failed raw.test")


def test_a_source_whose_tests_never_ran_is_unknown(estate):
    estate.send(checks(1, "raw", unique="skipped"))
    assert estate.verdict("raw", 2) == ("unknown",)


def asserted(success):
    return dataset("t", dataQualityAssertions={"assertions": [{"assertion": "unique", "success": success}]})


def test_any_producers_failed_assertion_counts(estate):
    estate.send(run(1, "load", [], ["t"]), run(2, "soda", [asserted(False)]))
    assert estate.verdict("t", 3) == ("broken", "test_failed soda")


def test_a_writers_own_failed_assertion_counts(estate):
    estate.send(run(1, "load", [], [asserted(False)]), run(3, "load", [], [asserted(True)]))
    assert estate.verdict("t", 2) == ("broken", "test_failed load")
    assert estate.verdict("t", 4) == ("healthy",)


def test_an_airflow_check_task_is_a_test(estate):
    dag = DagRun("d", 1).task("load", 1, [], ["t"]).task("check", 1.1, [asserted(False)], [], "FAIL")
    estate.send(dag.end(1.5, load="success", check="failed"))
    assert estate.verdict("t", 2) == ("broken", "test_failed d.check")


def test_a_dbt_test_job_that_fails_without_assertions_counts(estate):
    def bare(time, end):
        return run(time, "test.shop.unique_t", ["t"], [], end, job_facets=checks(0, "t")[0]["job"]["facets"])

    estate.send(model(1, "t"), bare(2, "FAIL"), bare(4, "COMPLETE"))
    assert estate.verdict("t", 3) == ("broken", "test_failed test.shop.unique_t")
    assert estate.verdict("t", 5) == ("healthy",)
