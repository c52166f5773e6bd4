"""Gates and quarantine, for the command line, the API and the pages."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from time import sleep
from uuid import uuid4

from collector import clock
from collector.gate_subjects import find_subject
from collector.installation import Installation
from lineage.names import Name
from monitors.alerts.delivery import deliver
from monitors.bookmarks import Bookmarks
from monitors.checks.base import CheckStatus
from monitors.checks.results import save_results
from monitors.emitting.gates import emit_gate
from monitors.gates import quarantine, queue
from monitors.gates.answers import WHOLE_GATE, CheckList, Gate, GateResult, GateState, TaskRun
from monitors.gates.lineage_check import judge_lineage
from monitors.gates.measuring import Measured, measure
from monitors.gates.quarantine import Reopened, Resolution, Resolved
from monitors.gates.queue import Claim
from monitors.gates.recording import Recorder
from monitors.gates.request import GateRequest
from monitors.gates.scoping import refuse_unscopable
from monitors.gates.subjects import Guarded, Subject
from monitors.incidents.announcer import Announcer
from monitors.incidents.records import open_incidents
from sql.errors import InputError

SWEEPS_MISSED = 4
LOOK_AGAIN = timedelta(seconds=0.5)


class Gating:
    def __init__(self, site: Installation) -> None:
        self._site = site

    def checks(self, request: GateRequest) -> CheckList:
        return find_subject(self._site, request).listed()

    def submit(self, request: GateRequest) -> Gate:
        """Leaves the work to a server."""
        claim, subject = self._accept(request)
        return queue.submit(self._site.store, claim.gate, claim.request, subject.contract_id)

    def run(self, request: GateRequest) -> Gate:
        """Does the work here. No server can take it over, since this config may not be the server's."""
        claim, subject = self._accept(request.model_copy(update={"request_id": None}))
        while (measured := self._measure(claim, subject)) is None:
            sleep(LOOK_AGAIN.total_seconds())
        return self._finish(claim, subject, measured, is_queued=False)

    def work_on(self, claim: Claim) -> None:
        try:
            subject = find_subject(self._site, claim.request)
            measured = self._measure(claim, subject)
        except InputError as error:
            # The contract or the config has changed since the gate was accepted.
            self.give_up(claim, str(error))
            return
        if measured is None:
            queue.put_back(self._site.store, claim, clock.now() + LOOK_AGAIN)
        else:
            self._finish(claim, subject, measured)

    def give_up(self, claim: Claim, reason: str) -> None:
        table = claim.gate.dataset
        subject = Subject([Guarded(table, Name("", table))], [])
        with suppress(InputError):
            subject = find_subject(self._site, claim.request)
        result = GateResult(table, WHOLE_GATE, WHOLE_GATE, CheckStatus.ERROR, None, reason)
        self._finish(claim, subject, [Measured(result)])

    def tell_without_server(self) -> None:
        """Where no server sweeps this store, nobody else would send a gate's alert."""
        site, now = self._site, clock.now()
        with site.store.write() as connection:
            swept_at = Bookmarks(connection).get("swept")
            if not site.config.alerts.routes or (
                swept_at and now - swept_at < SWEEPS_MISSED * site.config.sweep_every
            ):
                return
            for incident in open_incidents(connection, lock=True).values():
                if incident.report.gate:
                    incident.announce_at = min(now, incident.announce_at or now)
                    Announcer(connection, site.config, now).keep_posted(incident)
        for route in site.config.alerts.routes:
            deliver(site.store, route, clock.now)

    def resolve(self, asked: Resolution) -> Resolved:
        with self._site.store.write() as connection:
            return quarantine.resolve(connection, asked, clock.now())

    def reopen(self, asked: Resolution) -> Reopened:
        with self._site.store.write() as connection:
            return quarantine.reopen(connection, asked)

    def _accept(self, request: GateRequest) -> tuple[Claim, Subject]:
        subject = find_subject(self._site, request)
        monitors = subject.chosen(request.checks)
        refuse_unscopable(monitors, request)
        if request.contract:
            # A version that is saved while the gate waits must not change what it checks.
            request = request.model_copy(update={"contract": subject.contract})
        given = request.request_id
        gate_id = hashlib.sha256(given.encode()).hexdigest()[:32] if given else uuid4().hex
        task, site_url = request.run, self._site.config.public_url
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
            url=f"{site_url.rstrip('/')}/gate?id={gate_id}" if site_url else None,
        )
        return Claim(gate, request, uuid4().hex), subject

    def _measure(self, claim: Claim, subject: Subject) -> list[Measured] | None:
        """None while it is worth waiting for events."""
        site, request = self._site, claim.request
        monitors, warehouses = subject.chosen(request.checks), site.config.warehouses
        lineage: list[GateResult] = []
        if request.lineage:
            with site.snapshot(downstream=True) as snapshot:
                lineage, is_provisional = judge_lineage(snapshot, warehouses, subject, monitors, request)
            if is_provisional and snapshot.now < claim.gate.submitted_at + timedelta(
                seconds=request.lineage_wait
            ):
                return None
        measured = measure(
            site.store, site.settings, warehouses, monitors, request, clock.now(), site.catalog.policies
        )
        # Only the checks that the clock also runs speak for the published table: no draft or old version.
        watched = {each.key: each.check for each in site.monitors}
        return [
            replace(each, published=None)
            if each.published and watched.get(each.published.monitor.key) != each.published.monitor.check
            else each
            for each in measured
        ] + [Measured(each) for each in lineage]

    def _finish(
        self, claim: Claim, subject: Subject, measured: list[Measured], *, is_queued: bool = True
    ) -> Gate:
        site = self._site
        with site.store.write() as connection:
            if not is_queued:
                queue.add(connection, claim, subject.contract_id)
            if not queue.release(connection, claim):
                return claim.gate
            gate = Recorder(connection, claim, subject, clock.now()).record(measured, site.config)
        if published := [each.published for each in measured if each.published]:
            save_results(site.store, published)
        names = {each.result.check for each in measured}
        emit_gate(site.config.openlineage, gate, [each for each in subject.monitors if each.name in names])
        return gate
