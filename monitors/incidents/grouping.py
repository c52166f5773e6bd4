"""Picks the root faults. This finds the pairs that may be related; `lineage.status.explains` decides."""

from dataclasses import replace

from lineage.names import Name
from lineage.status.explains import TRACED, Link, Pair, explains
from lineage.status.faults import Subject, SubjectKind
from monitors.incidents.records import FaultReport, Incident, reports_by_subject
from monitors.incidents.sources import Ended, Faults, Incidents, OpenFault


class Grouping:
    """The open faults, each either a root or filed under the one that explains it."""

    def __init__(self, incidents: Incidents, faults: Faults) -> None:
        self._incidents, self._faults = incidents, faults
        self._causes: dict[Subject, Subject] = {}
        self.changed = {subject: fault for subject, fault in faults.items() if isinstance(fault, OpenFault)}
        # Every gate that still fails, since its cause may get an incident later than it does.
        self.gates = {
            subject: report
            for subject, report in (reports_by_subject(incidents) | self._changed_reports()).items()
            if subject.kind is SubjectKind.GATE and not isinstance(faults.get(subject), Ended)
        }
        self._file_withdrawn()
        for subject, fault in self.changed.items():
            # Propagation and the scheduler's source have asked the rules about these already.
            for symptom in () if subject in self.gates else fault.report.symptoms:
                self.file(symptom, subject)
        self._file_unreachable()
        self._keep_gates_filed()
        self._file_stopped_tasks()
        self._file_gates()

    def file(self, symptom: Subject, cause: Subject) -> None:
        """Faults never all explain each other away."""
        if symptom not in self.causes_of(cause) and symptom != cause:
            self._causes[symptom] = cause

    def causes_of(self, subject: Subject) -> list[Subject]:
        """What explains it, then what explains that. Empty for a root."""
        chain = []
        while subject in self._causes:
            chain.append(subject := self._causes[subject])
        return chain

    def incident_of(self, symptom: Subject) -> Subject | None:
        """The furthest of its causes that has an incident by now."""
        return next((root for root in reversed(self.causes_of(symptom)) if root in self._incidents), None)

    def holders(self) -> dict[Subject, Subject]:
        """For each open fault, the subject of the incident that it has, shares or is about to get."""
        reports = {
            root: incident.report
            for root, incident in self._incidents.items()
            if root not in self._faults and not incident.clear_since
        }
        reports |= {
            subject: fault.report
            for subject, fault in self.changed.items()
            if fault.opens or subject in self._incidents
        }
        holders = {
            symptom: gate for gate, report in self.gates.items() for symptom in (gate, *report.symptoms)
        }
        holders |= {root: root for root in reports}
        holders |= {
            symptom: root
            for root, report in reports.items()
            if not report.gate
            for symptom in report.symptoms
        }
        return {subject: [holder, *self.causes_of(holder)][-1] for subject, holder in holders.items()}

    def _changed_reports(self) -> dict[Subject, FaultReport]:
        return {subject: fault.report for subject, fault in self.changed.items()}

    def _file_withdrawn(self) -> None:
        """A late event, or a fix that did not help, can show that we named the wrong root.

        That is no recovery, and no new fault.
        """
        withdrawn = [
            incident
            for root, incident in self._incidents.items()
            if root.kind in TRACED and isinstance(self._faults.get(root), Ended)
            if not (incident.clear_since or incident.dismissed)
        ]
        by_dataset: dict[Name, dict[Subject, Incident]] = {}
        for incident in withdrawn:
            for dataset in incident.report.datasets:
                by_dataset.setdefault(dataset, {})[incident.root] = incident
        for subject, fault in self.changed.items() if withdrawn else ():
            if fault.opens and subject not in self._incidents:
                cause = fault.report.as_fault(subject)
                near = {
                    root: old
                    for name in fault.report.datasets
                    for root, old in by_dataset.get(name, {}).items()
                }
                for root, incident in near.items():
                    named = replace(incident.report.as_fault(root), learned_at=incident.opened_at)
                    link = Link.OUTLASTS if subject in incident.report.symptoms else Link.REPLACES
                    if explains(Pair(named, cause, link=link)):
                        self.file(root, subject)

    def _file_unreachable(self) -> None:
        """A scheduler that starts nothing and does not answer is down once, not twice."""
        for subject in self.changed:
            scheduler = Subject(SubjectKind.SCHEDULER, subject.key)
            known = self.changed.get(scheduler) or self._incidents.get(scheduler)
            if subject.kind is SubjectKind.SCHEDULER_API and known and not known.report.cause.fixed:
                self.file(subject, scheduler)

    def _keep_gates_filed(self) -> None:
        """Also after the cause is fixed, for as long as the gate fails for nothing else."""
        for root, incident in self._incidents.items():
            for gate, before in incident.gates.items():
                report = self.gates.get(gate)
                is_same = report and _upstream_of(report) == _upstream_of(before)
                if is_same and self._explains_gate(root, gate):
                    self.file(gate, root)

    def _file_stopped_tasks(self) -> None:
        for gate, report in self.gates.items():
            for symptom in self.changed.keys() & report.symptoms:
                fault = self.changed[symptom].report.as_fault(symptom)
                if explains(Pair(fault, report.as_fault(gate), link=Link.STOPS)):
                    self.file(symptom, gate)

    def _file_gates(self) -> None:
        """Only if every fault that the gate found upstream has an incident that people are notified of."""
        loose = [
            gate
            for gate, report in self.gates.items()
            if _upstream_of(report) and gate not in self._causes
            if not (gate in self._incidents and self._incidents[gate].dismissed)
        ]
        holders = self.holders() if loose else {}
        for gate in loose:
            roots = [holders.get(cause, gate) for cause in _upstream_of(self.gates[gate])]
            if all(
                root != gate and self._notifies(root) and self._explains_gate(root, gate) for root in roots
            ):
                self.file(gate, roots[0])

    def _explains_gate(self, root: Subject, gate: Subject) -> bool:
        report = (self.changed.get(root) or self._incidents[root]).report
        return explains(Pair(self.gates[gate].as_fault(gate), report.as_fault(root), link=Link.FOUND_BY))

    def _notifies(self, root: Subject) -> bool:
        incident, fault = self._incidents.get(root), self.changed.get(root)
        if incident is None:
            return fault is not None and fault.opens and fault.notifies and not fault.is_excused
        will_notify = fault.notifies if fault and not incident.notified else incident.notify_at is not None
        return will_notify and not incident.resolved_at


def _upstream_of(report: FaultReport) -> list[Subject]:
    return report.gate.causes if report.gate else []
