"""The incident for a table whose checks cannot measure, as when it has been renamed."""

from collections.abc import Collection, Sequence

from lineage.graph.identity import declared_dataset, shown
from lineage.names import Name
from lineage.snapshot import Snapshot
from lineage.status.owners import responsible_for
from monitors.checks.base import CheckStatus
from monitors.checks.monitor import Monitor
from monitors.checks.results import latest_result
from monitors.incidents.assessment import Assessment
from monitors.incidents.records import Incident, Report
from monitors.incidents.untraced import untraced_cause
from monitors.warehouses.engine import UNREACHABLE

PREFIX = "error:"
# An outage is one incident for the whole warehouse, and says nothing new about any table.


def assess_blind_spots(
    snapshot: Snapshot,
    monitors: Sequence[Monitor],
    changed: Collection[Name] | None,
    incidents: dict[str, Incident],
) -> dict[str, Assessment | None]:
    """`changed` holds the tables with a new check status, or is None to look at all."""
    by_root: dict[str, list[Monitor]] = {}
    for monitor in (each for each in monitors if changed is None or each.dataset in changed):
        by_root.setdefault(f"{PREFIX}{monitor.dataset.key}", []).append(monitor)
    found: dict[str, Assessment | None] = {
        root: None for root in incidents if root.startswith(PREFIX) and changed is None
    }
    for root, on_table in by_root.items():
        results = [
            each for monitor in on_table if (each := latest_result(snapshot.connection, monitor, snapshot.at))
        ]
        errors = [each for each in results if each.status == CheckStatus.ERROR]
        if any(UNREACHABLE in each.message for each in errors):
            found.pop(root, None)
        elif errors:
            dataset = declared_dataset(snapshot, on_table[0].dataset)
            cause = untraced_cause(
                "\n".join(dict.fromkeys(each.message for each in errors)),
                incidents[root].report.cause.since if root in incidents else errors[0].evaluated_at,
                check=errors[0].check_name,
                dataset=shown(snapshot, dataset),
                owner=responsible_for(snapshot, dataset),
            )
            found[root] = Assessment(Report(cause, cause.path, []), is_fault=True, is_news=True)
        elif root in incidents:
            found[root] = None
    return found
