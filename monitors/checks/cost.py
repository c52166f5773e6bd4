"""How many queries the config's checks make, while they pass. Look-ups in the catalog are not counted."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from monitors.checks.monitor import Monitor


@dataclass
class Cost:
    daily: float = 0
    per_write: int = 0


def queries_per_day(monitors: Sequence[Monitor]) -> dict[str, Cost]:
    costs: dict[str, Cost] = defaultdict(Cost)
    scans: set[tuple[str, str, timedelta | None]] = set()
    for monitor in monitors:
        check, (own, other) = monitor.check, monitor.check.queries()
        # Checks that fall due together share one scan.
        scan = (monitor.warehouse, monitor.table, None if check.after_write else monitor.every)
        if check.shares_scan and scan not in scans:
            scans.add(scan)
            own += 1
        for warehouse, count in (
            (monitor.warehouse, own),
            (check.other_warehouse or monitor.warehouse, other),
        ):
            if check.after_write:
                costs[warehouse].per_write += count
            else:
                costs[warehouse].daily += count * (timedelta(days=1) / monitor.every)
    return dict(costs)
