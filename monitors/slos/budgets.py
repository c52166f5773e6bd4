"""Attainment, error budget and burn rates of one SLO, at one time and over its window."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from enum import StrEnum

from sqlalchemy import Connection

from lineage.text import counted
from monitors.slos.objectives import BurnRule, Objective, definitions_of
from monitors.slos.observations import Observation, WindowCount, first_observed, latest_observation, tally
from sql.columns import MICROSECOND

STALE_CADENCES = 2
STALE_SLACK = timedelta(minutes=1)
LEAST_FAILURES_TO_PAGE = 2

POINTS = 28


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
    # The share of the intervals since it was first observed that have an observation.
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


@dataclass(frozen=True)
class Remainder:
    at: datetime
    total: int
    # None where nothing was observed since the point before.
    remaining: int | None


def budget_for(target: float, observations: int) -> int:
    return int(((1 - Decimal(str(target))) * observations).to_integral_value(ROUND_HALF_UP))


def status_at(
    connection: Connection, objective: Objective, at: datetime, loaded_at: datetime | None = None
) -> SloStatus:
    slo, every = objective.slo, objective.every
    definitions = definitions_of(connection, objective, loaded_at)
    # The first definition also applies to earlier observations.
    then = [definition for definition in definitions if definition.set_at <= at] or definitions[:1]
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
    if latest and at <= _current_until(objective, latest.observed_at) + STALE_SLACK:
        level = _level(connection, objective, rules, target, latest.observed_at)
    budget, first = budget_for(target, whole.observed), first_observed(connection, objective)
    expected = min(window // every, (at - first) // every + 1) if first and first <= at else 0
    changes = [
        definition
        for before, definition in zip([None, *definitions], definitions, strict=False)
        if not before or before.target != definition.target
    ]
    return SloStatus(
        dataset=objective.dataset,
        indicator=slo.indicator,
        target=target,
        window_days=window / timedelta(days=1),
        observations=whole.observed,
        coverage=min(1, whole.observed / expected) if expected else None,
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
        targets=[TargetChange(definition.target, definition.set_at) for definition in changes],
        confirmed_at=changes[-1].set_at if changes else None,
    )


def burn_down(connection: Connection, objective: Objective, target: float, at: datetime) -> list[Remainder]:
    window: timedelta = objective.slo.window
    step, points = max(window / POINTS, objective.every), []
    for then in (at - back * step for back in range(window // step, -1, -1)):
        whole = tally(connection, objective, then, window)
        budget = budget_for(target, whole.observed)
        is_observed = tally(connection, objective, then, step).observed
        points.append(Remainder(then, budget, budget - whole.failed if is_observed else None))
    return points


def _current_until(objective: Objective, observed_at: datetime) -> datetime:
    next_deadline = objective.deadlines.after(observed_at) if objective.deadlines else None
    return max(observed_at + STALE_CADENCES * objective.every, next_deadline or observed_at)


def _burn(window: WindowCount, target: float) -> float | None:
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
        if all(window.failed > 0 and window.failed >= share * window.observed for window in (short, long)):
            return level if long.failed >= LEAST_FAILURES_TO_PAGE else Level.WARN
    return Level.OK
