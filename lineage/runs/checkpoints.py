"""The datasets of a stream's checkpoint, which earlier events of its run may be alone in naming."""

from dataclasses import replace
from datetime import datetime

import msgspec
from sqlalchemy import bindparam, select

from lineage.attempts import Run
from lineage.facts import JobSpec
from lineage.names import Name
from lineage.producers.streams import added_up
from lineage.runs.history import stream_of
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import EARLIEST
from sql.schema import shapes

_SPECS = (
    select(shapes.c.body, shapes.c.first_seen, shapes.c.last_seen)
    .where(shapes.c.job_id == bindparam("job_id"), shapes.c.last_seen >= bindparam("since"))
    .order_by(shapes.c.first_seen, shapes.c.shape_key)
)


@cached
def with_stream_datasets(snapshot: Snapshot, checkpoint: Run) -> Run:
    stream, event = stream_of(snapshot, checkpoint), checkpoint.events[-1]
    specs = [own.spec for run in (stream, checkpoint) if run for own in run.events]
    described = stream if stream and _names(stream) else None
    is_whole = (checkpoint.inputs and checkpoint.outputs) or (
        described and _names(checkpoint) == _names(described)
    )
    if not is_whole:
        # A connector names a topic only once a row comes, so after a restart it still has the earlier ones.
        since = described.started_at if described else EARLIEST
        specs[:0] = [
            spec
            for spec, first_seen in _specs_since(snapshot, checkpoint.job_id, since)
            # A whole description that differs from this run's is that of another run of the job.
            if first_seen <= event.event_time and not (described and spec.inputs and spec.outputs)
        ]
    return replace(checkpoint, events=[replace(event, spec=added_up(event.spec, specs))])


def _names(run: Run) -> set[Name]:
    return {ref.dataset for ref in (*run.inputs, *run.outputs)}


@cached
def _specs_since(snapshot: Snapshot, job_id: int, since: datetime) -> list[tuple[JobSpec, datetime]]:
    """Each is stored once, however many checkpoints repeat it."""
    rows = snapshot.connection.execute(_SPECS, {"job_id": job_id, "since": since}).all()
    snapshot.rely_on(job_id, *(row.last_seen for row in rows))
    return [(msgspec.json.decode(row.body, type=JobSpec), row.first_seen) for row in rows]
