"""Opens, updates, merges and resolves incidents."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from datetime import datetime, timedelta

from lineage.status.faults import CauseKind
from monitors.incidents.announcer import Announcer
from monitors.incidents.assessment import Assessment
from monitors.incidents.corrections import corrected_roots
from monitors.incidents.joined_gates import holder_of, joined_gates, stopped_runs
from monitors.incidents.records import (
    Harm,
    Incident,
    Report,
    Severity,
    last_with_root,
    merged_incidents,
    open_incidents,
    save,
)
from monitors.incidents.stopped_tasks import explained_by_gates, is_old_stop
from monitors.incidents.timeline import TimelineEntry, add_entry
from monitors.incidents.titles import title_of

# A run that was due, or that began, this long before we went down may have reported while we were.
BEFORE_DOWNTIME = {CauseKind.MISSED: timedelta(minutes=15), CauseKind.LOST: timedelta(hours=1)}

Downtime = tuple[datetime, datetime]


class Lifecycle:
    """Works inside one transaction, so that each change commits together with its messages."""

    def __init__(
        self,
        announcer: Announcer,
        downtime: Downtime | None,
        may_clear: Callable[[Incident], bool] | None = None,
    ) -> None:
        """`may_clear` tells whether events that are known to be on their way could end an incident."""
        self.may_clear = may_clear
        self.announcer, self.downtime = announcer, downtime
        self.connection, self.alerts, self.now = announcer.connection, announcer.config.alerts, announcer.now
        # Read again under lock: a person may have acted on one since the sweep looked.
        self.incidents = open_incidents(self.connection, lock=True)
        self.joined = joined_gates(self.connection, self.incidents)

    def apply(self, assessments: Mapping[str, Assessment | None], harms: Mapping[str, list[Harm]]) -> None:
        standing = {root: each for root, each in assessments.items() if each}
        explained = corrected_roots(self.incidents, assessments)
        explained |= {symptom: root for root, each in standing.items() for symptom in each.report.symptoms}
        explained |= explained_by_gates(self.incidents, self.joined, standing)
        explained |= {each.root: root for root, found in harms.items() for each in found if each.root != root}
        for root, assessment in standing.items():
            if root not in explained:
                self._update(root, assessment, harms.get(root, []))
        # A page first, so that it lives on and nobody is woken a second time.
        for symptom in sorted(self.incidents.values(), key=lambda each: each.severity is not Severity.PAGE):
            if symptom.root in explained and explained[symptom.root] in self.incidents:
                self._merge(self.incidents.pop(symptom.root), explained[symptom.root])
        for root, incident in self.incidents.items():
            if root in assessments and root not in standing:
                self._change(incident, clear_since=incident.clear_since or self.now)
        self._join_gates()
        for root, incident in list(self.incidents.items()):
            self._change(incident, stopped_runs=stopped_runs(self.joined.get(root, [])))
            if incident.clear_since and incident.stopped_runs:
                self._await_gates(incident)
            elif incident.clear_since:
                self._resolve_unless_flapping(incident)
            elif not self._awaits_events(weighed := self._weigh(incident, self._harms_of(root, harms))):
                self.announcer.keep_posted(weighed)

    def _awaits_events(self, incident: Incident) -> bool:
        is_unproven = incident.announced is None and not _is_measured(incident.harms)
        return is_unproven and self.may_clear is not None and self.may_clear(incident)

    def _harms_of(self, root: str, harms: Mapping[str, list[Harm]]) -> list[Harm]:
        """Also those laid to the gates that have joined it, and to the tasks that they stopped."""
        held = {name for each in self.joined.get(root, ()) for name in (each.root, *each.report.symptoms)}
        roots = (root, *sorted(held - self.incidents.keys()))
        return list(dict.fromkeys(each for name in roots for each in harms.get(name, [])))

    def _join_gates(self) -> None:
        for gate in list(self.incidents.values()):
            if holder := holder_of(gate, self.incidents, self.joined):
                self._merge(self.incidents.pop(gate.root), holder)
                self.joined = joined_gates(self.connection, self.incidents)

    def _await_gates(self, incident: Incident) -> None:
        """The cause is mended, but a run that it stopped has yet to be cleared."""
        report = incident.report
        self._change(incident, report=replace(report, cause=replace(report.cause, fixed=True)))
        self.announcer.keep_posted(incident)

    def _update(self, root: str, assessment: Assessment, harms: list[Harm]) -> None:
        incident, report = self.incidents.get(root), assessment.report
        if incident and incident.dismissed and _is_new_fault(incident.report, report):
            self._release(incident)
            incident = None
        if incident is None and not assessment.is_fault:
            return
        if incident is None and not _is_measured(harms) and is_old_stop(self.connection, report.cause):
            return
        incident = incident or self._open(root, report)
        announce_at = incident.announce_at
        if incident.announced is None:
            is_news = assessment.is_news or _is_measured(harms)
            announce_at = (announce_at or self._end_of_wait(incident)) if is_news else None
        self._change(incident, report=report, announce_at=announce_at, clear_since=None)

    def _open(self, root: str, report: Report) -> Incident:
        incident = self.incidents[root] = Incident(None, root, "", Severity.WARN, report, self.now)
        before, cause = last_with_root(self.connection, root), report.cause
        if before and before.announced and before.resolved_at:
            incident.flapping = self.now - before.resolved_at < self.alerts.flap_window
        if self.downtime and cause.kind in BEFORE_DOWNTIME:
            incident.after_downtime = (
                self.downtime[0] - BEFORE_DOWNTIME[cause.kind] <= cause.since <= self.downtime[1]
            )
        save(self.connection, incident)
        add_entry(self.connection, incident.id, TimelineEntry(self.now, "detected", note=title_of(incident)))
        return incident

    def _end_of_wait(self, incident: Incident) -> datetime:
        caught_up = (
            [self.downtime[1] + self.alerts.catch_up] if self.downtime and incident.after_downtime else []
        )
        return max([self.now + self.alerts.group_wait, *caught_up])

    def _weigh(self, incident: Incident, harms: list[Harm]) -> Incident:
        """A page stays a page, so that it does not flap as its SLO hovers at the threshold."""
        pages = any(each.severity is Severity.PAGE for each in harms)
        if pages and incident.dismissed and incident.severity is Severity.WARN:
            self._release(incident)
            incident = self._open(incident.root, incident.report)
            incident.announce_at = self.now
        if incident.announce_at is None and _is_measured(harms):
            incident.announce_at = self._end_of_wait(incident)
        worst_first = sorted(
            harms, key=lambda each: (each.severity is not Severity.PAGE, -(each.burn or 0), each.root)
        )
        self._change(
            incident,
            harms=worst_first or incident.harms,
            severity=Severity.PAGE if pages else incident.severity,
        )
        return incident

    def _merge(self, symptom: Incident, root: str) -> None:
        """Whoever was told of the symptom first hears of the cause under the same incident."""
        survivor, absorbed = self.incidents[root], symptom
        if symptom.announced and not symptom.dismissed and not survivor.announced:
            survivor, absorbed = symptom, survivor
            survivor.root, survivor.report, survivor.clear_since = root, absorbed.report, None
            self.incidents[root] = survivor
        absorbed.merged_into = survivor.id
        save(self.connection, absorbed)
        save(self.connection, survivor)
        add_entry(self.connection, survivor.id, TimelineEntry(self.now, "merged", note=absorbed.title))

    def _resolve_unless_flapping(self, incident: Incident) -> None:
        if incident.dismissed:
            self._release(incident)
        elif (
            not (incident.flapping and incident.announced and incident.clear_since)
            or self.now - incident.clear_since >= self.alerts.flap_window
        ):
            self.announcer.resolve(incident, TimelineEntry(self.now, "resolved"))

    def _release(self, incident: Incident) -> None:
        # These joined it after it was resolved by hand.
        for symptom in merged_incidents(self.connection, incident):
            self.announcer.resolve(symptom, TimelineEntry(self.now, "resolved"))
        self._change(incident, dismissed=False)
        del self.incidents[incident.root]

    def _change(self, incident: Incident, **changes: object) -> None:
        before = copy(incident)
        vars(incident).update(changes)
        incident.title = title_of(incident)
        if incident != before:
            save(self.connection, incident)


def _is_measured(harms: list[Harm]) -> bool:
    """An old cause is news after all once it burns a budget. Lineage only repeats what the old events say."""
    return any(each.indicator != "lineage" for each in harms)


def _is_new_fault(before: Report, now: Report) -> bool:
    return not now.cause.fixed and (before.cause.run_id, before.cause.since) != (
        now.cause.run_id,
        now.cause.since,
    )
