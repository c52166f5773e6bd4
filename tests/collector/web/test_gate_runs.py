from dataclasses import replace

from collector.web.gate_runs import by_dag_run, latest_runs, whole_run
from lineage.timestamps import TICK
from monitors.checks.base import CheckStatus
from monitors.gates.answers import Gate, GateList, GateResult, GateState, TaskRun
from monitors.gates.request import Mode
from tests.support.events import at


def mapped(hour, index, status=None):
    task = TaskRun("prod", "shop", f"run{hour}", "gate.check", index)
    gate = Gate(f"{hour}.{index}", GateState.RUNNING, Mode.FAIL, "orders", at(hour), run=task)
    if status is None:
        return gate
    return gate.finished(
        [GateResult("orders", f"rule{index}", "unique", CheckStatus(status), 0, "")], at(hour)
    )


def test_mapped_tasks_show_as_one_run_that_passes_only_when_all_have():
    statuses = {1: ("pass", "pass"), 2: ("pass", "warn", "fail"), 3: ("pass", None)}
    runs = by_dag_run([mapped(hour, *status) for hour in statuses for status in enumerate(statuses[hour])])
    assert [(run.status, run.stopped) for run in runs] == [
        ("running", False),
        ("fail", True),
        ("pass", False),
    ]


def test_failures_are_named_before_warnings():
    results = [
        GateResult("orders", status, "unique", CheckStatus(status), 0, "") for status in ("warn", "fail")
    ]
    (run,) = by_dag_run([mapped(1, 0).finished(results, at(1))])
    assert [result.check for result in run.failures] == ["fail", "warn"]


def test_a_run_is_whole_however_many_gates_it_has_and_however_old_it_is(monkeypatch):
    gates = [
        replace(mapped(hour, index, "fail" if index == 249 else "pass"), submitted_at=at(hour) - index * TICK)
        for hour in (4, 3, 2, 1)
        for index in range(250)
    ]
    monkeypatch.setattr("collector.web.gate_runs.list_gates", lambda *asked: GateList(gates[: asked[-1]]))
    runs = [*latest_runs(None, 1), whole_run(None, gates[-250])]
    assert [(run.status, len(run.gates)) for run in runs] == [("fail", 250)] * 2
