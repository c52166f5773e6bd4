"""Repairs, against a stand-in for Airflow in which the test ends each task."""

from dataclasses import replace

import httpx
import pytest

from lineage.graph.lookup import find_dataset
from lineage.status.faults import Subject
from lineage.status.rerun import ordered_steps, repair_of
from lineage.status.root_causes import root_causes
from lineage.status.versions import Read
from monitors.airflow.actions import StepError, request_for
from monitors.incidents.records import incident_with_id, save, timeline_of
from monitors.repairs.planning import plan_repair, start_repair, stop_repair
from monitors.repairs.records import latest_repair
from monitors.repairs.runner import RepairRunner
from sql.errors import ConflictError, InputError
from tests.support.airflow import DAILY, RealDagRun
from tests.support.events import at, parent, run

MODEL = {"jobType": {"integration": "DBT", "jobType": "MODEL"}}


def load(number, end="COMPLETE"):
    sql = f"delete from raw where ds = '{at(24 * number).date()}'; insert into raw select * from s"
    dag = RealDagRun("d", 24 * number, {"load": []}, timetable=DAILY)
    dag.task("load", 24 * number + 0.1, [], ["raw"], end, sql=sql)
    return dag.end(24 * number + 0.2, load="failed" if end == "FAIL" else "success")


def models(time, inside=None):
    kind = {"jobType": {"integration": "DBT", "jobType": "JOB"}}
    facets = {"run_facets": parent(inside) if inside else {}, "job_facets": kind}
    events = run(time, "dbt-run-p", **facets)
    for source, table in (("raw", "stg"), ("stg", "mart")):
        events += run(
            time, f"model.p.{table}", [source], [table], run_facets=parent(events[0]), job_facets=MODEL
        )
        time += 0.001
    return events


def transform(number):
    dag = RealDagRun("t", 24 * number + 1, {"dbt": []}, timetable=DAILY | {"expression": "0 1 * * *"})
    dag.task("dbt", 24 * number + 1.1, lasts=at(0.1) - at(0))
    return dag.end(24 * number + 1.3, dbt="success") + models(24 * number + 1.15, dag.last_task[0])


class Workshop:
    def __init__(self, airflow):
        self.airflow, self.store, self.cleared = airflow, airflow.deployment.store, []
        api, usual = airflow.api, airflow.api.routes
        api.routes = lambda: [(r"POST /dags/([^/]+)/clearTaskInstances", self._clear), *usual()]

    def plan(self):
        config = self.airflow.deployment.config
        return plan_repair(self.store, config.airflow, 1, self.airflow.now, self.airflow.connect)

    def start(self):
        return start_repair(self.store, self.plan(), None, "ada", self.airflow.now)

    def advance(self):
        """Each time by a new runner, as after a restart."""
        config = self.airflow.deployment.config
        RepairRunner(config.airflow, self.airflow.connect).advance_all(self.store, lambda: self.airflow.now)
        with self.store.read() as connection:
            repair = latest_repair(connection, 1)
        return repair.state, *(step.state for step in repair.steps)

    def finish(self, state="success"):
        for task in self.airflow.api.instances.values():
            if task["state"] is None:
                task.update(state=state, try_number=task["try_number"] + 1)
                self.airflow.api.runs[task["dag_id"], task["dag_run_id"]]["state"] = state

    def _clear(self, query, body, dag):
        run = self.airflow.api.runs[dag, body["dag_run_id"]]
        tasks = [
            task
            for task in self.airflow.api.instances_of(run)
            if task["task_id"] in body["task_ids"] or [task["task_id"], task["map_index"]] in body["task_ids"]
            if (task["state"] == "failed" or not body["only_failed"])
        ]
        for task in () if body["dry_run"] else tasks:
            task["state"], run["state"] = None, "queued"
            self.cleared.append((dag, run["logical_date"]))
        return {"task_instances": tasks}


@pytest.fixture
def shop(connect):
    airflow = connect(repair=True)
    airflow.happen(load(0), load(1, "FAIL"), load(2, "FAIL"), load(3), *map(transform, range(4)))
    airflow.alerts(74)
    return Workshop(airflow)


def test_the_plan_shows_a_dry_run_of_each_step_and_changes_nothing(shop):
    plan = shop.plan()
    assert [step.description.partition("__")[0] for step in plan.steps] == [
        "Clears load in the run scheduled",
        "Clears load in the run scheduled",
        "Clears dbt in the run scheduled",
    ]
    assert len(plan.steps[2].commands) == 2
    assert not shop.cleared


def test_steps_run_in_order_across_intervals_and_dags_and_each_once(shop):
    assert shop.start().id == shop.start().id
    assert shop.advance() == shop.advance() == ("running", "running", "pending", "pending")
    for _ in range(2):
        shop.finish()
        shop.advance()
    shop.finish()
    assert shop.advance() == ("succeeded",) * 4
    assert shop.cleared == [("d", at(24)), ("d", at(48)), ("t", at(73))]
    assert shop.start().state == "succeeded"
    with shop.store.read() as connection:
        notes = [entry for entry in timeline_of(connection, 1) if entry.action == "repair"]
    assert (notes[0].by, len(notes), notes[-1].note) == ("ada", 8, "Every step has succeeded.")


