"""What a source of faults returns, and the sources for Hopwatch's own inputs.

Those are warehouses, checks that cannot measure, contracts, Kafka and Airflow. Jobs and failing checks,
gates, schedulers and SLOs have a file each.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol

from lineage.graph.identity import declared_dataset, shown
from lineage.names import Name, key_of
from lineage.snapshot import Snapshot
from lineage.status.faults import CauseKind, Status, Subject, SubjectKind
from lineage.status.owners import responsible_for
from lineage.timestamps import EARLIEST
from lineage.trace.answers import Cause
from monitors.anomaly.automatic import WatchedWarehouse
from monitors.checks.base import CheckStatus, Unmeasured
from monitors.checks.history import latest_result
from monitors.checks.monitor import Monitor
from monitors.config.sections import Config
from monitors.config.settings import monitors_of
from monitors.contracts.catalog import ContractProblem
from monitors.incidents.records import FaultReport, Incident
from monitors.kafka.progress import CURRENT_WITHIN, Progress, describe, progress_of
from monitors.warehouses.outages import open_outages
from monitors.watermarks import Watermarks

# For this long, a writer's lock on a warehouse's file is part of normal loading.
LONGEST_LOAD = timedelta(hours=1)

# For this long, an Airflow that does not answer may only be restarting.
LONGEST_RESTART = timedelta(minutes=5)

KAFKA_AWAITED = "kafka awaited"
TOO_FAR_BEHIND = timedelta(minutes=5)
# A longer pause between sweeps was downtime, ours or the store's.
AWAY = timedelta(minutes=2)
LONGEST_DEFAULT_GRACE = timedelta(minutes=15)
ABSENCES = (CauseKind.MISSED, CauseKind.LOST)
OUTCOMES = (CauseKind.FAILED, CauseKind.TEST_FAILED, CauseKind.SKIPPED, CauseKind.MARKED_SUCCESS)


@dataclass(frozen=True)
class OpenFault:
    report: FaultReport
    # Whether it is worth an incident, and whether that is worth a message.
    opens: bool = True
    notifies: bool = True
    # It is the failure of a task that a gate stopped, so only a burning SLO gives it an incident of its own.
    is_excused: bool = False


@dataclass(frozen=True)
class Ended:
    # For the timeline.
    note: str | None = None


# A source leaves out the subjects of which it has nothing new to say.
Faults = dict[Subject, OpenFault | Ended]
Incidents = Mapping[Subject, Incident]


def all_ended(incidents: Incidents, *kinds: SubjectKind) -> Faults:
    """Where a source starts from if it looks at all its subjects."""
    return {root: Ended() for root in incidents if root.kind in kinds}


def untraced_cause(
    message: str,
    since: datetime,
    *,
    check: str | None = None,
    dataset: Name | None = None,
    owner: str | None = None,
    effect: Status = Status.UNKNOWN,
) -> Cause:
    """The API documents all of these as `check_failed`. Code tells them apart by their subjects."""
    path = [dataset] if dataset else []
    kind = CauseKind.CHECK_FAILED
    return Cause(kind, None, None, dataset, since, False, message, owner, None, path, effect, check=check)


def first_seen(incidents: Incidents, subject: Subject, otherwise: datetime) -> datetime:
    return incidents[subject].report.cause.since if subject in incidents else otherwise


def warehouse_faults(snapshot: Snapshot, config: Config, incidents: Incidents, *, everything: bool) -> Faults:
    """One for each warehouse that cannot be reached, however many checks that stops."""
    faults = all_ended(incidents, SubjectKind.WAREHOUSE)
    for name, outage in open_outages(snapshot.connection).items():
        if name in config.warehouses and not (outage.is_busy and snapshot.now - outage.since < LONGEST_LOAD):
            subject = Subject(SubjectKind.WAREHOUSE, name)
            # Only a new config changes the tables: no catalog can be read meanwhile.
            known = None if everything else incidents.get(subject)
            tables = known.report.datasets if known else _unchecked_tables(snapshot, config, name)
            faults[subject] = OpenFault(FaultReport(untraced_cause(outage.reason, outage.since), tables))
    return faults


def _unchecked_tables(snapshot: Snapshot, config: Config, warehouse: str) -> list[Name]:
    """Those with declared checks, then those with only automatic monitors."""
    watched = WatchedWarehouse(warehouse, config.warehouses[warehouse], monitors_of(config))
    monitors = [
        *(
            monitor
            for monitor in monitors_of(config)
            if warehouse in (monitor.warehouse, monitor.check.other_warehouse)
        ),
        *watched.running_monitors(snapshot.connection),
    ]
    names = dict.fromkeys(monitor.dataset for monitor in monitors)
    return list(dict.fromkeys(shown(snapshot, declared_dataset(snapshot, name)) for name in names))


def check_errors(
    snapshot: Snapshot, config: Config, incidents: Incidents, changed: Collection[Name] | None
) -> Faults:
    """One for each table whose checks cannot measure, as when it has been renamed.

    `changed` holds the tables with a new check status, or is None to look at all.
    """
    faults = all_ended(incidents, SubjectKind.CHECK_ERROR) if changed is None else {}
    tables: dict[Name, list[Monitor]] = {}
    for monitor in monitors_of(config) if changed is None or changed else ():
        if changed is None or monitor.dataset in changed:
            tables.setdefault(monitor.dataset, []).append(monitor)
    for table, monitors in tables.items():
        subject = Subject.of(SubjectKind.CHECK_ERROR, table.key)
        results = (latest_result(snapshot.connection, monitor, snapshot.at) for monitor in monitors)
        errors = [result for result in results if result and result.status == CheckStatus.ERROR]
        if any(error.unmeasured == Unmeasured.UNREACHABLE for error in errors):
            # An outage is one fault for the whole warehouse, and says nothing new about any table.
            faults.pop(subject, None)
        elif errors:
            dataset = declared_dataset(snapshot, table)
            cause = untraced_cause(
                "\n".join(dict.fromkeys(error.message for error in errors)),
                first_seen(incidents, subject, errors[0].evaluated_at),
                check=errors[0].check_name,
                dataset=shown(snapshot, dataset),
                owner=responsible_for(snapshot, dataset),
            )
            faults[subject] = OpenFault(FaultReport(cause, cause.path))
        elif subject in incidents:
            faults[subject] = Ended()
    return faults


def contract_faults(problems: Sequence[ContractProblem], incidents: Incidents, now: datetime) -> Faults:
    """One for each contract that cannot be read or run."""
    faults = all_ended(incidents, SubjectKind.CONTRACT)
    for problem in problems:
        if problem.is_fault:
            subject = Subject.of(SubjectKind.CONTRACT, key_of(problem.source))
            since = first_seen(incidents, subject, now)
            cause = untraced_cause(problem.message, since, check="contract", owner=problem.owner)
            faults[subject] = OpenFault(FaultReport(cause, []))
    return faults


class SchedulerPoll(Protocol):
    failing_since: datetime | None
    problem: str | None
    needs_person: bool


def scheduler_api_faults(polls: Mapping[str, SchedulerPoll], incidents: Incidents, now: datetime) -> Faults:
    """One for each scheduler that cannot be asked. The polls are by namespace."""
    faults = all_ended(incidents, SubjectKind.SCHEDULER_API)
    for namespace, poll in polls.items():
        subject, since = Subject(SubjectKind.SCHEDULER_API, namespace), poll.failing_since
        if since and (poll.needs_person or subject in incidents or now - since >= LONGEST_RESTART):
            faults[subject] = OpenFault(
                FaultReport(untraced_cause(poll.problem or "", since, check="airflow"), [])
            )
    return faults


@dataclass(frozen=True)
class Backlog:
    """The events that are still in Kafka. A run that seems absent may only be unread."""

    progress: Progress
    # Since when the consumer has had its chance: our start, or the end of our last downtime.
    awaited_since: datetime
    timeout: timedelta
    now: datetime

    @property
    def read_until(self) -> datetime:
        return self.progress.read_until or EARLIEST

    @property
    def is_awaited(self) -> bool:
        """Whether the store is behind Kafka, with hope of catching up."""
        return not self.progress.is_current(self.now) and self._has_hope

    @property
    def _has_hope(self) -> bool:
        return self.now - max(self.progress.moved_at or EARLIEST, self.awaited_since) < self.timeout

    def may_clear(self, incident: Incident) -> bool:
        """Whether events that are yet to be read could show that there is no fault."""
        cause = incident.report.cause
        is_unread = self.read_until < incident.opened_at
        if cause.kind in ABSENCES:
            # A consumer that is always behind always has a latest run that it has not reached.
            is_beyond = self.is_awaited and self.read_until < cause.since + LONGEST_DEFAULT_GRACE
            return (is_unread or is_beyond) and self._has_hope
        # A failure is a fact. It waits only while its fix may be moments behind it.
        is_moving = self.now - (self.progress.moved_at or EARLIEST) <= CURRENT_WITHIN
        return cause.kind in OUTCOMES and is_unread and self.is_awaited and is_moving


def backlog_at(snapshot: Snapshot, config: Config, watermarks: Watermarks) -> Backlog | None:
    if config.kafka is None:
        watermarks.pop(KAFKA_AWAITED, None)
        return None
    pause = snapshot.now - watermarks.get("swept", snapshot.now)
    if KAFKA_AWAITED not in watermarks or pause > config.sweep_every + AWAY:
        watermarks[KAFKA_AWAITED] = snapshot.now
    # In the snapshot, so that it speaks of the very events that the sweep sees.
    progress = progress_of(snapshot.connection, config.kafka.group) or Progress()
    return Backlog(progress, watermarks[KAFKA_AWAITED], config.kafka.patience, snapshot.now)


def kafka_faults(backlog: Backlog | None, incidents: Incidents) -> Faults:
    """Alerts are never held back for long without an alert that says why."""
    subject = Subject(SubjectKind.KAFKA, "")
    if backlog is None or backlog.progress.is_current(backlog.now):
        return all_ended(incidents, SubjectKind.KAFKA)
    behind = backlog.now - max(backlog.read_until, backlog.awaited_since)
    if subject not in incidents and behind < TOO_FAR_BEHIND:
        return {}
    since = backlog.progress.read_until or backlog.awaited_since
    return {
        subject: OpenFault(FaultReport(untraced_cause(describe(backlog.progress), since, check="kafka"), []))
    }
