"""An SLO's remaining budget on each of the last days."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection

from monitors.slos.budgets import budget_for
from monitors.slos.definitions import Objective
from monitors.slos.observations import tally

POINTS = 28


@dataclass(frozen=True)
class Remainder:
    at: datetime
    total: int
    # None where nothing was observed since the point before.
    remaining: int | None


def burn_down(connection: Connection, objective: Objective, target: float, at: datetime) -> list[Remainder]:
    window: timedelta = objective.slo.window
    step, points = max(window / POINTS, objective.every), []
    for then in (at - back * step for back in range(window // step, -1, -1)):
        whole = tally(connection, objective, then, window)
        budget, is_observed = (
            budget_for(target, whole.observed),
            tally(connection, objective, then, step).observed,
        )
        points.append(Remainder(then, budget, budget - whole.failed if is_observed else None))
    return points
