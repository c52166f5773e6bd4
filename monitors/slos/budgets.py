"""Attainment, error budget and burn rates of one SLO at one instant."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from enum import StrEnum

from sqlalchemy import Connection

from lineage.text import counted
from monitors.slos.definitions import BurnRule, Objective
from monitors.slos.history import definitions_of
from monitors.slos.observations import Observation, Tally, first_observed, latest_observation, tally
from sql.columns import MICROSECOND

STALE_CADENCES = 2
STALE_SLACK = timedelta(minutes=1)
LEAST_FAILURES_TO_PAGE = 2


class Level(StrEnum):
    OK = "ok"
    WARN = "warn"
    PAGE = "page"
    NO_DATA = "no_data"


@dataclass(frozen=True)
class TargetChange:
    target: float
    set_at: datetime


@dataclass(frozen=True)
class SloStatus:
    dataset: str
    indicator: str
    target: float
    window_days: float
    observations: int
    # The share of the slots since it was first observed that have an observation.
    coverage: float | None
    attainment: float | None
    budget_total: int
    budget_remaining: int
    spent: bool
    # Over the paging rule's long window. Null without observations, or without any budget to burn.
    burn: float | None
    burn_rates: dict[str, float | None]
    level: Level
    consumer: str
    consequence: str
    owner: str | None
    latest: Observation | None
    targets: list[TargetChange]
    confirmed_at: datetime | None

    @property
    def failures(self) -> int:
        return self.budget_total - self.budget_remaining

    @property
    def spending(self) -> str:
        return f"{counted(self.failures, 'failure')}, of {self.budget_total:,} allowed"


def budget_for(target: float, observations: int) -> int:
    return int(((1 - Decimal(str(target))) * observations).to_integral_value(ROUND_HALF_UP))


def status_at(connection: Connection, objective: Objective, at: datetime) -> SloStatus:
    slo, every = objective.slo, objective.every
    definitions = definitions_of(connection, objective)
    # The first definition also applies to earlier observations.
    then = [each for each in definitions if each.set_at <= at] or definitions[:1]
    is_past = len(then) < len(definitions)
    target, window = (
        (then[-1].target, then[-1].window_us * MICROSECOND) if is_past else (slo.target, slo.window)
    )
    whole, latest = tally(connection, objective, at, window), latest_observation(connection, objective, at)
    rules = {Level.PAGE: slo.page.at_cadence(every), Level.WARN: slo.warn.at_cadence(every)}
    burn_rates = {
        f"{name}_{side}": _burn(tally(connection, objective, at, getattr(rule, side)), target)
        for name, rule in rules.items()
        for side in ("long", "short")
    }
    level = Level.NO_DATA
    if latest and at - latest.observed_at <= STALE_CADENCES * every + STALE_SLACK:
        level = _level(connection, objective, rules, target, latest.observed_at)
    budget, first = budget_for(target, whole.observed), first_observed(connection, objective)
    slots = min(window // every, (at - first) // every + 1) if first and first <= at else 0
    changes = [
        each
        for before, each in zip([None, *definitions], definitions, strict=False)
        if not before or before.target != each.target
    ]
    return SloStatus(
        dataset=objective.dataset,
        indicator=slo.indicator,
        target=target,
        window_days=window / timedelta(days=1),
        observations=whole.observed,
        coverage=min(1, whole.observed / slots) if slots else None,
        attainment=1 - whole.failed / whole.observed if whole.observed else None,
        budget_total=budget,
        budget_remaining=budget - whole.failed,
        spent=whole.failed > 0 and whole.failed >= budget,
        burn=burn_rates["page_long"],
        burn_rates=burn_rates,
        level=level,
        consumer=slo.consumer,
        consequence=slo.consequence,
        owner=objective.owner,
        latest=latest,
        targets=[TargetChange(each.target, each.set_at) for each in changes],
        confirmed_at=changes[-1].set_at if changes else None,
    )


def _burn(window: Tally, target: float) -> float | None:
    if not window.observed or (target == 1 and window.failed):
        return None
    return (
        float(Decimal(window.failed) / window.observed / (1 - Decimal(str(target)))) if window.failed else 0.0
    )


def _level(
    connection: Connection, objective: Objective, rules: dict[Level, BurnRule], target: float, at: datetime
) -> Level:
    """As of the latest observation: while the next is late, a window would lose a pass and gain nothing."""
    for level, rule in rules.items():
        # Capped at a total outage, which a loose target's burn rate could otherwise never reach.
        share = min(Decimal(1), Decimal(str(rule.rate)) * (1 - Decimal(str(target))))
        short, long = (tally(connection, objective, at, length) for length in (rule.short, rule.long))
        if all(each.failed > 0 and each.failed >= share * each.observed for each in (short, long)):
            return level if long.failed >= LEAST_FAILURES_TO_PAGE else Level.WARN
    return Level.OK
