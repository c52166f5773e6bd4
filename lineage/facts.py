"""What an event says, in terms that no longer depend on who sent it.

`JobSpec` holds what repeats from run to run and is stored once. `RunFacts` holds the rest.
"""

from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum, StrEnum

import msgspec

from lineage.names import Name
from lineage.timetables import Timetable


class State(IntEnum):
    """In the order that settles a tie in event time: failure wins."""

    # One statement of a run, which adds its datasets to the run's and says nothing of its progress.
    STATEMENT = -1
    DECLARED = 0
    START = 1
    RUNNING = 2
    CHECKPOINT = 3
    COMPLETE = 4
    BLOCKED = 5
    FAIL = 6


class Role(IntEnum):
    READS = 1
    WRITES = 2
    TESTS = 3
    # A tester that can make the dataset broken, so a trace need not read the runs of the others.
    MAY_FAIL_TESTS = 4
    WARNS = 5
    # Stored for a table that a person named by its bare name, which counts even if nothing else knows it.
    NAMES_INPUT = 6
    NAMES_OUTPUT = 7


class IntervalState(IntEnum):
    """What an event says of a data interval, taken at face value."""

    LOADED = 1
    FAILED = 2
    # Its run began long after it was due, on purpose.
    BACKFILLED = 3
    # A try failed, with retries left.
    RETRYING = 4
    # By the word of the run around it, or of its scheduler.
    SKIPPED = 5


