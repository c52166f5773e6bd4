"""What an SLO in trouble says for itself: the harm, and the cause when nothing else explains it."""

from lineage.graph.identity import shown
from lineage.names import Name
from lineage.snapshot import Snapshot
from lineage.status.faults import Status
from lineage.status.owners import responsible_for
from monitors.incidents.assessment import Assessment
from monitors.incidents.records import Harm, Incident, Report, Severity
from monitors.incidents.titles import SLO
from monitors.incidents.untraced import untraced_cause
from monitors.slos.budgets import Level, SloStatus
from monitors.slos.definitions import Objective
from monitors.slos.sampling import datasets_of


def harm_to(
    snapshot: Snapshot, objective: Objective, status: SloStatus, severity: Severity, root: str
) -> Harm:
    owners = (responsible_for(snapshot, each) for each in datasets_of(snapshot, objective))
    return Harm(
        root=root,
        dataset=status.dataset,
        indicator=status.indicator,
        severity=severity,
        burn=status.burn_rates["warn_long" if status.level is Level.WARN else "page_long"] or None,
        owner=status.owner or next(filter(None, owners), None),
        consumer=status.consumer,
        consequence=status.consequence,
    )


def unexplained(
    snapshot: Snapshot, objective: Objective, status: SloStatus, harm: Harm, known: Incident | None
) -> Assessment:
    datasets = [shown(snapshot, each) for each in datasets_of(snapshot, objective)] or [
        Name("", objective.dataset)
    ]
    trouble = "has spent" if harm.spent else "is burning"
    detail = status.latest.detail if status.latest and not status.latest.passed else None
    cause = untraced_cause(
        f"It {trouble} its error budget: {status.spending}. {detail or ''}".rstrip(),
        known.report.cause.since if known else snapshot.now,
        check=status.indicator + SLO,
        dataset=datasets[0],
        owner=harm.owner,
        effect=Status.BROKEN,
    )
    report = Report(cause, datasets, [], runbook=objective.declared.runbook)
    return Assessment(report, is_fault=True, is_news=True)
