"""Carries out the form on an incident's page. It has one text, which is the note or the reason."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from collector.app import App
from collector.operations.checks import Checks
from collector.operations.incidents import IncidentDetail, OnCall
from collector.operations.lineage import Tracer
from collector.web.forms import duration_in
from collector.web.overrides import decide_once, reason_for
from lineage.graph.identity import canonical, declared_dataset
from lineage.graph.overrides import Action, Decision
from lineage.names import Name
from lineage.timestamps import format_timestamp
from monitors.incidents.actions import AlreadyResolvedError, IncidentAction, ReviewVerdict
from sql.errors import InputError

DONE = {Action.ACCEPT: "Accepted", Action.RETIRE: "Retired", Action.UNRETIRE: "Took back the retirement of"}


@dataclass(frozen=True)
class IncidentResponse:
    app: App
    incident: IncidentDetail
    person: str | None
    sent: dict[str, str]

    @property
    def text(self) -> str:
        return self.sent.get("note", "")

    def carry_out(self) -> int:
        """Returns the incident to show next, which is another after a merge."""
        action = self.sent.get("action", "")
        if action in list(IncidentAction):
            return self._step(IncidentAction(action))
        if action in list(Action):
            self._decide(Action(action))
        elif action == "silence":
            duration = duration_in(self.sent, "duration")
            OnCall(self.app).silence(
                reason=self.text, incident=self.incident.id, duration=duration, by=self.person
            )
        elif action == "check" and (dataset := self.incident.cause.dataset):
            results = Checks(self.app).check(dataset.name).results
            with self.app.snapshot() as snapshot:
                table = canonical(snapshot, dataset)
                # Other warehouses may have a table of the same name.
                others = {
                    name
                    for name, warehouse in self.app.config.warehouses.items()
                    if declared_dataset(snapshot, warehouse.dataset_name(dataset.name)).namespace
                    != table.namespace
                }
            own = (
                f"{result.check}: {result.message}"
                for result in results
                if result.check == self.incident.cause.check and result.warehouse not in others
            )
            self._note("\n".join(filter(None, ("Checked again.", *own, self.text))))
        else:
            raise InputError("This incident has no such action. Press one of its buttons.")
        return self.incident.id

    def _step(self, action: IncidentAction) -> int:
        verdict = next((known for known in ReviewVerdict if known == self.sent.get("verdict")), None)
        try:
            done = OnCall(self.app).act(
                self.incident.id, action, note=self.text or None, by=self.person, verdict=verdict
            )
        except AlreadyResolvedError:
            # It ended while the page was open, or the button was pressed twice.
            done = OnCall(self.app).incident(self.incident.id)
            if self.text and self.text not in (entry.note for entry in done.timeline[-1:]):
                self._note(self.text)
        return done.id

    def _decide(self, action: Action) -> None:
        reason = reason_for(action, self.text)
        decision = decide_once(
            self.app, action, reason, partial(self._override(action), reason=reason, by=self.person)
        )
        subject = decision.job.name if decision.job else f"the {decision.check} check"
        interval = f" for {format_timestamp(decision.interval)}" if decision.interval else ""
        self._note(f"{DONE[action]} {subject}{interval}: {decision.reason}")

    def _override(self, action: Action) -> Callable[..., Decision]:
        tracer, cause = Tracer(self.app), self.incident.cause
        if action is Action.ACCEPT:
            accept = partial(tracer.accept, interval=self.sent.get("interval") or None)
            job = self.incident.scheduled_job or cause.job
            return (
                partial(accept, job=job) if job else partial(accept, dataset=cause.dataset, check=cause.check)
            )
        if cause.job is None:
            raise InputError("The cause of this incident is no job.")
        job = Name(cause.job.namespace, self.sent.get(action) or cause.job.name)
        return partial(tracer.retire if action is Action.RETIRE else tracer.unretire, job)

    def _note(self, text: str) -> None:
        OnCall(self.app).act(self.incident.id, IncidentAction.NOTE, note=text, by=self.person)
