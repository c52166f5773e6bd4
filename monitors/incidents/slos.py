"""Files each burning SLO under the fault that explains it. One that none explains is a fault of its own."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

import msgspec
from sqlalchemy import select

from lineage.graph.identity import shown
from lineage.graph.overrides import accepted_until
from lineage.names import Name, key_of
from lineage.snapshot import Snapshot
from lineage.status.check_faults import RECHECKED_WITHIN
from lineage.status.explains import Link, Pair, explains
from lineage.status.faults import CauseKind, Fault, Status, Subject, SubjectKind
from lineage.status.owners import responsible_for
from lineage.status.root_causes import root_causes
from lineage.status.table import StatusUpdate, StoredFault
from monitors.alerts.messages import Severity, SloImpact
from monitors.checks.history import StoredCheck
from monitors.incidents.records import FaultReport
from monitors.incidents.sources import Incidents, OpenFault, all_ended, first_seen, untraced_cause
from monitors.slos.budgets import LEAST_FAILURES_TO_PAGE, Level, SloStatus, budget_for, status_at
from monitors.slos.objectives import Objective
from monitors.slos.observations import datasets_of, lineage_breaches
from monitors.watermarks import Watermarks
from sql.schema import faults


class SloFaults:
    """After `evaluate`, `impacts` has the SLOs that each fault burns, and `faults` the SLOs' own.

    An SLO's watermark says when another fault last explained it.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        update: StatusUpdate,
        incidents: Incidents,
        holders: Mapping[Subject, Subject],
        watermarks: Watermarks,
        late: Mapping[Name, Subject],
    ) -> None:
        """`late` has the tables that have missed a deadline, each with the subject of its incident."""
        self._snapshot, self._update, self._incidents = snapshot, update, incidents
        self._holders, self._watermarks, self._late = holders, watermarks, late
        # The SLOs that are known to burn, for a fault that goes on.
        self._ongoing = {
            slo.root for root, incident in incidents.items() if root in holders for slo in incident.slos
        }
        self.impacts: dict[Subject, list[SloImpact]] = {}
        self.faults = all_ended(incidents, SubjectKind.SLO, SubjectKind.BUDGET)

    def evaluate(self, objectives: Sequence[Objective]) -> None:
        for objective in objectives:
            status = status_at(self._snapshot.connection, objective, self._snapshot.now)
            self._evaluate_budget(objective, status, self._evaluate_burn(objective, status))

    def _evaluate_burn(self, objective: Objective, status: SloStatus) -> SloImpact | None:
        subject = Subject.of(SubjectKind.SLO, key_of(*objective.key))
        breaching, has_failed = self._breaching(objective), self._has_failed_since_explained(status, subject)
        is_burning = status.level in (Level.WARN, Level.PAGE) and (
            str(subject) in self._ongoing or has_failed
        )
        # One late day would burn its windows for days, when nothing is left to do about it.
        if not (breaching or (is_burning and not objective.deadlines)):
            self._keep_without_data(subject, status)
            return None
        severity = Severity.PAGE if breaching or status.level is Level.PAGE else Severity.WARN
        impact = self._impact(objective, status, severity, subject)
        if holders := breaching or self._explaining(objective, subject)[:1]:
            for holder in holders:
                self.impacts.setdefault(holder, []).append(impact)
            self._watermarks[impact.root] = self._snapshot.now
            self.faults.pop(subject, None)
            return impact
        failing = self._failing_since(objective)
        # A check that has just failed has no incident only if its table was rebuilt since.
        awaits_recheck = any(self._snapshot.now - since <= RECHECKED_WITHIN for since in failing.values())
        if failing and all(since <= accepted_until(self._snapshot, key) for key, since in failing.items()):
            # A person has said that its failing checks are fine. The budget still counts them.
            self._watermarks[impact.root] = self._snapshot.now
        elif subject in self._incidents or (has_failed and not awaits_recheck):
            self._open(objective, status, subject, impact)
        return impact

    def _evaluate_budget(self, objective: Objective, status: SloStatus, burning: SloImpact | None) -> None:
        subject, when_spent = Subject.of(SubjectKind.BUDGET, key_of(*objective.key)), objective.slo.when_spent
        is_new, burn = subject not in self._incidents, Subject(SubjectKind.SLO, subject.key)
        has_warning = burn in self._incidents or self._watermarks.get(str(burn)) == self._snapshot.now
        is_failing = status.latest is not None and not status.latest.passed
        if status.level is Level.NO_DATA:
            self._keep_without_data(subject, status)
        elif not status.spent:
            self._watermarks.pop(str(subject), None)
        elif is_new and (status.level is Level.PAGE or (burning and burning.severity is Severity.PAGE)):
            # Whoever is dealing with that outage needs no second incident about what it cost.
            self._watermarks.setdefault(str(subject), self._snapshot.now)
        elif is_new and burning and when_spent == "warn" and has_warning and is_failing:
            # This may be the start of an outage, and it has a warning already.
            return
        elif (
            when_spent != "ignore"
            and str(subject) not in self._watermarks
            and _is_significant(objective, status)
        ):
            impact = self._impact(objective, status, Severity(when_spent), subject)
            self._open(objective, status, subject, replace(impact, spent=True))
            if burning and burn not in self._incidents and status.level is Level.WARN:
                # The blip that spent it is no incident of its own.
                self.faults.pop(burn, None)

    def _failing_since(self, objective: Objective) -> dict[int, datetime]:
        return {
            monitor.key: state.failing_since
            for monitor in objective.monitors
            if (state := StoredCheck(monitor).state(self._snapshot.connection, self._snapshot.at))
            and state.failing_since
        }

    def _has_failed_since_explained(self, status: SloStatus, subject: Subject) -> bool:
        """The windows still burn for a while after the cause is fixed."""
        latest, explained_at = status.latest, self._watermarks.get(str(subject))
        return (
            latest is not None
            and not latest.passed
            and (explained_at is None or latest.observed_at > explained_at)
        )

    def _keep_without_data(self, subject: Subject, status: SloStatus) -> None:
        if subject in self._incidents and status.level is Level.NO_DATA:
            del self.faults[subject]
            self.impacts[subject] = self._incidents[subject].slos

    def _breaching(self, objective: Objective) -> list[Subject]:
        if objective.deadlines and self._late:
            tables = datasets_of(self._snapshot, objective)
            return self._holding(self._late[table] for table in tables if table in self._late)
        if objective.slo.indicator != "lineage" or not self._holders:
            return []
        causes: list[Subject] = []
        for dataset in datasets_of(self._snapshot, objective):
            stored = self._stored_faults(dataset)
            # Every sweep of an outage asks this, so it traces only where the stored rows cannot tell.
            if all(fault.breaks and fault.kind is not CauseKind.TEST_FAILED for fault in stored):
                causes += (fault.subject for fault in stored)
            else:
                causes += (cause.fault.subject for cause in lineage_breaches(self._snapshot, dataset))
        return self._holding(causes)

    def _explaining(self, objective: Objective, subject: Subject) -> list[Subject]:
        """Its own checks' incidents, then those of its dataset's causes, the worst first."""
        slo, now = objective.slo, self._snapshot.now
        if not self._holders or (slo.indicator == "lineage" and slo.source != "external"):
            return []
        burn = Fault(
            CauseKind.CHECK_FAILED, subject, 0, None, now, now, "", bad_content=slo.indicator == "validity"
        )
        causes = [Subject.of(SubjectKind.CHECK, monitor.key) for monitor in objective.monitors]
        for dataset in datasets_of(self._snapshot, objective):
            # Only a trace says which faults are of content.
            upstream = (
                [cause.fault for cause in root_causes(self._snapshot, dataset)]
                if burn.bad_content
                else [
                    Fault(fault.kind, fault.subject, 0, fault.origin, fault.since, fault.latest_at, "")
                    for fault in self._stored_faults(dataset)
                ]
            )
            causes += (
                fault.subject for fault in upstream if explains(Pair(burn, fault, link=Link.MEASURED_BY))
            )
        return self._holding(causes)

    def _stored_faults(self, dataset: Name) -> list[StoredFault]:
        """With the sweep's update applied, the worst first."""
        if self._update.is_complete or dataset.key in self._update.datasets:
            status = self._update.datasets.get(dataset.key)
            found = status.faults if status else []
        else:
            bodies = self._snapshot.connection.scalars(
                select(faults.c.body).where(faults.c.dataset_key == dataset.key)
            )
            found = [msgspec.json.decode(body, type=StoredFault) for body in bodies]
        return sorted(found, key=lambda fault: (fault.fixed, not fault.breaks, fault.since, fault.subject))

    def _holding(self, subjects: Iterable[Subject]) -> list[Subject]:
        return list(dict.fromkeys(self._holders[subject] for subject in subjects if subject in self._holders))

    def _impact(
        self, objective: Objective, status: SloStatus, severity: Severity, subject: Subject
    ) -> SloImpact:
        owners = (
            responsible_for(self._snapshot, dataset) for dataset in datasets_of(self._snapshot, objective)
        )
        return SloImpact(
            root=str(subject),
            dataset=status.dataset,
            indicator=status.indicator,
            severity=severity,
            burn=status.burn_rates["warn_long" if status.level is Level.WARN else "page_long"] or None,
            owner=status.owner or next(filter(None, owners), None),
            consumer=status.consumer,
            consequence=status.consequence,
        )

    def _open(self, objective: Objective, status: SloStatus, subject: Subject, impact: SloImpact) -> None:
        snapshot = self._snapshot
        datasets = [shown(snapshot, dataset) for dataset in datasets_of(snapshot, objective)]
        datasets = datasets or [Name("", objective.dataset)]
        state = "has spent" if impact.spent else "is burning"
        detail = status.latest.detail if status.latest and not status.latest.passed else None
        cause = untraced_cause(
            f"It {state} its error budget: {status.spending}. {detail or ''}".rstrip(),
            first_seen(self._incidents, subject, snapshot.now),
            check=f"{status.indicator} SLO",
            dataset=datasets[0],
            owner=impact.owner,
            effect=Status.BROKEN,
        )
        self.faults[subject] = OpenFault(FaultReport(cause, datasets, runbook=objective.declared.runbook))
        self.impacts[subject] = [impact]


def _is_significant(objective: Objective, status: SloStatus) -> bool:
    """In its first days an SLO has hardly any budget, and two failures would spend it."""
    expected = objective.slo.window // objective.every
    return status.failures >= LEAST_FAILURES_TO_PAGE and (
        2 * status.observations >= expected or status.failures >= budget_for(status.target, expected)
    )
