"""Takes the steps of confirmed repairs, one after the other.

Each step is saved as `sending` before its request goes out. After a crash, Airflow is asked whether the
request arrived, so that no step is taken twice.
"""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from monitors.airflow.actions import Request, StepError, request_for
from monitors.airflow.client import ANSWER_SECONDS, Airflow, AirflowError
from monitors.airflow.config import AirflowConfig
from monitors.incidents.records import TimelineEntry, add_entry
from monitors.repairs.planning import ENTRY, NOT_ALLOWED
from monitors.repairs.records import Repair, RepairState, RepairStep, StepState, running_repairs, save_repair
from sql.store import Store

# Until then a request may still be on its way, from this process or another.
IN_FLIGHT = timedelta(seconds=4 * ANSWER_SECONDS)
# A confirmation is for the state of things at that time.
LONGEST_PAUSE = timedelta(hours=1)
STALE = "Nothing has carried the repair on for over an hour. Look at the plan again, and confirm it anew."


class RepairRunner:
    def __init__(
        self, instances: Sequence[AirflowConfig], connect: Callable[[AirflowConfig], Airflow] = Airflow
    ) -> None:
        self._allowed = {instance.namespace: connect(instance) for instance in instances if instance.repair}

    def advance_all(self, store: Store, clock: Callable[[], datetime]) -> None:
        with store.read() as connection:
            repairs = running_repairs(connection)
        for repair in repairs:
            self.advance(store, repair, clock)

    def advance(self, store: Store, repair: Repair, clock: Callable[[], datetime]) -> None:
        """As far as it can go without waiting."""
        while repair.state is RepairState.RUNNING and _Move(store, repair, clock, self._allowed).make():
            pass


class _Move:
    """One change of a repair. `make` returns whether another can follow at once."""

    def __init__(
        self, store: Store, repair: Repair, clock: Callable[[], datetime], allowed: dict[str, Airflow]
    ) -> None:
        self._store, self._repair, self._clock, self._allowed = store, repair, clock, allowed

    def make(self) -> bool:
        repair = self._repair
        if repair.current is None:
            return self._end(RepairState.SUCCEEDED, "Every step has succeeded.")
        number, step = repair.current
        name = f"Step {number} of {len(repair.steps)}"
        if step.action is None:
            return self._end(RepairState.HANDED_OVER, f"{name} is for a person. {step.description}")
        try:
            if (airflow := self._allowed.get(step.action.job.namespace)) is None:
                raise StepError(NOT_ALLOWED)
            label = f"hopwatch__repair_{repair.id}_{number}_{repair.started_at:%Y%m%dT%H%M%S}"
            return self._follow(request_for(airflow, step.action, label), step, name)
        except (StepError, AirflowError) as error:
            if isinstance(error, AirflowError) and error.may_pass:
                if step.error != str(error):
                    step.error = str(error)
                    self._save()
                return False
            step.state, step.error, step.ended_at = StepState.FAILED, str(error), self._clock()
            return self._end(RepairState.FAILED, f"{name} failed, so the repair has stopped. {error}")

    def _follow(self, request: Request, step: RepairStep, name: str) -> bool:
        if step.state is StepState.PENDING:
            return self._send(request, step, f"{name} has started. {step.description}")
        if step.state is StepState.SENDING:
            if request.was_taken(step.before):
                step.state, step.error = StepState.RUNNING, None
                return self._save()
            return self._clock() - (step.started_at or self._clock()) > IN_FLIGHT and self._send(
                request, step
            )
        if not request.has_succeeded(step.before):
            return False
        step.state, step.error, step.ended_at = StepState.SUCCEEDED, None, self._clock()
        return self._save(f"{name} has succeeded.")

    def _send(self, request: Request, step: RepairStep, note: str | None = None) -> bool:
        times = (self._repair.started_at, *(earlier.ended_at for earlier in self._repair.steps))
        if self._clock() - max(filter(None, times)) > LONGEST_PAUSE:
            raise StepError(STALE)
        request.require_unpaused()
        step.before = request.before()
        step.state, step.error, step.started_at = StepState.SENDING, None, self._clock()
        if not self._save(note):
            return False
        if not request.was_taken(step.before):
            request.send()
        step.state = StepState.RUNNING
        return self._save()

    def _end(self, state: RepairState, note: str) -> bool:
        self._repair.state, self._repair.ended_at = state, self._clock()
        self._save(note)
        return False

    def _save(self, note: str | None = None) -> bool:
        with self._store.write() as connection:
            is_saved = save_repair(connection, self._repair)
            if is_saved and note:
                add_entry(connection, self._repair.incident, TimelineEntry(self._clock(), ENTRY, note=note))
        return is_saved
