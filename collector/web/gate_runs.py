"""Gates as people think of them: mapped tasks make one for each check, but it is one run of the DAG."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection

from collector.app import App
from collector.operations.masks import masked
from monitors.checks.base import CheckStatus
from monitors.gates.answers import FAILING, VERBS, Gate, GateResult, GateState
from monitors.gates.queue import find_gate, list_gates
from sql.errors import NotFoundError

FIRST_BATCH = 100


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
        return any(gate.stop for gate in self.gates)

    @property
    def passed_on_warnings(self) -> bool:
        is_done = all(gate.state is GateState.DONE for gate in self.gates)
        return is_done and self.status not in FAILING and any(gate.passed_on_warnings for gate in self.gates)

    @property
    def results(self) -> list[GateResult]:
        return [result for gate in self.gates for result in gate.results]

    @property
    def sampled(self) -> list[GateResult]:
        return [result for result in self.failures if result.sample]

    @property
    def failures(self) -> list[GateResult]:
        """What stopped the pipeline comes before what only warned."""
        return [result for status in VERBS for result in self.results if result.status is status]


def by_dag_run(gates: list[Gate]) -> list[GateRun]:
    """Newest first."""
    groups: dict[object, list[Gate]] = {}
    for gate in sorted(gates, key=lambda gate: gate.submitted_at, reverse=True):
        run = gate.run
        key = (run.dag_id, run.run_id, run.task_id, run.namespace, gate.dataset) if run else gate.id
        groups.setdefault(key, []).append(gate)
    return [GateRun(sorted(group, key=_rank)) for group in groups.values()]


def masked_runs(app: App, runs: list[GateRun]) -> list[GateRun]:
    return by_dag_run(masked(app, [gate for run in runs for gate in run.gates]))


def latest_runs(
    connection: Connection, count: int, contract: str | None = None, dataset: str | None = None
) -> list[GateRun]:
    """A run may have any number of gates, so this reads on until twice as many add nothing."""
    known: list[GateRun] = []
    for gates in _ever_more_gates(connection, contract, dataset):
        runs = by_dag_run(gates)[:count]
        if runs == known and len(runs) == count:
            break
        known = runs
    return known


def whole_run(connection: Connection, gate: Gate) -> GateRun:
    """A try that a retry has replaced stands alone."""
    known = GateRun([gate])
    for gates in _ever_more_gates(connection, None, gate.dataset) if gate.run else ():
        run = next((run for run in by_dag_run(gates) if gate in run.gates), GateRun([gate]))
        if run == known and gates and gates[len(gates) // 2].submitted_at < gate.submitted_at:
            break
        known = run
    return known


def runs_of(connection: Connection, gate_ids: list[str]) -> list[GateRun]:
    gates = []
    for gate_id in gate_ids:
        # An incident may outlive its gates.
        with suppress(NotFoundError):
            gates.append(find_gate(connection, gate_id))
    return by_dag_run(gates)


def _ever_more_gates(
    connection: Connection, contract: str | None, dataset: str | None
) -> Iterator[list[Gate]]:
    """The newest gates, twice as many each time, until there are no more."""
    limit = FIRST_BATCH
    while True:
        gates = list_gates(connection, contract, dataset, limit).gates
        yield gates
        if len(gates) < limit:
            return
        limit *= 2


def _rank(gate: Gate) -> int:
    """A run has not passed until its last gate has."""
    if gate.status in VERBS:
        return list(VERBS).index(gate.status)
    return len(VERBS) + (gate.state is GateState.DONE) + (gate.status is CheckStatus.PASS)
