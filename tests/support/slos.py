"""Builds SLOs, and feeds and reads them through a deployment."""

from monitors.config.settings import monitors_of, objectives_of
from monitors.incidents.actions import list_incidents
from monitors.slos.observations import Observation, take_external
from monitors.slos.review import review
from sql.schema import outbox
from tests.support.events import at


def slo(indicator="freshness", target=0.995, **options):
    return {"indicator": indicator, "target": target, "consumer": "ops", "consequence": "late"} | options


def external(table="mart", every="15m", **options):
    return {"table": table, "every": every, "slos": [slo(source="external", **options)]}


def observe(deployment, marks, end, step=0.25, table="mart", indicator="freshness"):
    """One slot per mark, the last at `end`: `.` passed, `x` failed, and a space is a gap."""
    sent = [
        Observation(table, indicator, at(end - step * age), mark == ".")
        for age, mark in enumerate(reversed(marks))
        if mark != " "
    ]
    take_external(deployment.store, objectives_of(deployment.config, deployment.settings), sent, at(end))


def reviewed(deployment, time):
    with deployment.snapshot(time) as snapshot:
        return review(
            snapshot, objectives_of(deployment.config, deployment.settings), monitors_of(deployment.config)
        )


def status(deployment, time):
    return reviewed(deployment, time).slos[0]


def incidents(deployment, resolved=False):
    with deployment.store.read() as connection:
        return list_incidents(connection, include_resolved=resolved, limit=100).incidents


def told(deployment, time, **options):
    """Polls and sweeps, and returns each new message as `event severity`."""
    deployment.poll(time)
    with deployment.store.write() as connection:
        # No reminder is queued behind a message that is still waiting.
        connection.execute(outbox.update().values(state="sent"))
    return [
        f"{message['event']} {message['incident']['severity']}"
        for message in deployment.sweep(time, **options)
    ]
