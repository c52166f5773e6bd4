"""Silences: nobody is notified of matching incidents until they end. What is still open then alerts."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, insert, select, update

from lineage.text import storable
from monitors.alerts.messages import Alert
from monitors.alerts.routes import fits
from sql.errors import InputError, NotFoundError
from sql.schema import silences
from sql.store import Store


@dataclass(frozen=True)
class Silence:
    starts_at: datetime
    ends_at: datetime
    reason: str
    created_by: str | None = None
    incident: int | None = None
    dataset: str | None = None
    job: str | None = None
    id: int | None = None

    def covers(self, alert: Alert) -> bool:
        cause, tables = alert.cause, [dataset.name for dataset in alert.datasets]
        if self.dataset:
            # One silenced table among the affected must not hide the impact on the others.
            at_source = cause.dataset is not None and fits([self.dataset], [cause.dataset.name])
            if not (at_source or (tables and all(fits([self.dataset], [table]) for table in tables))):
                return False
        # A DAG's name covers its tasks.
        if self.job and not (cause.job and fits([self.job, f"{self.job}.*"], [cause.job.name])):
            return False
        return self.incident in (None, alert.id)


@dataclass(frozen=True)
class SilenceList:
    silences: list[Silence]


def save_silence(connection: Connection, silence: Silence) -> Silence:
    if not (silence.incident or silence.dataset or silence.job):
        raise InputError(
            "Say what to silence: an incident, a dataset pattern or a job pattern. `*` is everything."
        )
    if silence.ends_at <= silence.starts_at or not silence.reason.strip():
        raise InputError("A silence needs a reason, and an end that is after its start.")
    values: dict[str, Any] = {
        key: storable(value) if isinstance(value, str) else value
        for key, value in vars(silence).items()
        if key != "id"
    }
    (new_id,) = connection.execute(insert(silences).values(values)).inserted_primary_key or (None,)
    return replace(silence, **values, id=new_id)


def end_silence(store: Store, silence_id: int, now: datetime) -> None:
    with store.write() as connection:
        running = update(silences).where(silences.c.id == silence_id, silences.c.ends_at > now)
        if not connection.execute(running.values(ends_at=now)).rowcount:
            raise NotFoundError(
                f"No silence {silence_id} is running or planned. `hopwatch silence list` shows them."
            )


def silences_at(connection: Connection, now: datetime) -> list[Silence]:
    """Those that are running or planned."""
    return [
        Silence(**row._asdict())
        for row in connection.execute(
            select(silences).where(silences.c.ends_at > now).order_by(silences.c.id)
        )
    ]
