from collector.web.gate_runs import by_dag_run
from monitors.checks.base import CheckStatus
from monitors.gates.answers import Gate, GateResult, GateState, TaskRun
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
    runs = by_dag_run([mapped(hour, *each) for hour in statuses for each in enumerate(statuses[hour])])
    assert [(each.status, each.stopped) for each in runs] == [
        ("running", False),
        ("fail", True),
        ("pass", False),
    ]


def test_failures_are_named_before_warnings():
    results = [GateResult("orders", each, "unique", CheckStatus(each), 0, "") for each in ("warn", "fail")]
    (run,) = by_dag_run([mapped(1, 0).finished(results, at(1))])
    assert [each.check for each in run.troubles] == ["fail", "warn"]
