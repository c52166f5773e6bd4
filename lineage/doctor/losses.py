"""What producers sent lately that was refused, ignored or misaddressed."""

from collections.abc import Iterator
from datetime import timedelta

from sqlalchemy import func, select

from lineage.doctor.advice import Advice
from lineage.instants import format_instant
from lineage.intake.notices import Notice, notices_since
from lineage.lookup import job_name
from lineage.text import counted
from lineage.view import View
from sql.schema import ignored_facets, run_events

NOTICES_KEPT = timedelta(days=7)


def ignored_parts(view: View) -> Iterator[Advice]:
    row = ignored_facets.c
    old_event = select(run_events.c.digest).where(
        run_events.c.digest == row.digest, run_events.c.arrived_at < view.now - NOTICES_KEPT
    )
    query = (
        select(row.facet, row.reason, func.count(), func.min(row.job_id))
        .where(~old_event.exists())
        .group_by(row.facet, row.reason)
    )
    for facet, reason, count, job_id in view.connection.execute(
        query.order_by(row.facet, row.reason).limit(50)
    ).all():
        sender = f", such as those of {job}" if (job := job_name(view, job_id)) else ""
        message = f"`{facet}` was ignored in {counted(count, 'event')}{sender}: {reason}."
        yield Advice(
            "ignored_facet", message, "Correct it in the producer, or upgrade its OpenLineage integration."
        )


def trouble_at_the_door(view: View) -> Iterator[Advice]:
    for row in notices_since(view.connection, view.now - NOTICES_KEPT):
        when = f"last at {format_instant(row.last_seen)}"
        if row.kind == Notice.DOUBLED_PATH:
            fix = "Remove /api/v1/lineage from the transport's URL: clients add it. The events were kept."
            yield Advice(row.kind, f"A producer posts to {row.subject}, {when}.", fix)
        elif row.kind == Notice.OVER_LIMIT:
            yield Advice(
                Notice.REFUSED_EVENTS.value,
                f"Events were refused for having {row.subject}, {when}, and are lost.",
                "The server's log has the sender, and what to change there.",
            )
        elif row.kind == Notice.REFUSED_EVENTS:
            yield Advice(
                row.kind,
                f"Events were refused with {row.subject}, {when}, and are lost.",
                "The server's log has the reasons.",
            )
