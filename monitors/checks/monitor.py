"""A monitor is one check bound to one table."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from lineage.names import Name, key_of, name_parts
from monitors.checks.aliasing import ALIAS
from monitors.checks.base import Check
from monitors.checks.masking import returns_masked
from monitors.checks.periods import Period
from sql.errors import InputError, NotFoundError

# In place of a warehouse's name, for a monitor that reads what events report.
EVENTS = ""


@dataclass(frozen=True, eq=False)
class Monitor:
    warehouse: str
    table: str
    dataset: Name
    name: str
    check: Check
    time_column: str | None
    timezone: str
    every: timedelta
    # Also runs when an event reports a write.
    on_write: bool = False
    # A further condition on the rows, such as a gate's partition.
    scope: str | None = None
    # The published table, when `table` is its staging copy.
    stands_for: str | None = None
    # A gate's data interval, in place of the check's own window.
    period: Period | None = None
    samples: bool = True
    # Beside the key, the time column and those that the check reads.
    sample_columns: tuple[str, ...] = ()
    # The columns whose values are never shown, in lower case.
    masked: frozenset[str] = frozenset()
    # The thresholds of its table's SLOs, which a masked value is compared with before it is dropped.
    slo_limits: tuple[float, ...] = ()

    @property
    def key(self) -> int:
        return key_of(self.warehouse, self.table, self.name)

    def quotes_masked(self, dialect: str) -> bool:
        if not self.masked:
            return False
        check, column = self.check, getattr(self.check, "column", None)
        named = (self.table, self.stands_for, ALIAS, getattr(check, "against", None))
        tables = {name_parts(table)[-1] for table in named if table}
        return any(
            name and name.lower() in self.masked for name in check.quoted_columns(self.time_column)
        ) or any(
            sql and returns_masked(sql, column, self.masked, dialect, tables) for sql in check.quoted_sql()
        )


def monitors_on(monitors: Sequence[Monitor], dataset: str | None) -> list[Monitor]:
    """The monitors of the one table with this name or suffix, or all of them."""
    if not monitors:
        raise InputError(
            "The config has no checks. Add `checks` to a dataset, `watch` to a warehouse, or check --config."
        )
    if dataset is None:
        return list(monitors)
    wanted = dataset.lower()
    exact = [each for each in monitors if wanted in (each.table.lower(), each.dataset.name.lower())]
    by_steps = [each for each in monitors if each.dataset.name.lower().endswith(f".{wanted}")]
    found = exact or by_steps or [each for each in monitors if each.dataset.name.lower().endswith(wanted)]
    tables = sorted({str(each.dataset) for each in found or monitors})
    if found and (len(tables) == 1 or exact):
        return found
    problem = f"{dataset!r} matches several tables" if found else f"No table with checks is named {dataset!r}"
    raise NotFoundError(f"{problem}. Choose from:" + "".join(f"\n  {table}" for table in tables[:20]))
