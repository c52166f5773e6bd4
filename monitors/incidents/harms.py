"""Ties SLOs in trouble to the incident that explains them. One that none explains gets its own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from lineage.identity import shown
from lineage.names import Name, key_of
from lineage.owners import responsible_for
from lineage.tracing.answers import Cause, CauseKind, Status
from lineage.tracing.checks import check_root
from lineage.tracing.diagnosis import diagnose
from lineage.view import View
from monitors.bookmarks import Bookmarks
from monitors.incidents.assessment import Assessment
from monitors.incidents.records import Harm, Incident, Report, Severity
from monitors.slos.budgets import LEAST_FAILURES_TO_PAGE, Level, SloStatus, budget_for, status_at
from monitors.slos.definitions import Objective
from monitors.slos.sampling import datasets_of, lineage_breaches

BURN, BUDGET = "slo:", "budget:"


class Harms:
    """After `weigh`, `by_root` has each incident's harms and `assessments` the SLOs' own incidents."""

    def __init__(
        self,
        view: View,
        incidents: Mapping[str, Incident],
        assessments: Mapping[str, Assessment | None],
        bookmarks: Bookmarks,
    ) -> None:
        self._view, self._incidents, self._bookmarks = view, incidents, bookmarks
        reports = {root: each.report for root, each in incidents.items() if root not in assessments}
        reports |= {
            root: each.report
            for root, each in assessments.items()
            if each and (each.is_fault or root in incidents)
        }
        # The incident that holds each cause, which may be a symptom or one of a silent scheduler's jobs.
        self._holders = {root: root for root in reports if not root.startswith((BURN, BUDGET))}
        self._holders |= {symptom: root for root, report in reports.items() for symptom in report.symptoms}
        self.by_root: dict[str, list[Harm]] = {}
        self.assessments: dict[str, Assessment | None] = {
            root: None for root in incidents if root.startswith((BURN, BUDGET))
        }

    def weigh(self, objectives: Sequence[Objective]) -> None:
        for objective in objectives:
            status = status_at(self._view.connection, objective, self._view.now)
            self._weigh_burn(objective, status)
            self._weigh_budget(objective, status)

    def _weigh_burn(self, objective: Objective, status: SloStatus) -> None:
        root, is_burning = f"{BURN}{key_of(*objective.key)}", status.level in (Level.WARN, Level.PAGE)
        breaching = list(self._breaching(objective))
        holders = breaching or (list(self._explaining(objective))[:1] if is_burning else [])
        severity = Severity.PAGE if breaching or status.level is Level.PAGE else Severity.WARN
        harm = self._harm(objective, status, severity, root)
        for holder in dict.fromkeys(holders):
            self.by_root.setdefault(holder, []).append(harm)
        if holders:
            self._bookmarks[root] = self._view.now
            self.assessments.pop(root, None)
        elif root in self._incidents and status.level is Level.NO_DATA:
            self.assessments.pop(root)
            self.by_root[root] = self._incidents[root].harms
        elif is_burning and (root in self._incidents or self._has_failed_since_explained(status, root)):
            self._open(root, objective, status, harm, "is burning its error budget")

    def _has_failed_since_explained(self, status: SloStatus, root: str) -> bool:
        """The windows still burn for a while after the cause is mended."""
        latest, explained_at = status.latest, self._bookmarks.get(root)
        return (
            latest is not None
            and not latest.passed
            and (explained_at is None or latest.observed_at > explained_at)
        )

    def _weigh_budget(self, objective: Objective, status: SloStatus) -> None:
        root, slo = f"{BUDGET}{key_of(*objective.key)}", objective.slo
        failed, slots = status.budget_total - status.budget_remaining, slo.window // objective.every
        # In its first days an SLO has hardly any budget, and two failures would spend it.
        is_telling = failed >= LEAST_FAILURES_TO_PAGE and (
            2 * status.observations >= slots or failed >= budget_for(status.target, slots)
        )
        if root in self._incidents and status.level is Level.NO_DATA:
            self.assessments.pop(root)
            self.by_root[root] = self._incidents[root].harms
        elif not status.spent:
            self._bookmarks.pop(root, None)
        elif root not in self._incidents and self._has_paged(objective):
            # Whoever is dealing with that outage needs no second incident about what it cost.
            self._bookmarks.setdefault(root, self._view.now)
        elif (
            is_telling
            and slo.when_spent != "ignore"
            and root not in self._bookmarks
            and status.level is not Level.NO_DATA
        ):
            harm = replace(self._harm(objective, status, Severity(slo.when_spent), root), spent=True)
            self._open(root, objective, status, harm, "has spent its error budget")
            burn = f"{BURN}{key_of(*objective.key)}"
            if burn not in self._incidents and status.level is Level.WARN:
                # The blip that spent it is no incident of its own.
                self.assessments.pop(burn, None)

    def _has_paged(self, objective: Objective) -> bool:
        root = f"{BURN}{key_of(*objective.key)}"
        return any(
            each.root == root and each.severity is Severity.PAGE
            for harms in self.by_root.values()
            for each in harms
        )

    def _breaching(self, objective: Objective) -> Iterator[str]:
        if objective.slo.indicator == "lineage" and self._holders:
            roots = (
                each.finding.root
                for dataset in datasets_of(self._view, objective)
                for each in lineage_breaches(self._view, dataset)
            )
            yield from (self._holders[each] for each in roots if each in self._holders)

    def _explaining(self, objective: Objective) -> Iterator[str]:
        """Its own checks' incident, or else that of the worst cause at or above its dataset."""
        roots = [check_root(each.key) for each in objective.monitors]
        if self._holders:
            roots += [
                each.finding.root
                for dataset in datasets_of(self._view, objective)
                for each in diagnose(self._view, dataset).roots
            ]
        return (self._holders[each] for each in roots if each in self._holders)

    def _harm(self, objective: Objective, status: SloStatus, severity: Severity, root: str) -> Harm:
        owners = (responsible_for(self._view, each) for each in datasets_of(self._view, objective))
        burn = status.burn_rates["warn_long" if status.level is Level.WARN else "page_long"]
        owner = status.owner or next(filter(None, owners), None)
        return Harm(
            root,
            status.dataset,
            status.indicator,
            severity,
            burn or None,
            owner,
            status.consumer,
            status.consequence,
        )

    def _open(self, root: str, objective: Objective, status: SloStatus, harm: Harm, trouble: str) -> None:
        view, known = self._view, self._incidents.get(root)
        datasets = [shown(view, each) for each in datasets_of(view, objective)] or [
            Name("", objective.dataset)
        ]
        detail = (
            f" {status.latest.detail}"
            if status.latest and status.latest.detail and not status.latest.passed
            else ""
        )
        left = f"{status.budget_remaining} of {status.budget_total}"
        cause = Cause(
            kind=CauseKind.CHECK_FAILED,
            job=None,
            run_id=None,
            dataset=datasets[0],
            since=known.report.cause.since if known else view.now,
            fixed=False,
            message=f"It {trouble}: {left} failures are left.{detail}",
            owner=harm.owner,
            log_url=None,
            path=datasets[:1],
            effect=Status.BROKEN,
            check=f"{status.indicator} SLO",
        )
        self.assessments[root] = Assessment(
            Report(cause, datasets, [], runbook=objective.declared.runbook), is_fault=True, is_news=True
        )
        self.by_root[root] = [harm]
