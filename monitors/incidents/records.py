"""Incidents and their timelines, as they are stored."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache
from itertools import chain, repeat
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, and_, func, insert, select, true, update

from lineage.attempts import Action, Step
from lineage.explore.impact import AffectedConsumer
from lineage.names import Name
from lineage.status.faults import Fault, Status, Subject
from lineage.text import storable
from lineage.trace.answers import Cause
from monitors.alerts.messages import DeadlineRisk, Severity, SloImpact
from sql.columns import to_json
from sql.errors import NotFoundError
from sql.schema import incident_entries, incidents

LARGE_BODY = 50_000
# The fields of an incident that its stored JSON names otherwise.
STORED_NAMES = {
    "slos": "harms",
    "notify_at": "announce_at",
    "notified": "announced",
    "notified_at": "told_at",
}


@dataclass(frozen=True)
class FaultReport:
    """What the latest sweep found out about the fault of one subject."""

    cause: Cause
    datasets: list[Name]
    rerun: list[Step] = field(default_factory=list)
    # The faults that it explains, or for a gate those that it may explain.
    symptoms: list[Subject] = field(default_factory=list)
    fixed_at: datetime | None = None
    silence: "SilentScheduler | None" = None
    runbook: str | None = None
    gate: "GateFailure | None" = None
    # Why it is over although nothing was fixed, as when its check was removed.
    unfixed: str | None = None
    last_failed_at: datetime | None = None
    # The job has failed in more than one run, on different tables.
    has_several_failures: bool = False
    # For a missed run: the job that has the schedule, where the cause names one of its children.
    scheduled_job: Name | None = None
    # The dashboards and the like that rest on its datasets.
    exposures: list[AffectedConsumer] = field(default_factory=list)
    # For each step of `rerun`, how a scheduler can take it.
    actions: list[tuple[Action, ...]] = field(default_factory=list)

    @property
    def plan(self) -> list[tuple[Step, tuple[Action, ...]]]:
        return list(zip(self.rerun, chain(self.actions, repeat(())), strict=False))

    def as_fault(self, subject: Subject) -> Fault:
        """For the rules of `lineage.status.explains`."""
        cause, gate = self.cause, self.gate
        latest_at, bad_rows = (gate.latest_at, gate.bad_rows) if gate else (cause.since, False)
        return Fault(
            cause.kind, subject, 0, cause.dataset, cause.since, latest_at, cause.message,
            intervals=tuple(cause.intervals), bad_content=bad_rows, is_fixed=cause.fixed,
        )  # fmt: skip


@dataclass(frozen=True)
class GateFailure:
    """What the gates of one DAG run found. The worst comes first."""

    gate_ids: list[str]
    checks: list[str]
    table: str
    stopped: bool
    run: str | None
    latest_at: datetime
    # The faults that their lineage checks found upstream.
    causes: list[Subject] = field(default_factory=list)
    bad_rows: bool = False


@dataclass(frozen=True)
class SilentScheduler:
    """A scheduler that has stopped starting runs."""

    namespace: str
    # Its last start before the silence, and the first that we saw afterwards.
    since: datetime
    back_at: datetime | None
    # The missed runs that it explains.
    members: dict[Subject, FaultReport]


@dataclass
class Incident:
    """A fault that nothing explains, with all that it explains."""

    id: int | None
    root: Subject
    title: str
    severity: Severity
    report: FaultReport
    opened_at: datetime
    slos: list[SloImpact] = field(default_factory=list)
    # None while nobody is to be notified, as of old history.
    notify_at: datetime | None = None
    # What the last message said, in short, and when. None if none was sent.
    notified: str | None = None
    notified_at: datetime | None = None
    # It fell into a time when we were down ourselves.
    after_downtime: bool = False
    # It reopened soon after it had resolved, so it must stay clear for a while before it resolves again.
    flapping: bool = False
    clear_since: datetime | None = None
    acknowledged_at: datetime | None = None
    mitigated_at: datetime | None = None
    resolved_at: datetime | None = None
    # Resolved by a person while its cause stands. It keeps its root, so that the same fault opens no other.
    dismissed: bool = False
    review: str | None = None
    merged_into: int | None = None
    # The failing gates that it explains.
    gates: dict[Subject, FaultReport] = field(default_factory=dict)
    # The datasets that it affected earlier, and no longer does.
    recovered: list[Name] = field(default_factory=list)
    deadlines: list[DeadlineRisk] = field(default_factory=list)
    notified_deadlines: list[str] = field(default_factory=list)

    @property
    def datasets(self) -> list[Name]:
        """Those that it affects, or once it is resolved, all that it ever did."""
        return [*self.recovered, *self.report.datasets] if self.resolved_at else self.report.datasets

    @property
    def stopped_runs(self) -> list[str]:
        """The DAG runs that those gates have stopped, and that still wait."""
        failures = (report.gate for report in self.gates.values())
        return [gate.run for gate in failures if gate and gate.stopped and gate.run]

    @property
    def is_error(self) -> bool:
        """Something could not be measured, as against something was found wrong."""
        return self.report.cause.effect is Status.UNKNOWN


@dataclass(frozen=True)
class TimelineEntry:
    at: datetime
    action: str
    by: str | None = None
    note: str | None = None


def reports_by_subject(open_ones: Mapping[Subject, Incident]) -> dict[Subject, FaultReport]:
    """The last report on each open fault, whether it has an incident of its own or shares one."""
    reports: dict[Subject, FaultReport] = {}
    for root, incident in open_ones.items():
        silence = incident.report.silence
        reports |= (silence.members if silence else {root: incident.report}) | incident.gates
    return reports


def incidents_where(
    connection: Connection, *conditions: ColumnElement[bool], lock: bool = False
) -> list[Incident]:
    # Ordered by the bare id, SQLite would read the whole table in place of an index.
    query = select(incidents).where(*conditions).order_by(incidents.c.id + 0)
    return [from_row(row) for row in connection.execute(query.with_for_update() if lock else query)]


def open_incidents(connection: Connection, *, lock: bool = False) -> dict[Subject, Incident]:
    found = incidents_where(connection, incidents.c.open_root.is_not(None), lock=lock)
    return {incident.root: incident for incident in found}


def incident_with_id(connection: Connection, incident_id: int, *, lock: bool = False) -> Incident:
    for incident in incidents_where(connection, incidents.c.id == incident_id, lock=lock):
        return incident
    raise NotFoundError(f"There is no incident {incident_id}. `hopwatch incidents --all` lists them.")


def survivor_of(connection: Connection, incident_id: int, *, lock: bool = False) -> Incident:
    """The incident itself, or the one that it was merged into."""
    incident = incident_with_id(connection, incident_id, lock=lock)
    while incident.merged_into is not None:
        incident = incident_with_id(connection, incident.merged_into, lock=lock)
    return incident


def with_merged(connection: Connection, incident: Incident) -> list[Incident]:
    """The incident, then the unresolved ones that were merged into it."""
    family = [incident]
    for member in family:
        family += incidents_where(
            connection, incidents.c.merged_into == member.id, incidents.c.resolved_at.is_(None)
        )
    return family


def last_with_root(connection: Connection, root: Subject) -> Incident | None:
    query = select(incidents).where(incidents.c.root == str(root)).order_by(incidents.c.id.desc()).limit(1)
    return next(map(from_row, connection.execute(query)), None)


def add_entry(connection: Connection, incident_id: int | None, entry: TimelineEntry) -> None:
    by, note = (text and storable(text) for text in (entry.by, entry.note))
    values = {"incident_id": incident_id, "at": entry.at, "action": entry.action, "person": by, "note": note}
    connection.execute(insert(incident_entries).values(values))


def timeline_of(connection: Connection, incident_id: int) -> list[TimelineEntry]:
    entry = incident_entries.c
    query = select(entry.at, entry.action, entry.person, entry.note).where(entry.incident_id == incident_id)
    return [TimelineEntry(*row) for row in connection.execute(query.order_by(entry.id))]


def save(connection: Connection, incident: Incident) -> None:
    holds_root = (incident.resolved_at is None or incident.dismissed) and incident.merged_into is None
    body = {STORED_NAMES.get(name, name): value for name, value in vars(incident).items()}
    values = {
        "root": str(incident.root),
        "open_root": str(incident.root) if holds_root else None,
        "merged_into": incident.merged_into,
        "opened_at": incident.opened_at,
        "resolved_at": incident.resolved_at,
        "body": to_json(_convert_subjects(body, str)),
    }
    if incident.id is None:
        (incident.id,) = connection.execute(insert(incidents).values(values)).inserted_primary_key or (None,)
    else:
        connection.execute(update(incidents).where(incidents.c.id == incident.id).values(values))


def from_row(row: Any) -> Incident:
    decode = _decode_large if len(row.body) > LARGE_BODY else _decode
    return replace(decode(row.body), id=row.id)


def _decode(text: str) -> Incident:
    body = _convert_subjects(msgspec.json.decode(text), Subject.parse)
    renamed = {name: body[stored] for name, stored in STORED_NAMES.items() if stored in body}
    return msgspec.convert(body | renamed, Incident)


# Every sweep reads every open incident, and that of a large outage lists thousands of tables.
_decode_large = lru_cache(maxsize=4)(_decode)


def _convert_subjects(body: dict[str, Any], convert: Callable[[Any], object]) -> dict[str, Any]:
    """Subjects are stored as text, such as `job:12`. This goes either way."""

    def fields_of(value: Any) -> dict[str, Any]:
        return dict(value if isinstance(value, dict) else vars(value))

    def in_reports(reports: dict[Any, Any]) -> dict[Any, Any]:
        return {convert(subject): in_report(report) for subject, report in reports.items()}

    def in_report(value: Any) -> dict[str, Any]:
        report = fields_of(value)
        report["symptoms"] = list(map(convert, report["symptoms"]))
        if report.get("gate"):
            gate = report["gate"] = fields_of(report["gate"])
            gate["causes"] = list(map(convert, gate.get("causes", ())))
        if report.get("silence"):
            silence = report["silence"] = fields_of(report["silence"])
            silence["members"] = in_reports(silence["members"])
        return report

    gates = in_reports(body.get("gates", {}))
    return body | {"root": convert(body["root"]), "report": in_report(body["report"]), "gates": gates}


def incidents_since(connection: Connection, since: datetime) -> list[Incident]:
    """Those that have been open at any time since then."""
    is_recent = incidents.c.resolved_at.is_(None) | (incidents.c.resolved_at > since)
    return incidents_where(connection, is_recent, incidents.c.merged_into.is_(None))


def incidents_mentioning(connection: Connection, words: Sequence[str]) -> Iterator[int]:
    """By their number, or by words of their title, cause and datasets. Open ones first, then the newest."""
    number = words[0].removeprefix("#")
    is_number = len(words) == 1 and number.isascii() and number.isdecimal() and len(number) < 10
    # SQLite lowers only ASCII letters, and JSON escapes some others, so this only narrows.
    plain = [word for word in words if word.isascii() and not set(word) & set('"\\')]
    holds_words = and_(
        true(), *(func.lower(incidents.c.body).contains(word, autoescape=True) for word in plain)
    )
    query = select(incidents).where(
        incidents.c.merged_into.is_(None), incidents.c.id == int(number) if is_number else holds_words
    )
    for row in connection.execute(
        query.order_by(incidents.c.resolved_at.is_not(None), incidents.c.id.desc())
    ):
        incident = from_row(row)
        text = " ".join(
            (incident.title, incident.report.cause.message, *(name.name for name in incident.datasets))
        )
        if is_number or all(word in text.lower() for word in words):
            yield row.id
