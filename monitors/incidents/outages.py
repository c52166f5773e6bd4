"""The incident for a warehouse that cannot be reached."""

from collections.abc import Iterable

from lineage.tracing.answers import Cause, CauseKind, Status
from lineage.view import View
from monitors.config.sections import Config
from monitors.incidents.assessment import Assessment
from monitors.incidents.records import Report
from monitors.warehouses.outages import open_outages

PREFIX = "warehouse:"


def is_outage(root: str) -> bool:
    return root.startswith(PREFIX)


def assess_outages(view: View, config: Config, open_roots: Iterable[str]) -> dict[str, Assessment | None]:
    assessments: dict[str, Assessment | None] = dict.fromkeys(filter(is_outage, open_roots))
    for name, outage in open_outages(view.connection).items():
        if name in config.warehouses:
            cause = Cause(
                kind=CauseKind.CHECK_FAILED,
                job=None,
                run_id=None,
                dataset=None,
                since=outage.since,
                fixed=False,
                message=outage.reason,
                owner=None,
                log_url=None,
                path=[],
                effect=Status.UNKNOWN,
            )
            assessments[PREFIX + name] = Assessment(Report(cause, [], []), is_fault=True, is_news=True)
    return assessments
