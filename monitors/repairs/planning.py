"""Turns an incident's rerun plan into requests to Airflow, and starts and stops them for a person."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import exc

from lineage.attempts import Action, ActionKind, Step
from lineage.names import key_of
from lineage.text import counted, storable
from monitors.airflow.actions import StepError, request_for
from monitors.airflow.client import Airflow, AirflowError
from monitors.airflow.config import AirflowConfig
from monitors.incidents.records import Incident, TimelineEntry, add_entry, survivor_of
from monitors.repairs.records import (
    Repair,
    RepairState,
    RepairStep,
    StepState,
    add_repair,
    latest_repair,
    save_repair,
)
from sql.errors import ConflictError, InputError
from sql.store import Store

ENTRY = "repair"
# The incident's plan lags behind a repair, by the time that events take to arrive and a sweep to read them.
CATCHING_UP = timedelta(minutes=2)
OUTSIDE = "Airflow cannot take this step."
NOT_ALLOWED = (
    "The config does not allow repairs in this Airflow. Add `repair: true` to its entry under `airflow`."
)


def plan_repair(
    store: Store,
    instances: Sequence[AirflowConfig],
    incident_id: int,
    now: datetime,
    connect: Callable[[AirflowConfig], Airflow] = Airflow,
) -> Repair:
    """Changes nothing. While a repair runs, or has just succeeded, the answer is that one."""
    with store.read() as connection:
        incident = survivor_of(connection, incident_id)
        last = latest_repair(connection, incident_id)
    if last and last.state is RepairState.RUNNING:
        return last
    steps = list(_steps(incident))
    if last and last.state is RepairState.SUCCEEDED and now - (last.ended_at or now) < CATCHING_UP:
        done = [step.action for step in last.steps]
        if all(step.action in done for step in steps):
            return last
    if incident.resolved_at and not incident.dismissed:
        raise InputError(f"Incident {incident.id} is resolved, so there is nothing to repair.")
    with ExitStack() as stack:
        allowed = {
            instance.namespace: stack.enter_context(closing(connect(instance)))
            for instance in instances
            if instance.repair
        }
        _describe(steps, allowed)
    plan = f"{key_of(*(f'{step.action} {step.description}' for step in steps)) % 2**48:012x}"
    return Repair(incident.id or 0, RepairState.PLANNED, plan, steps)


def start_repair(
    store: Store, repair: Repair, confirmed: str | None, by: str | None, now: datetime
) -> Repair:
    if repair.state is not RepairState.PLANNED:
        return repair
    if confirmed not in (None, repair.plan):
        raise ConflictError(
            "The plan has changed since you saw it, so nothing was started. Look at it again."
        )
    if not repair.can_start:
        why = (
            (repair.steps[0].error or repair.steps[0].description)
            if repair.steps
            else "It has no rerun plan."
        )
        raise InputError(f"Nothing was started. {why}")
    repair.state, repair.by, repair.started_at = RepairState.RUNNING, by and storable(by), now
    try:
        with store.write() as connection:
            add_repair(connection, repair)
            note = f"Confirmed a plan of {counted(len(repair.steps), 'step')}."
            add_entry(connection, repair.incident, TimelineEntry(now, ENTRY, by, note))
    except exc.IntegrityError:
        # Somebody else has just confirmed it.
        with store.read() as connection:
            return latest_repair(connection, repair.incident) or repair
    return repair


def stop_repair(store: Store, incident_id: int, by: str | None, now: datetime) -> Repair:
    """What Airflow has begun goes on."""
    while True:
        with store.write() as connection:
            repair = latest_repair(connection, incident_id)
            if repair is None:
                raise InputError(f"No repair of incident {incident_id} has been started.")
            if repair.state is not RepairState.RUNNING:
                return repair
            repair.state, repair.ended_at = RepairState.STOPPED, now
            if save_repair(connection, repair):
                note = "Stopped. No further step is started, and what Airflow has begun goes on."
                add_entry(connection, repair.incident, TimelineEntry(now, ENTRY, by, note))
                return repair


def _steps(incident: Incident) -> Iterator[RepairStep]:
    """The models of one dbt task are one step."""
    last: RepairStep | None = None
    taken: set[Action] = set()
    for step, actions in incident.report.plan:
        commands = [step.command] if step.command else []
        if not actions:
            last = RepairStep(step.job, StepState.MANUAL, _by_hand(step), commands)
            yield last
        for action in actions:
            if last and last.action in (action, _again(action)):
                last.commands += commands
                continue
            last = RepairStep(
                step.job, StepState.PENDING, "", [*commands], _again(action) if action in taken else action
            )
            taken.add(action)
            yield last


def _again(action: Action) -> Action:
    """By then it has succeeded."""
    return replace(action, only_failed=False)


def _by_hand(step: Step) -> str:
    return step.note or (OUTSIDE if step.command else f"Run {step.job.name} again.")


def _describe(steps: Sequence[RepairStep], allowed: Mapping[str, Airflow]) -> None:
    unpaused = set()
    for step in steps:
        if (action := step.action) is None:
            continue
        if action.job.namespace not in allowed:
            step.state, step.description, step.action = StepState.MANUAL, NOT_ALLOWED, None
            continue
        if action.kind is ActionKind.UNPAUSE:
            unpaused.add(action.job)
        request = request_for(allowed[action.job.namespace], action)
        try:
            step.description = request.dry_run()
            if action.job not in unpaused:
                request.require_unpaused()
        except StepError as error:
            step.error = str(error)
        except AirflowError as error:
            if error.may_pass:
                raise InputError(f"The plan cannot be tried out. {error}") from None
            step.description, step.error = f"A {action.kind} of {action.job.name}.", str(error)
