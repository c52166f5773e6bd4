"""Builds SLOs, and feeds and reads them through an estate."""

from monitors.config.wiring import monitors_of, objectives_of
from monitors.incidents.listing import list_incidents
from monitors.slos.observations import Observation, take_external
from monitors.slos.review import review
from sql.schema import outbox
from tests.support.events import at


def slo(indicator="freshness", target=0.995, **options):
    return {"indicator": indicator, "target": target, "consumer": "ops", "consequence": "late"} | options


def external(table="mart", every="15m", **options):
    return {"table": table, "every": every, "slos": [slo(source="external", **options)]}


def observe(estate, marks, end, step=0.25, table="mart", indicator="freshness"):
    """One slot per mark, the last at `end`: `.` passed, `x` failed, and a space is a gap."""
    sent = [
        Observation(table, indicator, at(end - step * age), mark == ".")
        for age, mark in enumerate(reversed(marks))
        if mark != " "
    ]
    take_external(estate.store, objectives_of(estate.config, estate.settings), sent, at(end))


def reviewed(estate, time):
    with estate.snapshot(time) as snapshot:
        return review(snapshot, objectives_of(estate.config, estate.settings), monitors_of(estate.config))


def status(estate, time):
    return reviewed(estate, time).slos[0]


def incidents(estate, resolved=False):
    with estate.store.read() as connection:
        return list_incidents(connection, include_resolved=resolved, limit=100).incidents


def told(estate, time, **options):
    """Polls and sweeps, and returns each new message as `event severity`."""
    estate.poll(time)
    with estate.store.write() as connection:
        # No reminder is queued behind a message that is still waiting.
        connection.execute(outbox.update().values(state="sent"))
    return [f"{each['event']} {each['incident']['severity']}" for each in estate.sweep(time, **options)]
