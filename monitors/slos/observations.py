"""The one log from which every SLO is computed."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, bindparam, case, delete, func, select

from lineage.producers.event import prose
from lineage.snapshot import CLOCK_SKEW
from monitors.slos.definitions import Objective
from sql.errors import InputError
from sql.schema import observations
from sql.store import Store
from sql.upserts import insert_new

_row = observations.c
_OF_SLO = (_row.dataset == bindparam("table")) & (_row.indicator == bindparam("sli"))
_UP_TO = _OF_SLO & (_row.observed_at <= bindparam("at"))
_FAILED = func.coalesce(func.sum(case((_row.passed, 0), else_=1)), 0)
_TALLY = select(func.count(), _FAILED).where(_UP_TO, _row.observed_at > bindparam("after"))
_LATEST = select(observations).where(_UP_TO).order_by(_row.observed_at.desc()).limit(1)
_FIRST = select(func.min(_row.observed_at)).where(_OF_SLO)


@dataclass(frozen=True)
class Observation:
    dataset: str
    indicator: str
    observed_at: datetime
    passed: bool
    value: float | None = None
    detail: str | None = None


@dataclass(frozen=True)
class Tally:
    observed: int
    failed: int


def tally(connection: Connection, objective: Objective, at: datetime, length: timedelta) -> Tally:
    """Windows are (at - length, at]."""
    observed, failed = connection.execute(_TALLY, _asked(objective) | {"at": at, "after": at - length}).one()
    return Tally(observed, int(failed))


def latest_observation(connection: Connection, objective: Objective, at: datetime) -> Observation | None:
    row = connection.execute(_LATEST, _asked(objective) | {"at": at}).first()
    return Observation(**row._asdict()) if row else None


def first_observed(connection: Connection, objective: Objective) -> datetime | None:
    first: datetime | None = connection.scalar(_FIRST, _asked(objective))
    return first


def append(connection: Connection, new: Sequence[Observation]) -> None:
    """A slot that already has its observation keeps it."""
    insert_new(connection, observations, [vars(each) | {"detail": prose(each.detail, 1000)} for each in new])


def take_external(
    store: Store, objectives: Sequence[Objective], sent: Sequence[Observation], now: datetime
) -> None:
    """All or none. Sending an instant again corrects it."""
    external = {each.key for each in objectives if each.slo.source == "external"}
    for index, each in enumerate(sent):
        if (each.dataset, each.indicator) not in external:
            known = ", ".join(f"{table} {indicator}" for table, indicator in sorted(external)) or "none"
            raise InputError(
                f"[{index}]: {each.dataset[:200]} has no {each.indicator[:40]} SLO with `source: "
                f"external` (known: {known}). "
                "Nothing was stored."
            )
        if each.observed_at > now + CLOCK_SKEW:
            raise InputError(
                f"[{index}]: observed_at is in the future; check its time zone. Nothing was stored."
            )
    latest = {(each.dataset, each.indicator, each.observed_at): each for each in sent}
    replaced = [{"table": table, "sli": indicator, "at": at} for table, indicator, at in sorted(latest)]
    if latest:
        with store.write() as connection:
            connection.execute(
                delete(observations).where(_OF_SLO, _row.observed_at == bindparam("at")), replaced
            )
            append(connection, [latest[key] for key in sorted(latest)])


def _asked(objective: Objective) -> dict[str, object]:
    return {"table": objective.dataset, "sli": objective.slo.indicator}
