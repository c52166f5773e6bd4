"""Operations on gates and quarantined rows, and the work of running a gate."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from time import sleep
from uuid import uuid4

from collector import clock
from collector.app import App
from collector.operations.contracts import Contracts
from collector.operations.masks import masked
from collector.operations.names import known_dataset
from collector.operations.registry import Limit, UnknownContractError, operation
from lineage.graph.identity import declarations_for, shown
from lineage.names import Name
from monitors.alerts.delivery import deliver
from monitors.checks.base import CheckStatus
from monitors.checks.monitor import monitors_on
from monitors.checks.results import save_results
from monitors.contracts.status import concerns
from monitors.gates import quarantine, queue
from monitors.gates.anomalies import AnomalyList, list_anomalies
from monitors.gates.answers import WHOLE_GATE, Gate, GateList, GateResult, GateState, TaskRun
from monitors.gates.checks import Measured, measure, refuse_unscopable
from monitors.gates.quarantine import Reopened, Resolution, Resolved, RowFilter, RowPage
from monitors.gates.queue import Claim, find_gate, list_gates
from monitors.gates.request import CheckList, GateRequest, GateTarget, Guarded, validated
from monitors.gates.results import Recorder
from monitors.gates.upstream import check_upstream
from monitors.openlineage_export import emit_gate
from monitors.sweep import sweep_gates
from sql.errors import AmbiguousError, InputError, NotFoundError

LOOK_AGAIN = timedelta(seconds=0.5)


@dataclass(frozen=True)
class Gates:
    app: App

    @operation("POST", "/gates", name="gate", status=202, scopes=("gate", "write"))
    def submit(self, request: GateRequest) -> Gate:
        """Queues a gate. Poll `/gates/{id}` until its state is `done`, then halt if `stop` is true."""
        claim, subject = self._accept(request)
        return queue.submit(self.app.store, claim.gate, claim.request, subject.contract_id)

    @operation("GET", "/gates")
    def gates(self, contract: str | None = None, dataset: str | None = None, limit: Limit = 50) -> GateList:
        """Newest first, without the tries that a retry has replaced."""
        with self.app.store.read() as connection:
            answer = list_gates(connection, contract, dataset, limit)
        return replace(answer, gates=masked(self.app, answer.gates))

    @operation("GET", "/gates/checks", scopes=("read", "gate"))
    def checks(
        self, contract: str | None = None, dataset: str | None = None, warehouse: str | None = None
    ) -> CheckList:
        """What a gate would run, for a task per check. The contract comes back pinned to its version."""
        request = validated(GateRequest, contract=contract, dataset=dataset, warehouse=warehouse)
        return find_subject(self.app, request).listed()

    @operation("GET", "/gates/anomalies")
    def anomalies(self, contract: str | None = None, limit: Limit = 50) -> AnomalyList:
        """Counts of failing rows that were far above their check's own history, newest first."""
        with self.app.store.read() as connection:
            return AnomalyList(list_anomalies(connection, contract, limit=limit))

    @operation("GET", "/gates/{gate_id}", scopes=("read", "gate"))
    def gate(self, gate_id: str) -> Gate:
        with self.app.store.read() as connection:
            gate = find_gate(connection, gate_id)
        return masked(self.app, [gate])[0]

    @operation("GET", "/quarantine")
    def rows(self, wanted: RowFilter) -> RowPage:
        """Newest first. Pass `next` as `before` for the following page."""
        with self.app.store.read() as connection:
            page = quarantine.list_rows(connection, wanted)
        return replace(page, rows=masked(self.app, page.rows))

    @operation("POST", "/quarantine/resolve", name="resolution")
    def resolve(self, asked: Resolution) -> Resolved:
        """Resolves the open rows with these ids, or all those of a dataset, a contract or a check."""
        with self.app.store.write() as connection:
            return quarantine.resolve(connection, asked, clock.now())

    @operation("POST", "/quarantine/reopen", name="reopening")
    def reopen(self, asked: Resolution) -> Reopened:
        with self.app.store.write() as connection:
            return quarantine.reopen(connection, asked)

    def run(self, request: GateRequest) -> Gate:
        """Does the work here. No server can take it over, since this config may not be the server's."""
        claim, subject = self._accept(request.model_copy(update={"request_id": None}))
        self.app.record()
        while (measured := self._measure(claim, subject)) is None:
            sleep(LOOK_AGAIN.total_seconds())
        gate = self._finish(claim, subject, measured, is_queued=False)
        sweep_gates(self.app.store, self.app.config, clock.now())
        return gate

    def work_on(self, claim: Claim) -> None:
        try:
            subject = find_subject(self.app, claim.request)
            measured = self._measure(claim, subject)
        except InputError as error:
            # The contract or the config has changed since the gate was accepted.
            self.give_up(claim, str(error))
            return
        if measured is None:
            queue.put_back(self.app.store, claim, clock.now() + LOOK_AGAIN)
        else:
            self._finish(claim, subject, measured)

    def give_up(self, claim: Claim, reason: str) -> None:
        table = claim.gate.dataset
        subject = GateTarget([Guarded(table, Name("", table))], [])
        with suppress(InputError):
            subject = find_subject(self.app, claim.request)
        result = GateResult(table, WHOLE_GATE, WHOLE_GATE, CheckStatus.ERROR, None, reason)
        self._finish(claim, subject, [Measured(result)])

    def notify_without_server(self) -> None:
        """Where no server sweeps this store, nobody else would send a gate's alert."""
        store, config = self.app.store, self.app.config
        if config.alerts.routes and sweep_gates(store, config, clock.now(), notify=True):
            for route in config.alerts.routes:
                deliver(store, route, clock.now)

    def _accept(self, request: GateRequest) -> tuple[Claim, GateTarget]:
        subject = find_subject(self.app, request)
        monitors = subject.chosen(request.checks)
        refuse_unscopable(monitors, request)
        if request.contract:
            # A version that is saved while the gate waits must not change what it checks.
            request = request.model_copy(update={"contract": subject.contract})
        given = request.request_id
        gate_id = hashlib.sha256(given.encode()).hexdigest()[:32] if given else uuid4().hex
        task, public_url = request.run, self.app.config.public_url
        run = TaskRun(**task.model_dump(exclude={"upstream_task_ids"})) if task else None
        if run and not (run.log_url or "").startswith(("http://", "https://")):
            run = replace(run, log_url=None)
        gate = Gate(
            id=gate_id,
            state=GateState.QUEUED,
            mode=request.mode,
            dataset=subject.guarded(monitors)[0].table,
            submitted_at=clock.now(),
            contract=subject.contract,
            table=request.table,
            scope=request.scope,
            not_enforced=subject.not_enforced if monitors else [],
            run=run,
            url=f"{public_url.rstrip('/')}/gate?id={gate_id}" if public_url else None,
        )
        return Claim(gate, request, uuid4().hex), subject

    def _measure(self, claim: Claim, subject: GateTarget) -> list[Measured] | None:
        """None while it is worth waiting for events."""
        app, request = self.app, claim.request
        monitors, warehouses = subject.chosen(request.checks), app.config.warehouses
        lineage: list[GateResult] = []
        if request.lineage:
            with app.snapshot(downstream=True) as snapshot:
                lineage, is_provisional = check_upstream(snapshot, warehouses, subject, monitors, request)
            if is_provisional and snapshot.now < claim.gate.submitted_at + timedelta(
                seconds=request.lineage_wait
            ):
                return None
        measured = measure(
            app.store, app.settings, warehouses, monitors, request, clock.now(), app.catalog.policies
        )
        # Only the checks that the clock also runs speak for the published table: no draft or old version.
        watched = {monitor.key: monitor.check for monitor in app.monitors}
        return [
            replace(measurement, published=None)
            if measurement.published
            and watched.get(measurement.published.monitor.key) != measurement.published.monitor.check
            else measurement
            for measurement in measured
        ] + [Measured(result) for result in lineage]

    def _finish(
        self, claim: Claim, subject: GateTarget, measured: list[Measured], *, is_queued: bool = True
    ) -> Gate:
        app = self.app
        with app.store.write() as connection:
            if not is_queued:
                queue.add(connection, claim, subject.contract_id)
            if not queue.release(connection, claim):
                return claim.gate
            gate = Recorder(connection, claim, subject, clock.now()).record(measured)
        if published := [measurement.published for measurement in measured if measurement.published]:
            save_results(app.store, published)
        names = {measurement.result.check for measurement in measured}
        emit_gate(
            app.config.openlineage, gate, [monitor for monitor in subject.monitors if monitor.name in names]
        )
        return gate


