from datetime import timedelta

import pytest

from tests.support.deployment import Deployment
from tests.support.events import at
from tests.support.recordings import SCENARIOS, recording
from tests.support.stores import slow_on_postgresql

SCHEDULES = [(name, schedule) for name, scenario in SCENARIOS.items() for schedule in scenario["schedules"]]


@pytest.mark.parametrize("name", SCENARIOS)
@slow_on_postgresql
def test_names_the_injected_fault_at_every_checkpoint(store, name):
    deployment, events, sent = Deployment(store), recording(name), 0
    for point in sorted(SCENARIOS[name]["checkpoints"], key=lambda checkpoint: checkpoint["after_events"]):
        deployment.send(events[sent : point["after_events"]])
        sent = point["after_events"]
        answer = deployment.trace(point["dataset"]["name"], point["at"], point["dataset"]["namespace"])
        faulty = ("broken", "at_risk") if "judgement_call" in point else ("broken",)
        assert answer.status in (("healthy",) if point["healthy"] else faulty), point
        assert {cause.job.name for cause in answer.causes} == {job["name"] for job in point["root_jobs"]}, (
            point
        )
        assert all(gap.message.startswith("No job has reported writing it") for gap in answer.gaps)
        assert not any("int_items_priced" in gap.dataset.name for gap in answer.gaps), "it is ephemeral"


@pytest.mark.parametrize(
    ("name", "schedule"), SCHEDULES, ids=[schedule["job"]["name"] for _, schedule in SCHEDULES]
)
def test_expects_the_next_run_when_airflow_does(deployment, name, schedule):
    deployment.send(recording(name))
    job, due = schedule["job"]["name"], schedule["first_missed_due"]
    if due is None:
        assert job not in deployment.missed("2027-03-01T00:00:00Z")
    else:
        assert job not in deployment.missed(at(due) + timedelta(seconds=59))
        assert deployment.missed(at(due) + timedelta(minutes=15))[job].due_at == at(due)


def test_a_failed_load_is_named_with_all_that_the_engineer_needs(deployment):
    deployment.send(recording("airflow3/load_fails_mart_green"))
    answer = deployment.trace("marts.fct_order_line", "2026-12-25T11:48:00Z")
    (cause,) = answer.causes
    assert cause.message.startswith('column "status" does not exist')
    assert cause.owner == "ingest-team"
    assert cause.log_url.endswith("/tasks/load_raw_orders?try_number=1")
    assert cause.last_good < cause.since
    assert (cause.path[0].name, cause.path[-1].name) == (
        "analytics.raw.orders",
        "analytics.marts.fct_order_line",
    )
    date = "2026-12-25T11:47:13.389747+00:00"
    dates = f"--start-date {date} --end-date {date} --yes"
    assert [step.command for step in answer.rerun] == [
        f"airflow tasks clear load_orders -t load_raw_orders --downstream --only-failed {dates}",
        "OPENLINEAGE_NAMESPACE=shop-dbt dbt-ol build --select stg_order_items",
        "OPENLINEAGE_NAMESPACE=shop-dbt dbt-ol build --select int_order_lines",
        "OPENLINEAGE_NAMESPACE=shop-dbt dbt-ol build --select fct_order_line",
    ]


def test_a_failed_model_borrows_owner_and_log_from_its_airflow_task(deployment):
    deployment.send(recording("airflow3/dbt_model_error"))
    (cause,) = deployment.trace("marts.fct_order_line", "2026-12-25T11:49:00Z").causes
    assert cause.owner == "analytics-team"
    assert "/tasks/dbt_build" in cause.log_url


def test_airflow_2_gets_an_anchored_pattern(deployment):
    name = "airflow2/af2_gate_without_datasets_fails"
    deployment.send(recording(name))
    point = next(checkpoint for checkpoint in SCENARIOS[name]["checkpoints"] if not checkpoint["healthy"])
    steps = deployment.trace("raw.order_totals", point["at"]).rerun
    assert [step.command.split()[5] for step in steps] == [
        "'^fetch_export$'",
    ]


def test_a_paused_dag_lists_its_tables_and_those_below_them(deployment):
    deployment.send(recording("airflow3/cron_goes_silent"))
    (missed,) = deployment.missed("2026-12-25T12:01:30Z").values()
    assert (missed.count, missed.schedule, missed.source) == (3, "* * * * *", "airflow")
    assert [table.name for table in missed.datasets] == [
        "analytics.raw.fx_rates",
        "analytics.intermediate.int_order_lines",
        "analytics.marts.fct_order_line",
    ]


def test_a_model_that_was_passed_over_behind_an_ephemeral_one_has_not_been_built(deployment):
    events = recording("airflow3/dbt_model_error_structured_logs")
    deployment.send(events)
    failed_at = next(event["eventTime"] for event in events if event["eventType"] == "FAIL")
    answer = deployment.trace("int_order_lines", at(failed_at) + timedelta(seconds=30))
    assert answer.status == "broken"
    assert answer.built_at is None or answer.built_at < at(failed_at)
