"""An SLO's entry in the config, and each definition it has had, so that a new target rewrites no past."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from math import inf
from types import SimpleNamespace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator
from sqlalchemy import Connection, insert, select

from lineage.settings import Deadlines, DeclaredDataset
from lineage.timestamps import parse_duration
from monitors.checks.monitor import Monitor
from monitors.validation import Cadence, Section, Text
from sql.columns import MICROSECOND
from sql.schema import slo_definitions
from sql.store import Store

LONG_WINDOW_CADENCES = 4


class BurnRule(Section):
    rate: Annotated[float, Field(gt=0)]
    long: Cadence
    short: Cadence

    @model_validator(mode="after")
    def _short_is_shorter(self) -> Self:
        if self.short > self.long:
            raise ValueError("the short window is longer than the long one; swap them")
        return self

    def at_cadence(self, every: timedelta) -> "BurnRule":
        """A window shorter than the cadence would be empty between observations."""
        return BurnRule(
            rate=self.rate, long=max(self.long, LONG_WINDOW_CADENCES * every), short=max(self.short, every)
        )


class PageRule(BurnRule):
    rate: Annotated[float, Field(gt=0)] = 14.4
    long: Cadence = timedelta(hours=1)
    short: Cadence = timedelta(minutes=5)


class WarnRule(BurnRule):
    rate: Annotated[float, Field(gt=0)] = 6
    long: Cadence = timedelta(hours=6)
    short: Cadence = timedelta(minutes=30)


class SloConfig(Section):
    indicator: Literal[
        "freshness", "completeness", "validity", "consistency", "volume", "lineage", "timeliness"
    ]
    target: Annotated[float, Field(gt=0, le=1)]
    window: Cadence = timedelta(days=28)
    consumer: Text
    consequence: Text
    owner: Text | None = None
    source: Literal["hopwatch", "external"] = "hopwatch"
    # The check that measures it. Default: all of the indicator's type.
    check: Text | None = None
    # The check's value is compared with this, in place of the check's own limit.
    threshold: float | Text | None = None
    page: PageRule = PageRule()
    warn: WarnRule = WarnRule()
    when_spent: Literal["warn", "page", "ignore"] = "warn"
    reviewed: date | None = None

    @property
    def limit(self) -> float | None:
        """In the unit of the check's value, which is minutes for freshness."""
        return (
            parse_duration(self.threshold) / timedelta(minutes=1)
            if isinstance(self.threshold, str)
            else self.threshold
        )

    @model_validator(mode="after")
    def _threshold_fits(self) -> Self:
        if self.threshold is not None and self.indicator in ("lineage", "volume", "timeliness"):
            raise ValueError(f"a {self.indicator} SLO has no threshold; remove it")
        if isinstance(self.threshold, str) and self.indicator != "freshness":
            raise ValueError(f"the threshold of a {self.indicator} SLO is a ratio, such as 0.001")
        if self.limit is not None and not 0 <= self.limit < inf:
            raise ValueError("the threshold must be zero or more")
        return self


@dataclass(frozen=True, eq=False)
class Objective:
    """An SLO with what its dataset adds to it."""

    slo: SloConfig
    # The table as the config names it, which keys its observations.
    dataset: str
    every: timedelta
    owner: str | None
    declared: DeclaredDataset
    monitors: Sequence[Monitor]

    @property
    def key(self) -> tuple[str, str]:
        return self.dataset, self.slo.indicator

    @property
    def deadlines(self) -> Deadlines | None:
        """Where it is observed at each deadline, and not by the clock."""
        is_timeliness = self.slo.indicator == "timeliness" and self.slo.source != "external"
        return self.declared.ready_by if is_timeliness else None

    @property
    def threshold(self) -> float | None:
        """Its own, or else its check's."""
        checks = (monitor.check for monitor in self.monitors)
        return self.slo.limit if self.slo.limit is not None else next((check.limit for check in checks), None)


def record_definitions(
    store: Store,
    objectives: Sequence[Objective],
    now: datetime,
    *,
    complete: bool = False,
    only_new: bool = False,
) -> None:
    """`complete` says that no other SLO exists, which only the server's config can."""
    if not objectives and not complete:
        return
    with store.read() as connection:
        rows = connection.execute(select(slo_definitions).order_by(slo_definitions.c.id))
        latest = {(row.dataset, row.indicator): row._asdict() for row in rows}
    wanted = {
        objective.key: _row(objective)
        for objective in objectives
        if not (only_new and objective.key in latest)
    }
    if complete:
        wanted |= {
            key: {name: value for name, value in row.items() if name not in ("id", "set_at")}
            | {"removed": True}
            for key, row in latest.items()
            if key not in wanted
        }
    changed = [
        row | {"set_at": now} for key, row in wanted.items() if not row.items() <= latest.get(key, {}).items()
    ]
    if changed:
        with store.write() as connection:
            connection.execute(insert(slo_definitions), changed)


def definitions_of(
    connection: Connection, objective: Objective, loaded_at: datetime | None = None
) -> Sequence[Any]:
    """Oldest first. With `loaded_at` they end with the config's own, even if it is not recorded yet."""
    row = slo_definitions.c
    query = select(slo_definitions).where(
        row.dataset == objective.dataset, row.indicator == objective.slo.indicator, ~row.removed
    )
    recorded, current = connection.execute(query.order_by(row.id)).all(), _row(objective)
    if loaded_at is None or (recorded and current.items() <= recorded[-1]._asdict().items()):
        return recorded
    return [*recorded, SimpleNamespace(**current, set_at=loaded_at)]


def _row(objective: Objective) -> dict[str, Any]:
    slo = objective.slo
    page, warn = slo.page.at_cadence(objective.every), slo.warn.at_cadence(objective.every)
    spans = {
        "window": slo.window,
        "page_long": page.long,
        "page_short": page.short,
        "warn_long": warn.long,
        "warn_short": warn.short,
    }
    return {
        "dataset": objective.dataset,
        "indicator": slo.indicator,
        "target": slo.target,
        "threshold": objective.threshold,
        "consumer": slo.consumer,
        "consequence": slo.consequence,
        "owner": objective.owner,
        "removed": False,
        **{f"{name}_us": span // MICROSECOND for name, span in spans.items()},
    }
