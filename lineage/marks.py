"""Notes of what has changed, written with the change, from which the sweep works.

A cursor over event ids would skip rows when replicas commit out of order.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import msgspec
from sqlalchemy import Connection, delete, insert, select

from lineage.names import Name
from sql.schema import marks
from sql.upserts import insert_new

BATCH = 20_000
DELETE_PAGE = 500


@dataclass(frozen=True)
class Marks:
    ids: list[int]
    job_ids: set[int]
    datasets: set[Name]
    earliest: datetime


def mark_jobs(connection: Connection, jobs: Iterable[tuple[int, datetime | int]]) -> None:
    insert_new(connection, marks, [{"job_id": job_id, "due_at": due_at} for job_id, due_at in jobs])


def mark_dataset(connection: Connection, dataset: Name, due_at: datetime) -> None:
    connection.execute(insert(marks).values(dataset=msgspec.json.encode(dataset).decode(), due_at=due_at))


def due_marks(connection: Connection, at: datetime) -> Marks:
    rows = connection.execute(select(marks).where(marks.c.due_at <= at).limit(BATCH)).all()
    return Marks(
        ids=[row.id for row in rows],
        job_ids={row.job_id for row in rows if row.job_id is not None},
        datasets={msgspec.json.decode(row.dataset, type=Name) for row in rows if row.dataset},
        earliest=min((row.due_at for row in rows), default=at),
    )


def clear_marks(connection: Connection, taken: Marks) -> None:
    for start in range(0, len(taken.ids), DELETE_PAGE):
        connection.execute(delete(marks).where(marks.c.id.in_(taken.ids[start : start + DELETE_PAGE])))
