"""The incident for a warehouse that cannot be reached."""

from collections.abc import Iterable
from datetime import timedelta

from lineage.view import View
from monitors.config.sections import Config
from monitors.incidents.assessment import Assessment
from monitors.incidents.records import Report
from monitors.incidents.untraced import untraced_cause
from monitors.warehouses.engine import BUSY
from monitors.warehouses.outages import open_outages

PREFIX = "warehouse:"
LONGEST_LOAD = timedelta(hours=1)


def is_outage(root: str) -> bool:
    return root.startswith(PREFIX)


def assess_outages(view: View, config: Config, open_roots: Iterable[str]) -> dict[str, Assessment | None]:
    assessments: dict[str, Assessment | None] = dict.fromkeys(filter(is_outage, open_roots))
    for name, outage in open_outages(view.connection).items():
        is_loading = BUSY in outage.reason and view.now - outage.since < LONGEST_LOAD
        if name in config.warehouses and not is_loading:
            cause = untraced_cause(outage.reason, outage.since)
            assessments[PREFIX + name] = Assessment(Report(cause, [], []), is_fault=True, is_news=True)
    return assessments
