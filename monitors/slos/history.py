"""Every definition that each SLO has had, so that a lowered target cannot rewrite the past."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, insert, select

from monitors.slos.definitions import Objective
from sql.columns import MICROSECOND
from sql.schema import slo_definitions
from sql.store import Store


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
    wanted = {each.key: _row(each) for each in objectives if not (only_new and each.key in latest)}
    if complete:
        wanted |= {
            key: {k: v for k, v in row.items() if k not in ("id", "set_at")} | {"removed": True}
            for key, row in latest.items()
            if key not in wanted
        }
    changed = [
        row | {"set_at": now} for key, row in wanted.items() if not row.items() <= latest.get(key, {}).items()
    ]
    if changed:
        with store.write() as connection:
            connection.execute(insert(slo_definitions), changed)


def definitions_of(connection: Connection, objective: Objective) -> Sequence[Any]:
    """Oldest first."""
    row = slo_definitions.c
    query = select(slo_definitions).where(
        row.dataset == objective.dataset, row.indicator == objective.slo.indicator, ~row.removed
    )
    return connection.execute(query.order_by(row.id)).all()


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
