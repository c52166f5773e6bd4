"""Ties SLOs in trouble to the incident that explains them. One that none explains gets its own."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from lineage.graph.identity import canonical
from lineage.graph.overrides import accepted_until
from lineage.names import key_of
from lineage.snapshot import Snapshot
from lineage.status.check_faults import RECHECKED_WITHIN
from lineage.status.root_causes import root_causes
from monitors.bookmarks import Bookmarks
from monitors.checks.results import StoredCheck
from monitors.incidents.assessment import Assessment
from monitors.incidents.breaches import harm_to, unexplained
from monitors.incidents.records import Harm, Incident, Severity, check_root
from monitors.slos.budgets import LEAST_FAILURES_TO_PAGE, Level, SloStatus, budget_for, status_at
from monitors.slos.definitions import Objective
from monitors.slos.sampling import datasets_of, lineage_breaches

BURN, BUDGET = "slo:", "budget:"


class Harms:
    """After `weigh`, `by_root` has each incident's harms and `assessments` the SLOs' own incidents."""

    def __init__(
        self,
        snapshot: Snapshot,
        incidents: Mapping[str, Incident],
        assessments: Mapping[str, Assessment | None],
        bookmarks: Bookmarks,
    ) -> None:
        self._view, self._incidents, self._bookmarks = snapshot, incidents, bookmarks
        reports = {
            root: each.report
            for root, each in incidents.items()
            if root not in assessments and not each.clear_since
        }
        reports |= {
            root: each.report
            for root, each in assessments.items()
            if each and (each.is_fault or root in incidents)
        }
        # The incident that holds each cause, which may be a symptom or one of a silent scheduler's jobs.
        self._holders = {root: root for root in reports if not root.startswith((BURN, BUDGET))}
        self._holders |= {symptom: root for root, report in reports.items() for symptom in report.symptoms}
        self._reached = {canonical(snapshot, each) for report in reports.values() for each in report.datasets}
        # A gate's report does not list what lies below the task that it stopped.
        self._reach_is_known = not any(each.gate for each in reports.values())
        # The SLOs whose trouble is known and goes on.
        self._ongoing = {
            harm.root
            for root, each in incidents.items()
            if root in reports or root in self._holders
            for harm in each.harms
        }
        self.by_root: dict[str, list[Harm]] = {}
        self.assessments: dict[str, Assessment | None] = {
            root: None for root in incidents if root.startswith((BURN, BUDGET))
        }

    def weigh(self, objectives: Sequence[Objective]) -> None:
        for objective in objectives:
            status = status_at(self._view.connection, objective, self._view.now)
            self._weigh_budget(objective, status, self._weigh_burn(objective, status))

    def _weigh_burn(self, objective: Objective, status: SloStatus) -> Harm | None:
        root = f"{BURN}{key_of(*objective.key)}"
        breaching = self._breaching(objective)
        is_burning = status.level in (Level.WARN, Level.PAGE) and (
            root in self._ongoing or self._has_failed_since_explained(status, root)
        )
        if not (breaching or is_burning):
            self._keep_while_blind(root, status)
            return None
        severity = Severity.PAGE if breaching or status.level is Level.PAGE else Severity.WARN
        harm = harm_to(self._view, objective, status, severity, root)
        if holders := breaching or self._explaining(objective)[:1]:
            for holder in holders:
                self.by_root.setdefault(holder, []).append(harm)
            self._bookmarks[root] = self._view.now
            self.assessments.pop(root, None)
        elif self._is_accepted(objective):
            self._bookmarks[root] = self._view.now
        elif root in self._incidents or (
            self._has_failed_since_explained(status, root) and not self._awaits_recheck(objective)
        ):
            self._open(objective, status, harm)
        return harm

    def _is_accepted(self, objective: Objective) -> bool:
        """A person has said that its failing checks are fine. The budget still counts them."""
        failing = self._failing_since(objective)
        return bool(failing) and all(
            since <= accepted_until(self._view, key) for key, since in failing.items()
        )

    def _awaits_recheck(self, objective: Objective) -> bool:
        """A check that has just failed has no incident only if its table was rebuilt since."""
        failing = self._failing_since(objective)
        return any(self._view.now - since <= RECHECKED_WITHIN for since in failing.values())

    def _failing_since(self, objective: Objective) -> dict[int, datetime]:
        return {
            each.key: reading.failing_since
            for each in objective.monitors
            if (reading := StoredCheck(each).verdict(self._view.connection, self._view.at))
            and reading.failing_since
        }

    def _has_failed_since_explained(self, status: SloStatus, root: str) -> bool:
        """The windows still burn for a while after the cause is mended."""
        latest, explained_at = status.latest, self._bookmarks.get(root)
        return (
            latest is not None
            and not latest.passed
            and (explained_at is None or latest.observed_at > explained_at)
        )

    def _weigh_budget(self, objective: Objective, status: SloStatus, burning: Harm | None) -> None:
        root, when_spent = f"{BUDGET}{key_of(*objective.key)}", objective.slo.when_spent
        is_new = root not in self._incidents
        if status.level is Level.NO_DATA:
            self._keep_while_blind(root, status)
        elif not status.spent:
            self._bookmarks.pop(root, None)
        elif is_new and (status.level is Level.PAGE or (burning and burning.severity is Severity.PAGE)):
            # Whoever is dealing with that outage needs no second incident about what it cost.
            self._bookmarks.setdefault(root, self._view.now)
        elif is_new and burning and when_spent == "warn" and self._is_failing_and_told(status, burning):
            # This may be the start of an outage, and it has a warning already.
            return
        elif when_spent != "ignore" and root not in self._bookmarks and _is_telling(objective, status):
            harm = harm_to(self._view, objective, status, Severity(when_spent), root)
            self._open(objective, status, replace(harm, spent=True))
            if burning and burning.root not in self._incidents and status.level is Level.WARN:
                # The blip that spent it is no incident of its own.
                self.assessments.pop(burning.root, None)

    def _is_failing_and_told(self, status: SloStatus, burning: Harm) -> bool:
        has_incident = burning.root in self._incidents or self._bookmarks.get(burning.root) == self._view.now
        return has_incident and status.latest is not None and not status.latest.passed

    def _keep_while_blind(self, root: str, status: SloStatus) -> None:
        if root in self._incidents and status.level is Level.NO_DATA:
            del self.assessments[root]
            self.by_root[root] = self._incidents[root].harms

    def _breaching(self, objective: Objective) -> list[str]:
        if objective.slo.indicator != "lineage" or not self._holders:
            return []
        return self._holding(
            str(each.fault.subject)
            for dataset in datasets_of(self._view, objective)
            if dataset in self._reached or not self._reach_is_known
            for each in lineage_breaches(self._view, dataset)
        )

    def _explaining(self, objective: Objective) -> list[str]:
        """Its own checks' incidents, then those of the causes at or above its dataset, the worst first."""
        slo = objective.slo
        if not self._holders or (slo.indicator == "lineage" and slo.source != "external"):
            return []
        above = [
            str(each.fault.subject)
            for dataset in datasets_of(self._view, objective)
            for each in root_causes(self._view, dataset)
            # A load that did not happen makes no row invalid.
            if each.fault.bad_content or slo.indicator != "validity"
        ]
        return self._holding([*(check_root(each.key) for each in objective.monitors), *above])

    def _holding(self, roots: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(self._holders[each] for each in roots if each in self._holders))

    def _open(self, objective: Objective, status: SloStatus, harm: Harm) -> None:
        known = self._incidents.get(harm.root)
        self.assessments[harm.root] = unexplained(self._view, objective, status, harm, known)
        self.by_root[harm.root] = [harm]


def _is_telling(objective: Objective, status: SloStatus) -> bool:
    """In its first days an SLO has hardly any budget, and two failures would spend it."""
    slots = objective.slo.window // objective.every
    return status.failures >= LEAST_FAILURES_TO_PAGE and (
        2 * status.observations >= slots or status.failures >= budget_for(status.target, slots)
    )
