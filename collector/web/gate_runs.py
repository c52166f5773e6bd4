"""Gates as people think of them: mapped tasks make one for each check, but it is one run of the DAG."""

from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection

from monitors.gates.answers import TROUBLES, VERBS, Gate, GateResult, GateState
from monitors.gates.history import find_gate
from sql.errors import NotFoundError

MOST_GATES = 500


@dataclass(frozen=True)
class GateRun:
    # The worst first.
    gates: list[Gate]

    @property
    def first(self) -> Gate:
        return self.gates[0]

    @property
    def status(self) -> str:
        return self.first.status or self.first.state

    @property
    def stopped(self) -> bool:
        return any(each.stop for each in self.gates)

    @property
    def passed_on_warnings(self) -> bool:
        is_done = all(gate.state is GateState.DONE for gate in self.gates)
        return is_done and self.status not in TROUBLES and any(gate.passed_on_warnings for gate in self.gates)

    @property
    def results(self) -> list[GateResult]:
        return [result for each in self.gates for result in each.results]

    @property
    def troubles(self) -> list[GateResult]:
        """What stopped the pipeline comes before what only warned."""
        return [each for status in VERBS for each in self.results if each.status is status]


def by_dag_run(gates: list[Gate]) -> list[GateRun]:
    """Newest first."""
    groups: dict[object, list[Gate]] = {}
    for gate in sorted(gates, key=lambda each: each.submitted_at, reverse=True):
        run = gate.run
        key = (run.dag_id, run.run_id, run.task_id, run.namespace, gate.dataset) if run else gate.id
        groups.setdefault(key, []).append(gate)
    return [GateRun(sorted(each, key=_rank)) for each in groups.values()]


def runs_of(connection: Connection, gate_ids: list[str]) -> list[GateRun]:
    gates = []
    for each in gate_ids:
        # An incident may outlive its gates.
        with suppress(NotFoundError):
            gates.append(find_gate(connection, each))
    return by_dag_run(gates)


def _rank(gate: Gate) -> int:
    """A run has not passed until its last gate has."""
    if gate.status in VERBS:
        return list(VERBS).index(gate.status)
    return len(VERBS) + (gate.state is GateState.DONE)
