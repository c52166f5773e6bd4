import pytest

from tests.support.airflow import DagRun
from tests.support.events import parent, run
from tests.support.gates import gate, task

ORDER = {"load": ["gate"], "gate": ["swap"], "swap": []}


@pytest.fixture(autouse=True)
def yesterday(deployment):
    dag = DagRun("d", 0, ORDER).task("load", 0.1, ["raw"], ["s"]).task("gate", 0.2)
    dag.task("swap", 0.3, ["s"], ["t"])
    deployment.send(
        run(-1, "extract", [], ["raw"]), dag.end(0.4, load="success", gate="success", swap="success")
    )


def ask(deployment, time, dag=None, upstream=("load",), **asked):
    within = dag and task(dag.facet["dagRun"]["run_id"], upstream_task_ids=upstream)
    deployment.send(dag.events if dag else [])
    (result,) = gate(deployment, time, checks=[], lineage=True, run=within, **asked).results
    return result.status, result.message


def loaded(time, **options):
    return DagRun("d", time, ORDER).task("load", time + 0.1, ["raw"], ["s"], **options)


@pytest.mark.parametrize("staging", [None, "s", "unreported"])
def test_a_failure_upstream_stops_it_until_the_rows_are_rebuilt(deployment, staging):
    deployment.send(run(23, "extract", [], ["raw"], end="FAIL"))
    today = loaded(24)
    status, message = ask(deployment, 24.2, today, table=staging)
    assert (status, message.startswith("extract failed")) == ("fail", True)
    deployment.send(run(25, "extract", [], ["raw"]))
    assert ask(deployment, 25.1, today, table=staging)[0] == "fail"
    today.task("load", 26, ["raw"], ["s"], tries=(2, 0))
    assert ask(deployment, 26.1, today, table=staging)[0] == "pass"


@pytest.mark.parametrize("inputs", [["raw"], ["raw", "t"]], ids=["full", "incremental"])
@pytest.mark.parametrize("staging", [None, "s"])
def test_its_own_earlier_failure_does_not_block_it(deployment, staging, inputs):
    stopped = loaded(24).task("gate", 24.2, end="FAIL")
    deployment.send(stopped.end(24.3, load="success", gate="failed", swap="upstream_failed"))
    assert ask(deployment, 24.4)[0] == "fail"
    assert ask(deployment, 25, DagRun("d", 24.9, ORDER, due=24, cleared=1), table=staging)[0] == "pass"
    assert (
        ask(deployment, 48.2, DagRun("d", 48, ORDER).task("load", 48.1, inputs, ["s"]), table=staging)[0]
        == "pass"
    )


def test_yesterdays_success_does_not_stand_in_for_events_on_their_way(deployment):
    assert ask(deployment, 24.05, DagRun("d", 24, ORDER))[0] == "error"
    status, message = ask(deployment, 24.11, loaded(24, end=None))
    assert (status, "how d.load ended" in message) == ("error", True)


def test_a_failure_that_was_retried_is_no_stop(deployment):
    today = loaded(24, end="FAIL", tries=(1, 1)).task("load", 24.2, ["raw"], ["s"], tries=(2, 1))
    assert ask(deployment, 24.3, today)[0] == "pass"


def test_a_failure_of_this_run_stops_it_even_in_a_backfill(deployment):
    backfill = DagRun("d", 24, ORDER, kind="backfill", due=-48).task("load", 24.1, end="FAIL")
    assert ask(deployment, 24.2, backfill)[0] == "fail"


def test_a_backfill_that_succeeded_is_not_stopped_by_another_days_failure(deployment):
    deployment.send(
        loaded(24, end="FAIL").end(24.3, load="failed", gate="upstream_failed", swap="upstream_failed")
    )
    backfill = DagRun("d", 25, ORDER, kind="backfill", due=-48).task("load", 25.1, ["raw"], ["s"])
    assert ask(deployment, 25.2, backfill)[0] == "warn"


def test_a_gate_before_the_build_checks_the_inputs_and_not_the_last_build(deployment):
    order = {"gate": ["load"], "load": ["swap"], "swap": []}
    deployment.send(loaded(24, end="FAIL").end(24.3, load="failed", gate="success", swap="upstream_failed"))
    today = DagRun("d", 48, order)
    assert ask(deployment, 48.1, today, upstream=[]) == ("pass", "Nothing is wrong at or upstream of raw.")
    deployment.send(run(48.2, "extract", [], ["raw"], end="FAIL"))
    assert ask(deployment, 48.3, today, upstream=[])[0] == "fail"


def test_unknown_lineage_is_an_error_and_a_write_under_way_a_warning(deployment):
    assert ask(deployment, 1, dataset="never_seen")[0] == "error"
    deployment.send(run(2, "extract", [], ["raw"], end=None))
    assert ask(deployment, 2.001, dataset="raw") == ("warn", "extract is still writing raw.")


def test_a_check_that_it_failed_earlier_is_measured_again_and_not_held_against_it(deployment, orders):
    today = loaded(24)
    deployment.send(today.events)
    within = task(today.facet["dagRun"]["run_id"], task_id="checks")
    assert gate(deployment, 24.2, run=within).stop
    assert ask(deployment, 24.3)[0] == "fail"
    orders.execute("UPDATE t SET id = 1, amount = 1")
    assert gate(deployment, 24.4, lineage=True).status == "pass"


def test_a_job_that_failed_inside_the_gates_own_task_stops_that_try_only(deployment):
    today = DagRun("d", 24, {"gate": []}).task("gate", 24.1, end=None)
    deployment.send(run(24.11, "model", ["raw"], ["m"], end="FAIL", run_facets=parent(today.last_task[0])))
    assert ask(deployment, 24.12, today, upstream=[], dataset="m")[0] == "fail"
    today.task("gate", 24.2, end=None, tries=(2, 1))
    deployment.send(run(24.21, "model", ["raw"], ["m"], run_facets=parent(today.last_task[0])))
    assert ask(deployment, 24.22, today, upstream=[], dataset="m")[0] == "pass"