class Outcome(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    RETRYING = "retrying"
    LOST = "lost"
    BLOCKED = "blocked"
    SKIPPED = "skipped"
    MARKED_SUCCESS = "marked_success"


class JobKind(StrEnum):
    JOB = "job"
    DAG = "dag"
    TASK = "task"
    APPLICATION = "application"
    INVOCATION = "invocation"
    MODEL = "model"
    SEED = "seed"
    TEST = "test"
    STATEMENT = "statement"


class Trigger(StrEnum):
    SCHEDULED = "scheduled"
    MANUAL = "manual"
    BACKFILL = "backfill"
    ASSET = "asset"
    UNKNOWN = "unknown"


class Storage(StrEnum):
    TABLE = "table"
    VIEW = "view"
    EPHEMERAL = "ephemeral"


class Effect(StrEnum):
    WRITES = "writes"
    ALTERS = "alters"
    DROPS = "drops"


class Record(msgspec.Struct, omit_defaults=True):
    pass


class DatasetRef(Record):
    """A dataset that a job reads or writes."""

    dataset: Name
    overwrites: bool = False
    storage: Storage = Storage.TABLE
    owner: str | None = None
    effect: Effect = Effect.WRITES
    # For an output: the inputs that feed it, where that is not all of them.
    sources: list[Name] | None = None
    # Its columns and their lineage, which are stored apart because traces seldom need them.
    layout_key: int | None = None


@dataclass(frozen=True, order=True)
class DataInterval:
    start: datetime
    end: datetime


class Batch(Record):
    """A span of time that a run loaded apart from the others, or failed to."""

    start: datetime
    end: datetime
    is_loaded: bool


class Consumer(Record):
    """Something outside the pipelines that rests on a dataset, such as a dashboard."""

    name: str
    kind: str | None = None
    owner: str | None = None
    url: str | None = None


class Dependency(Record):
    job: Name
    run_key: int | None = None
    # For a run that does nothing but wait for the job: the job's scheduler, and which of its runs it means.
    scheduled_job: Name | None = None
    logical_dates: list[datetime] = []
    # Of a job that has children, it needs only those whose names start with this.
    prefix: str = ""


class Assertion(Record):
    dataset: Name
    name: str
    # None for a test that never ran.
    passed: bool | None
    warns_only: bool = False
    # It fails because the rows are late, not because they are wrong.
    about_timing: bool = False
    message: str | None = None
    # Set where it is filed under a table that it only refers to: the bare name of the one that it tests.
    tested_name: str | None = None


class JobSpec(Record):
    job: Name
    producer: str
    kind: JobKind = JobKind.JOB
    streaming: bool = False
    inputs: list[DatasetRef] = []
    outputs: list[DatasetRef] = []
    # What the job writes by its own description, for when it fails before it has named an output.
    presumed_output: Name | None = None
    owner: str | None = None
    query_key: int | None = None
    query_names_inputs: bool = False
    # Each child job's name, with the names of the children that wait for it.
    child_order: dict[str, list[str]] = {}
    silent_children: list[str] = []
    # The children that prepare for those after them.
    setup_children: list[str] = []
    # The scheduler's assets that a success updates, and those that it says it reads.
    outlets: list[str] = []
    inlets: list[str] = []
    # The tables that its SQL writes, as spelt there, where it lists no output.
    targets: list[str] = []
    # It waits, branches or starts other jobs, and moves no data.
    is_control_flow: bool = False
    # It starts after jobs that were skipped, but never after one that failed.
    tolerates_skips: bool = False
    # A later COMPLETE of the same run does not undo a FAIL.
    failure_is_final: bool = False
    # Pieced together afterwards from the job's artifacts.
    secondhand: bool = False
    # Made from what its scheduler answered, in the place of an event that did not arrive.
    is_polled: bool = False
    # Its sender keeps what it cannot deliver.
    is_buffered: bool = False
    # The tables that its sender names without a namespace, as the config does.
    named_inputs: list[str] = []
    named_outputs: list[str] = []
    # Equal for the jobs that build one definition in different places.
    node_id: str | None = None
    # For a test: a table in the schema that its run builds into.
    home: Name | None = None
    # What the producer's name for that place suggests.
    environment: str | None = None
    # What the producer's rerun command needs.
    handle: dict[str, str] = {}


class ScheduledRun(Record):
    """Why a run started, and which point of its schedule it stands for."""

    trigger: Trigger
    due_at: datetime | None
    # The producer's name for the scheduled run, which survives a clear.
    label: str | None = None
    logical_date: str | None = None
    rerun: bool = False
    # Where no schedule is known, and its command named the days to load: when they end.
    named_until: datetime | None = None

    @property
    def interval(self) -> DataInterval | None:
        """From the logical date to when the run was due. One that was started by hand was never due."""
        if self.logical_date is None:
            return None
        start = datetime.fromisoformat(self.logical_date)
        if self.named_until:
            return DataInterval(start, self.named_until)
        due_at = None if self.trigger in (Trigger.MANUAL, Trigger.ASSET) else self.due_at
        return DataInterval(start, max(start, due_at or start))


class RunFacts(Record):
    parent: Name | None = None
    error: str | None = None
    log_url: str | None = None
    period: ScheduledRun | None = None
    map_index: int | None = None
    has_retries_left: bool = False
    # For a task that was cleared, which gets its retries anew while its try number counts on.
    fresh_retries: int = 0
    by_hand: bool = False
    # Its scheduler, when asked, said that it was skipped, whatever its own end says.
    was_skipped: bool = False
    child_outcomes: dict[str, Outcome] | None = None
    # It was ended from outside, while its children were running or waiting.
    was_stopped: bool = False
    assertions: list[Assertion] = []
    row_counts: list[tuple[Name, int]] = []
    batches: list[Batch] = []
    # Its command, its parameters or its outputs name the partition that it loads.
    names_partition: bool = False
    # It ran on no rows, on purpose.
    is_dry_run: bool = False
    # It found nothing to do, and left its output as it was.
    wrote_nothing: bool = False
    # Its producer ends a run that failed in part in the same way.
    may_have_failed: bool = False
    depends_on: list[Dependency] = []
    # Equal in every report of one piece of work.
    work_key: int | None = None


class Query(Record):
    dialect: str
    text: str


class Facts(Record):
    """Everything that one job or run event says."""

    job_id: int
    run_id: str
    run_key: int
    state: State
    spec: JobSpec
    detail: RunFacts
    parent_key: int | None = None
    query: Query | None = None
    layouts: dict[int, str] = {}
    timetable: Timetable | None = None
    # The job whose schedule `detail.period` belongs to: a task speaks for its parent.
    scheduled_job: Name | None = None
