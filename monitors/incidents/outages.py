"""The incident for a warehouse that cannot be reached."""

from collections.abc import Mapping
from datetime import timedelta

from lineage.graph.identity import declared_dataset, shown
from lineage.names import Name
from lineage.snapshot import Snapshot
from monitors.config.sections import Config
from monitors.config.wiring import monitors_of
from monitors.incidents.assessment import Assessment
from monitors.incidents.records import Incident, Report
from monitors.incidents.untraced import untraced_cause
from monitors.warehouses.engine import BUSY
from monitors.warehouses.outages import open_outages
from monitors.watching.readings import running_monitors
from monitors.watching.records import watched_in
from monitors.watching.scope import Scope

PREFIX = "warehouse:"
LONGEST_LOAD = timedelta(hours=1)


def is_outage(root: str) -> bool:
    return root.startswith(PREFIX)


def assess_outages(
    snapshot: Snapshot, config: Config, incidents: Mapping[str, Incident], *, everything: bool
) -> dict[str, Assessment | None]:
    assessments: dict[str, Assessment | None] = dict.fromkeys(filter(is_outage, incidents))
    for name, outage in open_outages(snapshot.connection).items():
        is_loading = BUSY in outage.reason and snapshot.now - outage.since < LONGEST_LOAD
        if name in config.warehouses and not is_loading:
            # Only a new config changes the tables: no catalog can be read meanwhile.
            known = None if everything else incidents.get(PREFIX + name)
            tables = known.report.datasets if known else _unchecked_tables(snapshot, config, name)
            report = Report(untraced_cause(outage.reason, outage.since), tables, [])
            assessments[PREFIX + name] = Assessment(report, is_fault=True, is_news=True)
    return assessments


def _unchecked_tables(snapshot: Snapshot, config: Config, warehouse: str) -> list[Name]:
    """Those with declared checks, then those that are only watched."""
    scope = Scope(warehouse, config)
    monitors = [
        *(each for each in monitors_of(config) if warehouse in (each.warehouse, each.check.other_warehouse)),
        *(
            each
            for table in watched_in(snapshot.connection, warehouse)
            for each in running_monitors(scope, table)
        ),
    ]
    names = dict.fromkeys(monitor.dataset for monitor in monitors)
    return list(dict.fromkeys(shown(snapshot, declared_dataset(snapshot, name)) for name in names))