def find_subject(app: App, request: GateRequest) -> GateTarget:
    """The contract or the dataset that a gate names."""
    if request.dataset is None:
        return _contract(app, request)
    if request.checks == []:
        return _for_lineage(app, request.dataset, request.dataset_namespace)
    monitors = [monitor for monitor in app.monitors if request.warehouse in (None, monitor.warehouse)]
    try:
        monitors = monitors_on(monitors, request.dataset)
    except InputError:
        _refuse_if_rules_are_missing(app, request.dataset)
        raise
    _refuse_if_rules_are_missing(app, monitors[0].table)
    if len({monitor.warehouse for monitor in monitors}) > 1:
        raise AmbiguousError(f"{request.dataset!r} is in several warehouses. Name one.")
    first = monitors[0]
    declared = [entry for entry in app.config.datasets if entry.table == first.table]
    return GateTarget(
        list(
            dict.fromkeys(Guarded(monitor.table, monitor.dataset, monitor.warehouse) for monitor in monitors)
        ),
        monitors,
        owner=next((entry.owner for entry in declared if entry.owner), None),
        runbook=next((entry.runbook for entry in declared if entry.runbook), None),
    )


def _refuse_if_rules_are_missing(app: App, table: str) -> None:
    """A dataset's checks include its contracts', so the rest alone must not open the gate."""
    for problem in app.catalog.problems:
        if problem.is_fault and concerns(problem, table):
            raise InputError(
                f"A contract on {table} cannot be used, so nothing was checked. {problem.message}"
            )


