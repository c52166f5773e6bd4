"""Deadlines that a table's history would have met, for the tables at the end of a daily pipeline."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil

from sqlalchemy import select

from lineage.environments import PRODUCTION
from lineage.facts import Role
from lineage.forecast.clocks import habit_of
from lineage.forecast.critical_path import as_time
from lineage.forecast.stages import tables_behind
from lineage.forecast.timings import timings_of
from lineage.graph.identity import canonical, environment_of, shown
from lineage.names import Name
from lineage.snapshot import Snapshot
from lineage.status.writers import latest_build
from lineage.timestamps import DAY
from sql.schema import datasets, edges

LEAST_RUNS, SHARE_MET = 10, 0.9
# Added to the usual time, which is then rounded up to it.
MARGIN = timedelta(minutes=15).total_seconds()


@dataclass(frozen=True)
class UsualTime:
    dataset: Name
    # Only their times of day count.
    ready_at: datetime
    deadline: datetime
    # Those on which it is built, from 0 for Monday.
    weekdays: frozenset[int]


def usual_times(snapshot: Snapshot) -> Iterator[UsualTime]:
    """A view is built when its tables are, so one of those may be the last."""
    read = select(edges.c.dataset_key).where(edges.c.role == Role.READS.value)
    query = select(datasets.c.namespace, datasets.c.name).where(datasets.c.dataset_key.not_in(read))
    names = snapshot.connection.execute(query.order_by(datasets.c.name)).all()
    unread = dict.fromkeys(canonical(snapshot, Name(*name)) for name in names)
    for dataset in tables_behind(snapshot, unread):
        build = latest_build(snapshot, dataset, snapshot.at)
        if build is None or environment_of(snapshot, dataset) != PRODUCTION:
            continue
        timings = timings_of(snapshot, build.run.job_id, snapshot.now)
        ends = [run.end for run in timings if run.end and run.has_succeeded and run.is_scheduled]
        habit = habit_of(ends, SHARE_MET)
        if habit and len(ends) >= LEAST_RUNS and habit.period == DAY.total_seconds():
            slack = ceil(habit.origin / MARGIN + 1) * MARGIN - habit.origin
            days = {as_time(habit.before(end + habit.period / 2) + slack).weekday() for end in ends}
            times = as_time(habit.origin), as_time(habit.origin + slack)
            yield UsualTime(shown(snapshot, dataset), *times, frozenset(days))
