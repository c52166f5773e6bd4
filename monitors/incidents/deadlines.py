"""Deadlines that will probably be missed, or have been. Each joins the incident that explains it.

The others share an incident if they have the same bottleneck.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from lineage.forecast.eta import Eta, Forecaster, Readiness, tables_with_deadlines
from lineage.graph.identity import canonical
from lineage.graph.lookup import job_ids_named
from lineage.names import Name
from lineage.snapshot import Snapshot
from lineage.status.faults import CauseKind, Status, Subject, SubjectKind
from lineage.status.owners import job_owner, responsible_for, runbook_of
from lineage.status.root_causes import root_causes
from lineage.status.table import StatusUpdate
from lineage.timestamps import EARLIEST, LATEST
from lineage.trace.answers import Cause
from monitors.alerts.messages import READY_BY, DeadlineRisk
from monitors.incidents.records import FaultReport
from monitors.incidents.sources import Ended, Faults, Incidents, OpenFault, all_ended, first_seen
from monitors.slos.observations import Observation
from monitors.watermarks import Watermarks

# The share of replays that must miss the deadline. A warning stands down to the last, so it does not flap.
LIKELY, EVEN, UNLIKELY = 0.95, 0.5, 0.05
# So close to the deadline, half of them will do: a later warning would be of no use.
LAST_CHANCE = timedelta(minutes=20)
# A forecast is made again after this share of the time that it had to spare, and within these limits.
LOOK_SHARE, LOOK_LIMITS = 1 / 8, (timedelta(seconds=10), timedelta(minutes=15))
# While nothing is under way. A change in the table's status ends any pause.
IDLE = timedelta(hours=1)
# After a deadline, for the event of a run that ended just before it.
ARRIVAL = timedelta(seconds=15)
# After a downtime, deadlines that passed longer ago are not recorded.
LOOK_BACK = timedelta(days=2)
CONFIRMATION = timedelta(minutes=5)
LOOK_AT, RECORDED, IN_DANGER = "forecast of", "deadline of", "danger of"


@dataclass
class Lateness:
    faults: Faults
    # By the subject of the incident that has each, which may be the deadline's own.
    risks: dict[Subject, list[DeadlineRisk]] = field(default_factory=dict)
    # For each table that is late, that subject.
    late: dict[Name, Subject] = field(default_factory=dict)
    # Whether the deadlines that have passed since the last sweep were met.
    observations: list[Observation] = field(default_factory=list)


class DeadlineFaults:
    def __init__(
        self,
        snapshot: Snapshot,
        incidents: Incidents,
        holders: Mapping[Subject, Subject],
        watermarks: Watermarks,
    ) -> None:
        self._snapshot, self._incidents = snapshot, incidents
        self._holders, self._watermarks = holders, watermarks
        self._open = {
            canonical(snapshot, risk.dataset): (root, risk)
            for root, incident in incidents.items()
            for risk in incident.deadlines
        }
        self._found = Lateness(all_ended(incidents, SubjectKind.DEADLINE))

    def evaluate(self, update: StatusUpdate) -> Lateness:
        tables, now = tables_with_deadlines(self._snapshot), self._snapshot.now
        due = {
            dataset
            for dataset in tables
            if update.is_complete
            or dataset.key in update.datasets
            or self._watermarks.get(f"{LOOK_AT} {dataset.key}", EARLIEST) <= now
        }
        # The deadlines of one incident are looked at together.
        changed = {
            root for dataset, (root, _) in self._open.items() if dataset in due or root not in self._holders
        }
        for dataset, declared in tables.items():
            holder, risk = self._open.get(dataset, (None, None))
            if dataset in due or holder in changed:
                self._look(dataset, declared.table, risk)
            elif holder and risk:
                self._found.faults.pop(holder, None)
                self._file(holder, dataset, risk)
        return self._found

    def _look(self, dataset: Name, table: str, warned: DeadlineRisk | None) -> None:
        snapshot, now = self._snapshot, self._snapshot.now
        recorded = max(self._watermarks.setdefault(f"{RECORDED} {dataset.key}", now), now - LOOK_BACK)
        forecaster = Forecaster(snapshot, dataset, min(recorded, warned.ready_by if warned else now))
        assert forecaster.deadlines
        passed = []
        while (deadline := forecaster.deadlines.after(recorded)) and deadline + ARRIVAL <= now:
            passed.append(forecaster.of(forecaster.cycle_for(recorded := deadline)))
        self._watermarks[f"{RECORDED} {dataset.key}"] = recorded
        self._found.observations += filter(None, (_observation(table, eta) for eta in passed))

        cycle = forecaster.cycle_for(deadline) if deadline else None
        begins_at = datetime.fromtimestamp(cycle.begins_at, now.tzinfo) if cycle else LATEST
        coming = forecaster.of(cycle, hopeful=True) if cycle and begins_at <= now else None
        is_warned = warned is not None and warned.ready_by == deadline
        earlier = [forecaster.of(forecaster.cycle_for(warned.ready_by))] if warned and not is_warned else []
        late = [eta for eta in (*passed[-1:], *earlier) if eta.status is Readiness.LATE]
        # A warning that has lost its incident is judged afresh, and not announced again for a small risk.
        is_standing = is_warned and _lasts(self._open[dataset][0], self._holders)
        is_in_danger = coming is not None and _is_in_danger(coming, is_warned=is_standing)
        confirmed_at = self._confirmed_at(dataset, coming if is_in_danger and not is_warned else None)
        is_blocked = cycle and coming and forecaster.obstacles(cycle, hopeful=True)
        if coming and (is_blocked or (is_in_danger and confirmed_at <= now)):
            self._report(dataset, coming)
        elif late:
            self._report(dataset, late[0])
        elif warned and self._found.faults.get(Subject.parse(warned.root)) == Ended():
            last = next(filter(None, (*earlier, coming)), None)
            self._found.faults[Subject.parse(warned.root)] = Ended(last.message if last else None)
        times = [now + _pause_after(coming), confirmed_at, begins_at, deadline and deadline + ARRIVAL]
        self._watermarks[f"{LOOK_AT} {dataset.key}"] = min(time for time in times if time and time > now)

    def _confirmed_at(self, dataset: Name, eta: Eta | None) -> datetime:
        """Where no job has lost much time, an event may just be late. So such a danger has to last."""
        name, now = f"{IN_DANGER} {dataset.key}", self._snapshot.now
        lost = max((step.waiting + step.running for step in (eta.path if eta else ())), default=0)
        if eta is None or eta.ready_by is None or lost >= CONFIRMATION.total_seconds():
            self._watermarks.pop(name, None)
            return now
        return min(self._watermarks.setdefault(name, now) + CONFIRMATION, eta.ready_by - LAST_CHANCE)

    def _report(self, dataset: Name, eta: Eta) -> None:
        snapshot, (before, warned) = self._snapshot, self._open.get(dataset, (None, None))
        assert eta.ready_by
        is_late = eta.ready_by + ARRIVAL <= snapshot.now
        own = Subject.of(SubjectKind.DEADLINE, (eta.bottleneck or dataset).key)
        own = Subject.parse(warned.root) if warned and str(before) == warned.root else own
        # A fault of content or of another interval makes no table late.
        causes = (cause.fault for cause in root_causes(snapshot, dataset))
        explaining = (
            fault.subject
            for fault in causes
            if fault.job and not fault.check and not (fault.is_partition and eta.expected_at)
        )
        # It stays with the incident that has it, for as long as that lasts.
        holders = (
            self._holders[subject]
            for subject in (*explaining, before)
            if subject and subject in self._holders
        )
        holder = next((root for root in holders if root.kind is not SubjectKind.DEADLINE), own)
        if holder == own and isinstance(shared := self._found.faults.get(own), OpenFault):
            shared.report.datasets.append(eta.dataset)
        elif holder == own:
            # An incident whose fault has ended goes on as this one, since the table is no better off.
            ended = [before] if before and before != own and before not in self._holders else []
            self._found.faults[own] = OpenFault(self._own_report(own, dataset, eta, ended, is_late=is_late))
        self._file(
            holder,
            dataset,
            DeadlineRisk(str(own), eta.dataset, eta.ready_by, is_late, eta.expected_at, eta.message),
        )

    def _file(self, holder: Subject, dataset: Name, risk: DeadlineRisk) -> None:
        self._found.risks.setdefault(holder, []).append(risk)
        if risk.is_late:
            self._found.late[dataset] = holder

    def _own_report(
        self, subject: Subject, dataset: Name, eta: Eta, symptoms: list[Subject], *, is_late: bool
    ) -> FaultReport:
        snapshot = self._snapshot
        slow = job_ids_named(snapshot, eta.bottleneck)[:1] if eta.bottleneck else []
        owners = (
            responsible_for(snapshot, dataset),
            *(job_owner(snapshot, job_id, None, None) for job_id in slow),
        )
        cause = Cause(
            kind=CauseKind.CHECK_FAILED,
            job=eta.bottleneck,
            run_id=None,
            dataset=eta.dataset,
            since=first_seen(self._incidents, subject, snapshot.now),
            fixed=False,
            message=eta.message,
            owner=", ".join(dict.fromkeys(filter(None, owners))) or None,
            log_url=None,
            path=[eta.dataset],
            effect=Status.BROKEN if is_late else Status.AT_RISK,
            check=READY_BY,
        )
        return FaultReport(cause, [eta.dataset], symptoms=symptoms, runbook=runbook_of(snapshot, dataset))


def _lasts(holder: Subject, holders: Mapping[Subject, Subject]) -> bool:
    return holder.kind is SubjectKind.DEADLINE or holder in holders


def _is_in_danger(eta: Eta, *, is_warned: bool) -> bool:
    if eta.status is Readiness.LATE or eta.chance_of_missing is None:
        return eta.status is Readiness.LATE
    is_close = eta.ready_by is not None and eta.ready_by - eta.at <= LAST_CHANCE
    return eta.chance_of_missing >= (UNLIKELY if is_warned else EVEN if is_close else LIKELY)


def _pause_after(eta: Eta | None) -> timedelta:
    shortest, longest = LOOK_LIMITS
    if eta is None or eta.status is Readiness.READY or not (eta.ready_by and eta.expected_at):
        return IDLE
    spare = max(eta.ready_by - eta.expected_at, (eta.ready_by - eta.at - LAST_CHANCE) / 2)
    return min(max(spare * LOOK_SHARE, shortest), longest)


def _observation(table: str, eta: Eta) -> Observation | None:
    """Its value is the minutes by which it was late, where that is known. What is unknown leaves a gap."""
    if eta.ready_by is None or eta.status is Readiness.UNKNOWN:
        return None
    ready_at = eta.expected_at if eta.status is Readiness.READY else None
    minutes = (ready_at - eta.ready_by) / timedelta(minutes=1) if ready_at else None
    return Observation(
        table, "timeliness", eta.ready_by, minutes is not None and minutes <= 0, minutes, eta.message
    )
