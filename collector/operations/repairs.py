"""Operations on repairs."""

from dataclasses import dataclass

from collector import clock
from collector.app import App
from collector.operations.registry import Id, LongText, operation
from monitors.repairs.planning import plan_repair, start_repair, stop_repair
from monitors.repairs.records import Repair, latest_repair
from sql.errors import NotFoundError


@dataclass(frozen=True)
class Repairs:
    app: App

    @operation("POST", "/incidents/{incident_id}/repair")
    def repair(
        self, incident_id: Id, *, yes: bool = False, plan: LongText | None = None, by: LongText | None = None
    ) -> Repair:
        """The plan, with Airflow's dry run of each step. `yes` starts it, if it is still that `plan`."""
        repair = plan_repair(self.app.store, self.app.config.airflow, incident_id, clock.now())
        return start_repair(self.app.store, repair, plan, by, clock.now()) if yes else repair

    @operation("GET", "/incidents/{incident_id}/repair", name="repair")
    def progress(self, incident_id: Id) -> Repair:
        """The incident's latest repair."""
        with self.app.store.read() as connection:
            if repair := latest_repair(connection, incident_id):
                return repair
        raise NotFoundError(f"No repair of incident {incident_id} has been started.")

    @operation("POST", "/incidents/{incident_id}/repair/stop", name="repair_stop")
    def stop(self, incident_id: Id, *, by: LongText | None = None) -> Repair:
        """Starts no further step. What Airflow has begun goes on."""
        return stop_repair(self.app.store, incident_id, by, clock.now())
