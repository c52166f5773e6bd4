"""Silences: nobody is told of matching incidents until they end. What is still open then is announced."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, insert, select, update

from lineage.text import storable
from monitors.alerts.routes import fits
from monitors.incidents.records import Incident, survivor_of
from sql.errors import InputError, NotFoundError
from sql.schema import silences
from sql.store import Store


@dataclass(frozen=True)
class Mute:
    starts_at: datetime
    ends_at: datetime
    reason: str
    created_by: str | None = None
    incident: int | None = None
    dataset: str | None = None
    job: str | None = None
    id: int | None = None

    def covers(self, incident: Incident) -> bool:
        cause, tables = incident.report.cause, [each.name for each in incident.report.datasets]
        if self.dataset:
            # One silenced table among the affected must not hide the harm to the others.
            at_source = cause.dataset is not None and fits([self.dataset], [cause.dataset.name])
            if not (at_source or (tables and all(fits([self.dataset], [each]) for each in tables))):
                return False
        # A DAG's name covers its tasks.
        if self.job and not (cause.job and fits([self.job, f"{self.job}.*"], [cause.job.name])):
            return False
        return self.incident in (None, incident.id)


@dataclass(frozen=True)
class MuteList:
    silences: list[Mute]


def add_silence(store: Store, mute: Mute) -> Mute:
    if not (mute.incident or mute.dataset or mute.job):
        raise InputError(
            "Say what to silence: an incident, a dataset pattern or a job pattern. `*` is everything."
        )
    if mute.ends_at <= mute.starts_at or not mute.reason.strip():
        raise InputError("A silence needs a reason, and an end that is after its start.")
    values: dict[str, Any] = {
        key: storable(each) if isinstance(each, str) else each
        for key, each in vars(mute).items()
        if key != "id"
    }
    with store.write() as connection:
        if mute.incident:
            values["incident"] = survivor_of(connection, mute.incident).id
        (new_id,) = connection.execute(insert(silences).values(values)).inserted_primary_key or (None,)
    return replace(mute, **values, id=new_id)


def end_silence(store: Store, silence_id: int, now: datetime) -> None:
    with store.write() as connection:
        running = update(silences).where(silences.c.id == silence_id, silences.c.ends_at > now)
        if not connection.execute(running.values(ends_at=now)).rowcount:
            raise NotFoundError(
                f"No silence {silence_id} is running or planned. `hopwatch silence list` shows them."
            )


def silences_at(connection: Connection, now: datetime) -> list[Mute]:
    """Those that are running or planned."""
    return [
        Mute(**row._asdict())
        for row in connection.execute(
            select(silences).where(silences.c.ends_at > now).order_by(silences.c.id)
        )
    ]
