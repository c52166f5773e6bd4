"""Notes of what has changed, written with the change, from which the sweep works.

A cursor over event ids would skip rows when replicas commit out of order.
"""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec
from sqlalchemy import Connection, delete, select

from lineage.names import Name
from sql.columns import to_json
from sql.schema import marks
from sql.store import Store
from sql.upserts import insert_new

# Enough for the import of a million events, so that its jobs are looked at once.
BATCH = 1_000_000
PAGE = 500


@dataclass(frozen=True)
class Marks:
    ids: Sequence[int]
    # Each job and dataset, with the earliest time that changed.
    jobs: dict[int, datetime]
    datasets: dict[Name, datetime]


def mark_jobs(connection: Connection, jobs: Iterable[tuple[int, datetime | int]]) -> None:
    insert_new(connection, marks, [{"job_id": job_id, "due_at": due_at} for job_id, due_at in jobs])


def mark_dataset(connection: Connection, dataset: Name, due_at: datetime) -> None:
    mark_datasets(connection, [(dataset, due_at)])


def mark_datasets(connection: Connection, datasets: Iterable[tuple[Name, datetime | int]]) -> None:
    insert_new(
        connection, marks, [{"dataset": to_json(dataset), "due_at": due_at} for dataset, due_at in datasets]
    )


def due_marks(connection: Connection, at: datetime) -> Marks:
    ids = array("q")
    jobs: dict[int, datetime] = {}
    datasets: dict[str, datetime] = {}
    due = select(marks).where(marks.c.due_at <= at).limit(BATCH).execution_options(yield_per=PAGE)
    for mark_id, job_id, dataset, due_at in connection.execute(due):
        ids.append(mark_id)
        if job_id is None:
            datasets[dataset] = min(datasets.get(dataset, due_at), due_at)
        else:
            jobs[job_id] = min(jobs.get(job_id, due_at), due_at)
    return Marks(ids, jobs, {msgspec.json.decode(name, type=Name): since for name, since in datasets.items()})


def clear_marks(store: Store, taken: Marks) -> None:
    """Apart from the sweep's own commit, to keep that short. Marks left by a crash only repeat some work."""
    for start in range(0, len(taken.ids), PAGE):
        with store.write() as connection:
            connection.execute(delete(marks).where(marks.c.id.in_(list(taken.ids[start : start + PAGE]))))