def _contract(app: App, request: GateRequest) -> GateTarget:
    contracts = Contracts(app)
    if request.contract:
        try:
            contracts.entry(request.contract)
        except AmbiguousError:
            raise
        except NotFoundError as error:
            raise UnknownContractError(str(error)) from None
        bound = contracts.bound(request.contract, request.warehouse)
    else:
        bound = contracts.bound_text(request.contract_text or "", request.warehouse)
    home = app.config.warehouses[bound.warehouse]
    tables = dict.fromkeys([*(monitor.table for monitor in bound.monitors), *bound.compiled.tables])
    if not tables:
        raise InputError(f"The contract {bound.contract.id} describes no table. Add one under `schema`.")
    return GateTarget(
        [Guarded(table, home.dataset_name(table), bound.warehouse) for table in tables],
        list(bound.monitors),
        contract_id=bound.contract.id,
        contract=bound.version.ref if request.contract else bound.contract.id,
        owner=bound.contract.owner,
        not_enforced=[rule.name for rule in bound.contract.rules if not rule.enforced],
        primary_keys=bound.primary_keys,
    )


def _for_lineage(app: App, text: str, namespace: str | None) -> GateTarget:
    """A table that nothing names yet is no mistake: the events of its first build may be on their way."""
    with app.snapshot() as snapshot:
        if (dataset := known_dataset(snapshot, text, namespace)) is None:
            return GateTarget([Guarded(text, Name(namespace or "", text))], [])
        declared = declarations_for(snapshot, dataset)
        return GateTarget(
            [Guarded(text, shown(snapshot, dataset))],
            [],
            owner=next((entry.owner for entry in declared if entry.owner), None),
            runbook=next((entry.runbook for entry in declared if entry.runbook), None),
        )
