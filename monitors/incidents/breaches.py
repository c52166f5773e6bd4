"""What an SLO in trouble says for itself: the harm, and the cause when nothing else explains it."""

from lineage.identity import shown
from lineage.names import Name
from lineage.owners import responsible_for
from lineage.tracing.answers import Cause, CauseKind, Status
from lineage.view import View
from monitors.incidents.assessment import Assessment
from monitors.incidents.records import Harm, Incident, Report, Severity
from monitors.incidents.titles import SLO
from monitors.slos.budgets import Level, SloStatus
from monitors.slos.definitions import Objective
from monitors.slos.sampling import datasets_of


def harm_to(view: View, objective: Objective, status: SloStatus, severity: Severity, root: str) -> Harm:
    owners = (responsible_for(view, each) for each in datasets_of(view, objective))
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
    view: View, objective: Objective, status: SloStatus, harm: Harm, known: Incident | None
) -> Assessment:
    datasets = [shown(view, each) for each in datasets_of(view, objective)] or [Name("", objective.dataset)]
    trouble = "has spent" if harm.spent else "is burning"
    detail = status.latest.detail if status.latest and not status.latest.passed else None
    cause = Cause(
        kind=CauseKind.CHECK_FAILED,
        job=None,
        run_id=None,
        dataset=datasets[0],
        since=known.report.cause.since if known else view.now,
        fixed=False,
        message=f"It {trouble} its error budget: {status.spending}. {detail or ''}".rstrip(),
        owner=harm.owner,
        log_url=None,
        path=datasets[:1],
        effect=Status.BROKEN,
        check=status.indicator + SLO,
    )
    report = Report(cause, datasets, [], runbook=objective.declared.runbook)
    return Assessment(report, is_fault=True, is_news=True)
