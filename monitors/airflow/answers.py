"""What Airflow's REST API answers. Each type reads both version 2, of Airflow 3, and version 1."""

from datetime import datetime
from typing import Any

from msgspec import Struct, field

from lineage.timestamps import EARLIEST

SUCCESS, FAILED, SKIPPED, UPSTREAM_FAILED = "success", "failed", "skipped", "upstream_failed"
RUNNING, QUEUED, SCHEDULED, UP_FOR_RETRY, REMOVED = (
    "running",
    "queued",
    "scheduled",
    "up_for_retry",
    "removed",
)
ENDED = (SUCCESS, FAILED, SKIPPED, UPSTREAM_FAILED, REMOVED)
# Of a task whose present try has begun, and has not ended.
UNDER_WAY = (RUNNING, "deferred", "up_for_reschedule", "restarting")


class Dag(Struct):
    dag_id: str
    is_paused: bool | None = False
    is_stale: bool | None = False
    is_active: bool | None = True
    has_import_errors: bool | None = False
    fileloc: str | None = None
    relative_fileloc: str | None = None
    bundle_name: str | None = None
    owners: list[str] = []
    max_active_runs: int | None = None
    timetable_summary: str | None = None
    schedule_interval: Any = None
    next_dagrun_run_after: datetime | None = None
    next_dagrun_create_after: datetime | None = None

    @property
    def is_removed(self) -> bool:
        return bool(self.is_stale or not self.is_active) and not self.has_import_errors

    @property
    def next_due_at(self) -> datetime | None:
        return self.next_dagrun_run_after or self.next_dagrun_create_after


class DagDetails(Struct):
    timezone: str | None = None
    catchup: bool | None = False
    dag_run_timeout: Any = None
    end_date: datetime | None = None


class Task(Struct):
    task_id: str
    owner: str | None = None
    downstream_task_ids: list[str] | None = None


class Dated(Struct, kw_only=True):
    dag_id: str
    dag_run_id: str
    state: str | None = None
    logical_date: datetime | None = None
    execution_date: datetime | None = None
    run_after: datetime | None = None
    start_date: datetime | None = None
    end_date: datetime | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.dag_id, self.dag_run_id

    @property
    def instant(self) -> datetime:
        """What the provider makes its run ids from."""
        return self.logical_date or self.execution_date or self.run_after or EARLIEST


class DagRun(Dated, kw_only=True):
    run_type: str = "manual"
    data_interval_start: datetime | None = None
    data_interval_end: datetime | None = None

    @property
    def has_ended(self) -> bool:
        return self.state in (SUCCESS, FAILED)

    @property
    def due_at(self) -> datetime | None:
        return self.run_after or self.data_interval_end


class TaskInstance(Dated, kw_only=True):
    task_id: str
    map_index: int = -1
    try_number: int = 0
    max_tries: int = 0
    operator: str | None = None
    hostname: str | None = None
    pool: str | None = None

    @property
    def is_silent(self) -> bool:
        """The scheduler completes it without running it, and the provider sends nothing."""
        return self.operator in ("EmptyOperator", "DummyOperator") and not self.hostname

    def __str__(self) -> str:
        return self.task_id if self.map_index < 0 else f"{self.task_id}[{self.map_index}]"


class ImportFailure(Struct):
    filename: str
    stack_trace: str = ""
    bundle_name: str | None = None


class Pool(Struct):
    name: str
    slots: int = 0
    scheduled_slots: int = 0
    # Infinite, which is sent as text or as null, for a pool without a limit.
    open_slots: Any = None


class SchedulerHealth(Struct):
    status: str | None = None
    latest_scheduler_heartbeat: datetime | None = None


class Health(Struct):
    scheduler: SchedulerHealth = field(default_factory=SchedulerHealth)
