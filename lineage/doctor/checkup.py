"""The whole checkup, and what it says of events that could not be read."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import func, select

from lineage.doctor.advice import Advice
from lineage.doctor.jobs import (
    job_checkup_rows,
    producer_advice,
    quiet_producers,
    tasks_without_tables,
    unscheduled_jobs,
)
from lineage.doctor.names import split_names, unmatched_job_tables, unmatched_jobs, unmatched_tables
from lineage.graph.lookup import job_name
from lineage.ingest.notices import Notice, notices_since
from lineage.snapshot import Snapshot
from lineage.status.overlay import changes_since_sweep
from lineage.text import counted
from lineage.timestamps import format_timestamp
from sql.schema import ignored_facets, run_events

NOTICES_KEPT = timedelta(days=7)


@dataclass(frozen=True)
class Checkup:
    findings: list[Advice]


def check_up(snapshot: Snapshot) -> Checkup:
    checkups = job_checkup_rows(snapshot, changes_since_sweep(snapshot))
    return Checkup(
        [
            *split_names(snapshot),
            *unmatched_tables(snapshot),
            *unmatched_jobs(snapshot),
            *unmatched_job_tables(snapshot),
            *tasks_without_tables(snapshot, checkups),
            *producer_advice(snapshot, checkups),
            *unscheduled_jobs(snapshot, checkups),
            *quiet_producers(snapshot, checkups),
            *unread_facets(snapshot),
            *ingest_notices(snapshot),
        ]
    )


def unread_facets(snapshot: Snapshot) -> Iterator[Advice]:
    row = ignored_facets.c
    old_event = select(run_events.c.digest).where(
        run_events.c.digest == row.digest, run_events.c.arrived_at < snapshot.now - NOTICES_KEPT
    )
    query = select(row.facet, row.reason, func.count(), func.min(row.job_id)).where(~old_event.exists())
    query = query.group_by(row.facet, row.reason).order_by(row.facet, row.reason)
    for facet, reason, count, job_id in snapshot.connection.execute(query).all():
        sender = f", such as those of {job}" if (job := job_name(snapshot, job_id)) else ""
        message = f"`{facet}` was ignored in {counted(count, 'event')}{sender}: {reason}."
        fix = "Correct it in the producer, or upgrade its OpenLineage integration."
        yield Advice("ignored_facet", message, fix)


def ingest_notices(snapshot: Snapshot) -> Iterator[Advice]:
    for row in notices_since(snapshot.connection, snapshot.now - NOTICES_KEPT):
        when = f"last at {format_timestamp(row.last_seen)}"
        if row.kind == Notice.DOUBLED_PATH:
            fix = "Remove /api/v1/lineage from the transport's URL: clients add it. The events were kept."
            yield Advice(row.kind, f"A producer posts to {row.subject}, {when}.", fix)
        elif row.kind == Notice.SPOOL:
            message = f"The spool {row.subject} could not be emptied, {when}."
            yield Advice(row.kind, message, "The server's log names the files, and what is wrong with them.")
        elif row.kind == Notice.OVER_LIMIT:
            message = f"Events were refused for having {row.subject}, {when}, and are lost."
            fix = "The server's log has the sender, and what to change there."
            yield Advice(Notice.REFUSED_EVENTS.value, message, fix)
        elif row.kind == Notice.REFUSED_EVENTS:
            message = f"Events were refused with {row.subject}, {when}, and are lost."
            yield Advice(row.kind, message, "The server's log has the reasons.")
