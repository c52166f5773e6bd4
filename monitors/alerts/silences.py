"""Silences: nobody is notified of matching incidents until they end. What is still open then alerts."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, insert, select, update

from lineage.graph.overrides import require_reason
from lineage.names import Name
from lineage.text import storable
from monitors.alerts.messages import Alert
from monitors.alerts.routes import fits
from sql.errors import InputError, NotFoundError
from sql.schema import silences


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
    # Of the dataset, or else of the job. Without it the pattern holds in all.
    namespace: str | None = None

    def covers(self, alert: Alert) -> bool:
        cause, tables = alert.cause, alert.datasets
        if self.dataset:
            # One silenced table among the affected must not hide the impact on the others.
            at_source = cause.dataset is not None and self._names(cause.dataset)
            if not (at_source or (tables and all(map(self._names, tables)))):
                return False
        # A DAG's name covers its tasks.
        if self.job and not (cause.job and fits([self.job, f"{self.job}.*"], [cause.job.name])):
            return False
        if self.job and not self.dataset and cause.job and self.namespace not in (None, cause.job.namespace):
            return False
        return self.incident in (None, alert.id)

    def _names(self, dataset: Name) -> bool:
        return self.namespace in (None, dataset.namespace) and fits([self.dataset or ""], [dataset.name])


@dataclass(frozen=True)
class SilenceList:
    silences: list[Silence]


def save_silence(connection: Connection, silence: Silence) -> Silence:
    if not (silence.incident or silence.dataset or silence.job):
        raise InputError(
            "Say what to silence: an incident, a dataset pattern or a job pattern. `*` is everything."
        )
    require_reason(silence.reason)
    if silence.ends_at <= silence.starts_at:
        raise InputError("A silence needs an end that is after its start.")
    values: dict[str, Any] = {
        key: storable(value) if isinstance(value, str) else value
        for key, value in vars(silence).items()
        if key != "id"
    }
    (new_id,) = connection.execute(insert(silences).values(values)).inserted_primary_key or (None,)
    return replace(silence, **values, id=new_id)


def cut_short(connection: Connection, silence_id: int, now: datetime) -> Silence:
    running = update(silences).where(silences.c.id == silence_id, silences.c.ends_at > now)
    row = connection.execute(running.values(ends_at=now).returning(silences)).first()
    if row is None:
        raise NotFoundError(
            f"No silence {silence_id} is running or planned. `hopwatch silence list` shows them."
        )
    return Silence(**row._asdict())


def silences_at(connection: Connection, now: datetime) -> list[Silence]:
    """Those that are running or planned."""
    return [
        Silence(**row._asdict())
        for row in connection.execute(
            select(silences).where(silences.c.ends_at > now).order_by(silences.c.id)
        )
    ]
