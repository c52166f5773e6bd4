"""How many rows each of a job's runs wrote, as its events said or as was counted after it.

Weeks of them are needed at once, so they are read without their runs.
"""

from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import bindparam, select

from lineage.facts import State
from lineage.names import Name
from lineage.snapshot import Snapshot
from sql.schema import load_counts, run_events

# Over a week of loads that come every five minutes.
MOST_READ = 3000

_event, _count = run_events.c, load_counts.c
_REPORTED = (
    select(_event.event_time, _event.run_key, _event.detail)
    .where(
        _event.job_id == bindparam("job_id"), _event.event_time.between(bindparam("since"), bindparam("at"))
    )
    .where(_event.state == State.COMPLETE.value, _event.detail.contains('"row_counts"'))
    .order_by(_event.event_time.desc())
    .limit(MOST_READ)
)
_COUNTED = (
    select(load_counts)
    .where(_count.dataset_key == bindparam("dataset"), _count.written_at >= bindparam("since"))
    .where(_count.counted_at <= bindparam("at"))
    .order_by(_count.written_at.desc())
    .limit(MOST_READ)
)


class _Reported(msgspec.Struct):
    row_counts: list[tuple[Name, int]] = []
    map_index: int | None = None


_decode = msgspec.json.Decoder(_Reported).decode


def reported_counts(
    snapshot: Snapshot, job_id: int, since: datetime
) -> list[tuple[datetime, int, Name, int]]:
    """The time, the run's key, a dataset and its count, oldest first. Map indexes each load only a part."""
    rows = snapshot.connection.execute(_REPORTED, {"job_id": job_id, "since": since, "at": snapshot.at}).all()
    return [
        (at, run_key, name, count)
        for at, run_key, text in reversed(rows)
        if (detail := _decode(text)).map_index is None
        for name, count in detail.row_counts
    ]


def measured_counts(snapshot: Snapshot, dataset: Name, since: datetime) -> list[Any]:
    """Oldest first."""
    asked = {"dataset": dataset.key, "since": since, "at": snapshot.at}
    return [*snapshot.connection.execute(_COUNTED, asked)][::-1]
