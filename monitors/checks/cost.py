"""How many queries the config's checks make, while they pass."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from math import lcm

from monitors.checks.kinds.comparison import Reconciliation
from monitors.checks.kinds.completeness import Completeness
from monitors.checks.kinds.references import References
from monitors.checks.monitor import EVENTS, Monitor


@dataclass
class Cost:
    daily: float = 0
    per_write: int = 0
    # Each poll reads a table's columns from the catalog, once for all of its checks.
    lookups_daily: float = 0
    lookups_per_write: int = 0


def queries_per_day(monitors: Sequence[Monitor]) -> dict[str, Cost]:
    costs: dict[str, Cost] = defaultdict(Cost)
    scans: dict[tuple[str, str, bool], set[timedelta]] = defaultdict(set)
    lookups: dict[tuple[str, str, bool], set[timedelta]] = defaultdict(set)
    for monitor in (each for each in monitors if each.warehouse != EVENTS):
        check, (own, other) = monitor.check, monitor.check.queries()
        for warehouse, table in _tables_of(monitor):
            lookups[warehouse, table, check.after_write].add(monitor.every)
        if check.shares_scan:
            scans[monitor.warehouse, monitor.table, check.after_write].add(monitor.every)
        for warehouse, count in (
            (monitor.warehouse, own),
            (check.other_warehouse or monitor.warehouse, other),
        ):
            if check.after_write:
                costs[warehouse].per_write += count
            else:
                costs[warehouse].daily += count * (timedelta(days=1) / monitor.every)
    for (warehouse, _, after_write), cadences in scans.items():
        if after_write:
            costs[warehouse].per_write += 1
        else:
            costs[warehouse].daily += _ticks_per_day(cadences)
    for (warehouse, _, after_write), cadences in lookups.items():
        if after_write:
            costs[warehouse].lookups_per_write += 1
        else:
            costs[warehouse].lookups_daily += _ticks_per_day(cadences)
    return dict(costs)


def _tables_of(monitor: Monitor) -> list[tuple[str, str]]:
    """Each with its warehouse."""
    check, other = monitor.check, None
    if isinstance(check, References):
        other = check.parent
    elif isinstance(check, Completeness):
        other = check.source
    elif isinstance(check, Reconciliation):
        other = check.against
    own = [(monitor.warehouse, monitor.table)]
    return [*own, (check.other_warehouse or monitor.warehouse, other)] if other else own


def _ticks_per_day(cadences: set[timedelta]) -> float:
    """Checks that fall due together share one scan, so ticks that coincide count once."""
    signs: Counter[int] = Counter()
    for length in (each // timedelta.resolution for each in cadences):
        for common, sign in list(signs.items()):
            signs[lcm(common, length)] -= sign
        signs[length] += 1
    return sum(sign * (timedelta(days=1) // timedelta.resolution) / length for length, sign in signs.items())
