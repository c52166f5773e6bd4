"""An SLO's entry in the config, and the objective that it stands for."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from math import inf
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from lineage.settings import DeclaredDataset
from lineage.timestamps import parse_duration
from monitors.checks.monitor import Monitor
from monitors.validation.fields import Cadence, Section, Text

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
    indicator: Literal["freshness", "completeness", "validity", "consistency", "volume", "lineage"]
    target: Annotated[float, Field(gt=0, le=1)]
    window: Cadence = timedelta(days=28)
    consumer: Text
    consequence: Text
    owner: Text | None = None
    source: Literal["hopwatch", "external"] = "hopwatch"
    # The check that measures it. Default: all of the indicator's type.
    check: Text | None = None
    # Judges the check's value in place of the check's own limit.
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
        if self.threshold is not None and self.indicator in ("lineage", "volume"):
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
    def threshold(self) -> float | None:
        """Its own, or else its check's."""
        checks = (each.check for each in self.monitors)
        return self.slo.limit if self.slo.limit is not None else next((each.limit for each in checks), None)
