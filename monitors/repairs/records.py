"""Repairs and their steps, as they are stored and shown."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

import msgspec
from sqlalchemy import Connection, insert, select, update

from lineage.attempts import Action
from lineage.names import Name
from sql.columns import to_json
from sql.schema import incidents, repairs


class StepState(StrEnum):
    PENDING = "pending"
    # Its request may or may not have reached Airflow.
    SENDING = "sending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    # A person must take it.
    MANUAL = "manual"


class RepairState(StrEnum):
    PLANNED = "planned"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"
    # It got as far as a step that a person must take.
    HANDED_OVER = "handed_over"


@dataclass
class RepairStep:
    job: Name
    state: StepState
    # What Airflow's dry run said, or why a person must take it.
    description: str
    # To take it by hand.
    commands: list[str]
    action: Action | None = None
    error: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    before: dict[str, str] = field(default_factory=dict)


@dataclass
class Repair:
    incident: int
    state: RepairState
    # Changes with what the steps would do. Confirming it starts no other plan.
    plan: str
    steps: list[RepairStep]
    # None until it has been confirmed.
    id: int | None = None
    by: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    version: int = 0

    @property
    def current(self) -> tuple[int, RepairStep] | None:
        """The first step that is not done, with its number."""
        open_steps = (pair for pair in enumerate(self.steps, 1) if pair[1].state is not StepState.SUCCEEDED)
        return next(open_steps, None)

    @property
    def can_start(self) -> bool:
        first = self.steps[0] if self.steps else None
        return self.state is RepairState.PLANNED and bool(first and first.action and not first.error)


def latest_repair(connection: Connection, incident_id: int) -> Repair | None:
    """Among all the incidents that it has merged with, since they share one plan. A running one first."""
    while holder := connection.scalar(select(incidents.c.merged_into).where(incidents.c.id == incident_id)):
        incident_id = holder
    family = [incident_id]
    for member in family:
        family += connection.scalars(select(incidents.c.id).where(incidents.c.merged_into == member))
    query = (
        select(repairs)
        .where(repairs.c.incident_id.in_(family))
        .order_by(repairs.c.running_for.is_(None), repairs.c.id.desc())
        .limit(1)
    )
    return next(map(_from_row, connection.execute(query)), None)


def running_repairs(connection: Connection) -> list[Repair]:
    return [*map(_from_row, connection.execute(select(repairs).where(repairs.c.running_for.is_not(None))))]


def add_repair(connection: Connection, repair: Repair) -> None:
    added = connection.execute(insert(repairs).values(incident_id=repair.incident, **_columns(repair)))
    (repair.id,) = added.inserted_primary_key or (None,)


def save_repair(connection: Connection, repair: Repair) -> bool:
    """False, with nothing saved, if another process has changed it since it was read."""
    unchanged = (repairs.c.id == repair.id) & (repairs.c.version == repair.version)
    repair.version += 1
    return connection.execute(update(repairs).where(unchanged).values(_columns(repair))).rowcount == 1


def _columns(repair: Repair) -> dict[str, Any]:
    running_for = repair.incident if repair.state is RepairState.RUNNING else None
    return {"running_for": running_for, "version": repair.version, "body": to_json(repair)}


def _from_row(row: Any) -> Repair:
    repair = msgspec.json.decode(row.body, type=Repair)
    repair.id = row.id
    return repair
