"""The blame benchmark is only worth its figures if its simulator is independent, and true to life."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.blame.claims import Alert, Answer, Question
from benchmarks.blame.scoring import Scorer
from benchmarks.blame.simulator.calendar import DAY, HOUR
from benchmarks.blame.simulator.deployment import DATABASE, Dag, Deployment, Lineage, Table, Task
from benchmarks.blame.simulator.faults import Fault, Kind, Repair
from benchmarks.blame.simulator.ledger import Ledger
from benchmarks.blame.simulator.world import Scenario, World
from benchmarks.blame.trial import PRODUCT, play
from benchmarks.blame.truth import truths
from tests.support.recordings import SCENARIOS, recording

ROOT = Path(__file__).parents[2]
SMALL = Scenario(seed=1, jobs=50, history_days=3, calm_days=0, fault_days=1, faults_per_day=4)
BUSY = Scenario(seed=1, jobs=300, history_days=1, calm_days=0, fault_days=6, faults_per_day=30)


def lived(scenario):
    world = World(scenario)
    world.run_until(scenario.days * DAY)
    return world, [event for _, event in world.wire.arrivals(float("inf"))]


def facet_names(events):
    return {
        (kind["integration"], kind["jobType"], part, name)
        for event in events
        if (kind := event["job"].get("facets", {}).get("jobType"))
        for part in ("job", "run")
        for name in event[part].get("facets", {})
    }


class FailedLoad:
    """A load fails on day 1, and a mart is then built from its table."""

    def __init__(self, lineage=Lineage.SQL, *, day=None, is_uncertain=False):
        dag = Dag("crm", "airflow", DAY, HOUR, 0)
        self.raw = Table("raw", "leads", [Table("app", "leads", kind="source")], lineage=lineage)
        self.mart = Table("marts", "leads", [self.raw])
        self.load = Task(dag, "load", 10, 0, output=self.raw)
        dag.tasks += [self.load, Task(dag, "build", 10, 0, output=self.mart)]
        self.deployment, self.ledger = Deployment([dag]), Ledger(0, lambda table, rows: None)
        self.fault = Fault(Kind.FAILURE, self.load, DAY, 2 * DAY, Repair.REBUILD, self.load)
        date = day and day * DAY + HOUR
        blame = self.ledger.blame(self.fault, "crm.load", DAY, logical_date=date, is_uncertain=is_uncertain)
        self.ledger.pass_over([self.raw], [blame], day)
        self.write(self.mart)

    def write(self, table, day=None):
        self.ledger.write(table, self.ledger.read(table.inputs, 2 * DAY, day), day)

    def truths(self):
        return truths(self.deployment, self.ledger, is_watched=False)

    def errors(self, subject, **answer):
        (truth,) = (truth for question, truth in self.truths().items() if question.subject is subject)
        return list(truth.errors_in(Answer(**answer)))

    def outcome(self, alerts, culprits):
        scorer = Scorer(self.ledger, calm_until=0)
        for alert in alerts:
            scorer.judge_alert(alert)
        answers = {Question(table): Answer(culprits) for table in (self.raw, self.mart)}
        scorer.judge_answers(self.truths(), answers, 2 * DAY)
        return scorer.close([self.fault], 0).outcomes[0]


@pytest.fixture(scope="module")
def busy():
    return lived(BUSY)


def test_the_simulator_imports_nothing_of_the_product():
    script = "import sys, benchmarks.blame.simulator.world; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert "simpy" in loaded
    assert {"collector", "monitors", "lineage", "sql"}.isdisjoint(loaded)


def test_a_seed_always_gives_the_same_events():
    assert lived(SMALL)[1] == lived(SMALL)[1]


def test_every_kind_of_fault_strikes_and_every_table_recovers(busy):
    world, _ = busy
    assert {fault.kind for fault in world.faults if fault.struck_at} == set(Kind)
    assert [table for table in world.deployment.tables if world.ledger.blames(table)] == []


def test_every_kind_of_pipeline_is_struck(busy):
    world, _ = busy
    struck = {name for fault in world.faults if fault.struck_at for name in fault.pipelines}
    assert struck == {
        *(f"Python, {way}" for way in ("outputs in the config", "an asset", "a hook", "no lineage")),
        *("partitioned", "mapped", "awaited by a sensor", "starts an asset's DAG", "dbt from cron"),
    }


def test_a_third_of_the_loads_report_no_dataset_even_through_a_hook(busy):
    world, events = busy
    loads = {task.job for task in world.deployment.tasks if task.output and task.dag.tier == 0}
    reporting = {event["job"]["name"].partition(".query.")[0] for event in events if event["outputs"]}
    assert len(loads - reporting) >= len(loads) / 3


def test_a_dag_run_can_fail_while_it_calls_its_mapped_task_successful(busy):
    states = [event["run"]["facets"].get("airflowState") for event in busy[1] if event["eventType"] == "FAIL"]
    assert any(set(state["tasksState"].values()) == {"success"} for state in states if state)


def test_a_failed_day_stays_missing_until_that_day_is_loaded():
    case, missing = FailedLoad(day=1), {"crm.load": {DAY + HOUR}}
    case.write(case.raw, day=2)
    assert case.errors(case.raw, culprits={"crm.load"}, intervals=missing) == []
    assert case.errors(case.raw, culprits={"crm.load"}, intervals={"crm.load": {2 * DAY + HOUR}}) == [
        "lacks the interval 2026-04-07T01:00 of crm.load",
        "adds the interval 2026-04-08T01:00 of crm.load",
    ]
    case.write(case.raw, day=1)
    case.ledger.did_its_work("crm.load", 1)
    assert case.errors(case.raw) == []
    assert case.errors(case.mart) == ["lacks crm.load"]
    assert case.errors(case.mart, culprits={"crm.load"}) == []


def test_a_task_without_lineage_is_owed_by_its_own_trace_and_its_readers_owe_a_gap():
    case = FailedLoad(Lineage.NONE)
    assert case.errors(case.load) == ["lacks crm.load"]
    assert case.errors(case.mart) == ["lacks a gap about analytics.raw.leads"]
    for culprits in (set(), {"crm.load"}, {case.mart.full_name}):
        assert case.errors(case.mart, culprits=culprits, gaps={case.raw.full_name}) == []
    assert case.errors(case.mart, culprits={"crm.build"}, gaps={case.raw.full_name}) == ["adds crm.build"]


@pytest.mark.parametrize(("is_uncertain", "errors"), [(True, []), (False, ["lacks crm.load"])])
def test_at_risk_is_enough_only_where_no_event_proves_the_harm(is_uncertain, errors):
    case = FailedLoad(is_uncertain=is_uncertain)
    assert case.errors(case.mart, suspects={"crm.load"}) == errors


@pytest.mark.parametrize(
    ("alerts", "culprits", "is_exact"),
    [
        ([Alert(DAY + 60, "crm.load")], {"crm.load"}, True),
        ([Alert(DAY + 60, "crm.load")], {"crm.load", "crm.build"}, False),
        ([Alert(DAY + 60, "crm.build")], {"crm.load"}, False),
        ([], {"crm.load"}, False),
    ],
)
def test_a_fault_is_exact_if_every_answer_is_and_an_alert_named_it(alerts, culprits, is_exact):
    assert FailedLoad().outcome(alerts, culprits).is_exact == is_exact


def test_it_sends_no_facet_that_real_producers_do_not(busy):
    real = [event for name in SCENARIOS for event in recording(name)]
    real += recording("pipelines/a_hook_truncate_then_fail")
    assert facet_names(busy[1]) <= facet_names(real)


@pytest.mark.slow
def test_hopwatch_names_the_roots_of_a_day_of_faults_where_the_baselines_do_not(postgres, tmp_path):
    scores = play(SMALL, postgres.new_database(DATABASE), tmp_path / "store.db", tick=300)
    product = scores.pop(PRODUCT)
    assert product.mistakes == []
    assert product.counts["exact"] > max(score.counts["exact"] for score in scores.values())
