"""The one state machine of incidents: it opens, updates, merges and resolves them."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from datetime import datetime

from lineage.status.faults import Subject, SubjectKind
from monitors.alerts.messages import AlertEvent, DeadlineRisk, Severity, SloImpact
from monitors.gates.results import set_dismissed
from monitors.incidents.downtime import Downtime, may_be_unheard
from monitors.incidents.grouping import Grouping
from monitors.incidents.notifications import Notifier
from monitors.incidents.records import (
    FaultReport,
    Incident,
    TimelineEntry,
    add_entry,
    last_with_root,
    open_incidents,
    save,
    with_merged,
)
from monitors.incidents.sources import Backlog, Ended, Faults, OpenFault
from monitors.incidents.titles import title_of


class IncidentLifecycle:
    """Works inside one transaction, so that each change commits together with its messages."""

    def __init__(self, notifier: Notifier, downtime: Downtime | None = None) -> None:
        self.notifier, self.downtime = notifier, downtime
        self.connection, self.alerts, self.now = notifier.connection, notifier.config.alerts, notifier.now
        # Read again under lock: a person may have acted on one since the sweep looked.
        self.incidents = open_incidents(self.connection, lock=True)

    def apply(
        self,
        faults: Faults,
        impacts: Mapping[Subject, list[SloImpact]],
        risks: Mapping[Subject, list[DeadlineRisk]] | None = None,
    ) -> None:
        """Burning SLOs and deadlines at risk come by the fault that explains them, which may be their own."""
        grouping = Grouping(self.incidents, faults)
        for subject in (*impacts, *(risks or {})):
            slos, deadlines = impacts.get(subject, ()), (risks or {}).get(subject, ())
            for root_text in (*(slo.root for slo in slos), *(risk.root for risk in deadlines)):
                grouping.file(Subject.parse(root_text), subject)
        for subject, fault in grouping.changed.items():
            if not grouping.causes_of(subject):
                self._update(subject, fault, impacts.get(subject, []))

        gates = self._gates_by_incident(grouping)
        deadlines_by_root: dict[Subject, list[DeadlineRisk]] = {}
        for subject, own in (risks or {}).items():
            deadlines_by_root.setdefault(grouping.incident_of(subject) or subject, []).extend(own)
        # A page first, so that it lives on and nobody is woken a second time.
        for symptom in sorted(
            self.incidents.values(), key=lambda incident: incident.severity is not Severity.PAGE
        ):
            if holder := grouping.incident_of(symptom.root):
                self._merge(self.incidents.pop(symptom.root), holder)
        for root, incident in list(self.incidents.items()):
            ended = faults.get(root)
            clear_since = incident.clear_since or (self.now if isinstance(ended, Ended) else None)
            self._change(incident, clear_since=clear_since, gates=gates.get(root, {}))
            if clear_since is None:
                if risks is not None:
                    self._change(incident, deadlines=deadlines_by_root.get(root, []))
                self._weigh(incident, impacts.get(root, []))
            elif incident.stopped_runs:
                report = incident.report
                self._change(incident, report=replace(report, cause=replace(report.cause, fixed=True)))
            else:
                self._end(incident, clear_since, ended.note if isinstance(ended, Ended) else None)

    def notify(self, backlog: Backlog | None) -> None:
        """Sends what is due, unless events that are known to be on their way could end the incident."""
        for incident in self.incidents.values():
            is_unproven = incident.notified is None and not _is_measured(incident.slos)
            is_held = is_unproven and backlog is not None and backlog.may_clear(incident)
            if incident.stopped_runs if incident.clear_since else not is_held:
                self.notifier.notify(incident)

    def note_unfixed(self, reasons: Mapping[Subject, str], faults: Faults) -> None:
        """Also on the new report in `faults`, if tables downstream keep the incident open."""
        for root, reason in reasons.items():
            if (incident := self.incidents.get(root)) and not incident.report.unfixed:
                self._change(incident, report=_as_unfixed(incident.report, reason))
                self._note(incident, "note", reason)
            if isinstance(fault := faults.get(root), OpenFault):
                faults[root] = replace(fault, report=_as_unfixed(fault.report, reason))

    def _gates_by_incident(self, grouping: Grouping) -> dict[Subject, dict[Subject, FaultReport]]:
        gates: dict[Subject, dict[Subject, FaultReport]] = {}
        filed = {gate for incident in self.incidents.values() for gate in incident.gates}
        for gate, report in grouping.gates.items():
            own = self.incidents.get(gate)
            if gate in grouping.changed:
                set_dismissed(self.connection, gate, dismissed=bool(own and own.dismissed))
            if holder := grouping.incident_of(gate):
                gates.setdefault(holder, {})[gate] = report
                if gate not in filed and own is None:
                    self._note(self.incidents[holder], "merged", title_of(self._new(gate, report)))
        return gates

    def _update(self, root: Subject, fault: OpenFault, slos: list[SloImpact]) -> None:
        incident, report = self.incidents.get(root), fault.report
        if incident and incident.dismissed and _is_new_fault(incident.report, report):
            self._release(incident)
            incident = None
        if incident is None and (not fault.opens or (fault.is_excused and not _is_measured(slos))):
            return
        incident = incident or self._open(root, report)
        notify_at = incident.notify_at
        if incident.notified is None:
            is_news = fault.notifies or _does_harm(incident, slos)
            notify_at = (notify_at or self._end_of_wait(incident)) if is_news else None
        affected = set(report.datasets)
        recovered = [
            name for name in (*incident.recovered, *incident.report.datasets) if name not in affected
        ]
        self._change(incident, report=report, recovered=recovered, notify_at=notify_at, clear_since=None)

    def _new(self, root: Subject, report: FaultReport) -> Incident:
        return Incident(None, root, "", Severity.WARN, report, self.now)

    def _open(self, root: Subject, report: FaultReport) -> Incident:
        incident = self.incidents[root] = self._new(root, report)
        # A gate's result changes only when somebody runs it, so its pass is no flap.
        before = None if root.kind is SubjectKind.GATE else last_with_root(self.connection, root)
        if before and before.notified and before.resolved_at:
            incident.flapping = self.now - before.resolved_at < self.alerts.flap_window
        incident.after_downtime = may_be_unheard(report.cause, self.downtime)
        save(self.connection, incident)
        self._note(incident, "detected", title_of(incident))
        return incident

    def _end_of_wait(self, incident: Incident) -> datetime:
        return max(self.now + self.alerts.group_wait, self._caught_up_at(incident))

    def _caught_up_at(self, incident: Incident) -> datetime:
        if self.downtime and incident.after_downtime:
            return self.downtime[1] + self.alerts.catch_up
        return self.now

    def _weigh(self, incident: Incident, slos: list[SloImpact]) -> None:
        """A page stays a page, so that it does not flap as its SLO hovers at the threshold."""
        pages = any(slo.severity is Severity.PAGE for slo in slos)
        if pages and incident.dismissed and incident.severity is Severity.WARN:
            self._release(incident)
            incident = self._open(incident.root, incident.report)
            incident.notify_at = self.now
        worst_first = sorted(
            slos, key=lambda slo: (slo.severity is not Severity.PAGE, -(slo.burn or 0), slo.root)
        )
        self._change(
            incident,
            slos=worst_first or incident.slos,
            severity=Severity.PAGE if pages else incident.severity,
            notify_at=incident.notify_at
            or (self._end_of_wait(incident) if _does_harm(incident, slos) else None),
        )

    def _merge(self, symptom: Incident, root: Subject) -> None:
        """Whoever was notified of the symptom first hears of the cause under the same incident."""
        survivor, absorbed = self.incidents[root], symptom
        if symptom.notified and not symptom.dismissed and not survivor.notified:
            survivor, absorbed = symptom, survivor
            survivor.root, survivor.report, survivor.clear_since = root, absorbed.report, None
            self.incidents[root] = survivor
        elif symptom.notify_at and not (symptom.dismissed or survivor.notified):
            # Or each cause that is found further upstream would start the wait again.
            due_at = max(symptom.notify_at, self._caught_up_at(survivor))
            survivor.notify_at = min(due_at, survivor.notify_at or due_at)
        absorbed.merged_into = survivor.id
        save(self.connection, absorbed)
        save(self.connection, survivor)
        self._note(survivor, "merged", absorbed.title)

    def _end(self, incident: Incident, clear_since: datetime, note: str | None) -> None:
        if incident.dismissed:
            self._release(incident)
        elif (
            not (incident.flapping and incident.notified) or self.now - clear_since >= self.alerts.flap_window
        ):
            resolve(self.notifier, incident, TimelineEntry(self.now, "resolved", note=note))
            del self.incidents[incident.root]

    def _release(self, incident: Incident) -> None:
        """Lets go of the root of an incident that was resolved by hand, and of those that joined it since."""
        for symptom in with_merged(self.connection, incident)[1:]:
            if symptom.merged_into == incident.id:
                resolve(self.notifier, symptom, TimelineEntry(self.now, "resolved"))
        self._change(incident, dismissed=False)
        del self.incidents[incident.root]

    def _change(self, incident: Incident, **changes: object) -> None:
        before = copy(incident)
        vars(incident).update(changes)
        incident.title = title_of(incident)
        if incident != before:
            save(self.connection, incident)

    def _note(self, incident: Incident, action: str, note: str) -> None:
        add_entry(self.connection, incident.id, TimelineEntry(self.now, action, note=note))


def resolve(notifier: Notifier, incident: Incident, entry: TimelineEntry) -> None:
    """With all that it explains. No silence holds this back: whoever was notified must hear the end."""
    connection = notifier.connection
    for subject in (incident.root, *incident.gates):
        if subject.kind is SubjectKind.GATE:
            set_dismissed(connection, subject, dismissed=True)
    for member in with_merged(connection, incident):
        member.resolved_at = entry.at
        member.title, member.gates = title_of(member), {}
        save(connection, member)
        add_entry(connection, member.id, entry)
        if member.notified:
            notifier.close(member, AlertEvent.RESOLVED)


def acknowledge(notifier: Notifier, incident: Incident) -> None:
    """One that was merged into it may have an alert of its own, which a pager would go on escalating."""
    for member in with_merged(notifier.connection, incident):
        if member.acknowledged_at is None:
            member.acknowledged_at = notifier.now
            save(notifier.connection, member)
            if member is incident or member.notified:
                notifier.close(member, AlertEvent.ACKNOWLEDGED)


def _as_unfixed(report: FaultReport, reason: str) -> FaultReport:
    """A title quotes the first line of the message."""
    message = f"{reason}\n{report.cause.message.removeprefix(reason).lstrip()}"
    return replace(report, cause=replace(report.cause, message=message), unfixed=reason)


def _does_harm(incident: Incident, slos: list[SloImpact]) -> bool:
    """An old cause is news after all once it burns a budget or endangers a deadline."""
    return _is_measured(slos) or bool(incident.deadlines)


def _is_measured(slos: list[SloImpact]) -> bool:
    """Lineage only repeats what the old events say."""
    return any(slo.indicator != "lineage" for slo in slos)


def _is_new_fault(before: FaultReport, now: FaultReport) -> bool:
    if before.last_failed_at and now.last_failed_at and now.last_failed_at < before.last_failed_at:
        return False  # The latest of several failures was fixed, and an older one shows again.
    has_changed = (before.cause.run_id, before.cause.since) != (now.cause.run_id, now.cause.since)
    return has_changed and not now.cause.fixed