def test_it_stops_at_the_first_failure(shop):
    shop.start()
    shop.advance()
    shop.finish("failed")
    assert shop.advance() == ("failed", "failed", "pending", "pending")
    assert len(shop.cleared) == 1


def test_a_person_can_stop_it(shop):
    shop.start()
    shop.advance()
    stop_repair(shop.store, 1, "ada", at(74))
    shop.finish()
    assert shop.advance()[0] == "stopped"
    assert len(shop.cleared) == 1


@pytest.mark.parametrize("merges_first", [True, False])
def test_incidents_that_merge_share_one_repair(shop, merges_first):
    def merge():
        with shop.store.write() as connection:
            symptom = incident_with_id(connection, 1)
            save(connection, cause := replace(symptom, id=None, root=Subject.parse("job:7")))
            save(connection, replace(symptom, merged_into=cause.id))

    if merges_first:
        merge()
    started = shop.start()
    if not merges_first:
        merge()
    assert shop.start().id == started.id
    stopped = stop_repair(shop.store, 1 if merges_first else 2, "ada", at(74))
    assert (stopped.id, stopped.state) == (started.id, "stopped")


@pytest.mark.parametrize("arrives", [True, False])
def test_a_request_whose_answer_is_lost_is_taken_exactly_once(shop, arrives):
    def lose(request):
        if b'"dry_run":false' in request.content:
            shop.airflow.api.interceptor = lambda request: None
            if arrives:
                shop.airflow.api.answer(request)
            raise httpx.ReadError("the connection was reset")

    shop.start()
    shop.airflow.api.interceptor = lose
    assert shop.advance()[1] == "sending"
    # It fails again before we look, so only the try number shows that it ran.
    shop.finish("failed")
    shop.airflow.now = at(74.1)
    assert shop.advance()[1] == ("failed" if arrives else "running")
    assert len(shop.cleared) == 1


def test_a_plan_that_has_changed_is_not_started(shop):
    seen = shop.plan().plan
    shop.airflow.api.instances["d", f"scheduled__{at(24).isoformat()}", "load", -1]["state"] = "success"
    with pytest.raises(ConflictError):
        start_repair(shop.store, shop.plan(), seen, "ada", at(74))


def test_a_task_that_somebody_is_running_is_not_killed(shop):
    shop.start()
    shop.airflow.api.instances["t", f"scheduled__{at(73).isoformat()}", "dbt", -1]["state"] = "running"
    for _ in range(2):
        shop.advance()
        shop.finish()
    assert shop.advance() == ("failed", "succeeded", "succeeded", "failed")
    assert len(shop.cleared) == 2


def test_an_old_confirmation_starts_nothing(shop):
    shop.start()
    shop.airflow.now = at(80)
    assert shop.advance()[0] == "failed"
    assert not shop.cleared


@pytest.mark.parametrize("obstacle", ["repair: true", "is paused"])
def test_it_does_not_start_without_the_opt_in_or_in_a_paused_dag(shop, obstacle):
    shop.airflow.configure(repair=obstacle == "is paused")
    shop.airflow.api.dag("d", is_paused=True)
    with pytest.raises(InputError, match=obstacle):
        shop.start()
    assert not shop.cleared


def test_a_step_outside_airflow_is_left_to_the_person(connect):
    airflow = connect(repair=True)
    airflow.happen(load(0), load(1, "FAIL"), load(2), models(49))
    airflow.alerts(50)
    shop = Workshop(airflow)
    assert "dbt-ol" in shop.start().steps[1].commands[0]
    shop.advance()
    shop.finish()
    assert shop.advance() == ("handed_over", "succeeded", "manual", "manual")


@pytest.mark.parametrize("outcome", ["success", "skipped"])
def test_a_skipped_map_index_is_cleared_alone(airflow, outcome):
    dag = RealDagRun("d", 1, {"load": []})
    for index in range(3):
        dag.task("load", 1.1, [], ["raw"], index=index, sql="insert into raw select * from s")
    airflow.happen(dag.end(1.2, load="success"))
    airflow.api.instances["d", f"scheduled__{at(1).isoformat()}", "load", 1]["state"] = "skipped"
    airflow.poll(1.11)
    with airflow.deployment.snapshot(2) as snapshot:
        table = find_dataset(snapshot, "raw")
        subjects = {cause.fault.subject for cause in root_causes(snapshot, table)}
        (step,) = ordered_steps([repair_of(snapshot, Read(table, snapshot.at), subjects)])
    shop = Workshop(airflow)
    request = request_for(airflow.connect(airflow.deployment.config.airflow[0]), *step.actions)
    before = request.before()
    request.send()
    assert [task["map_index"] for task in airflow.api.instances.values() if task["state"] is None] == [1]
    shop.finish(outcome)
    if outcome == "success":
        assert request.has_succeeded(before)
    else:
        with pytest.raises(StepError, match="did not run"):
            request.has_succeeded(before)
