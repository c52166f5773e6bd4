"""Everything downstream of a dataset, a column or a job, and who would notice."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import msgspec
from sqlalchemy import bindparam, select

from lineage.environments import PRODUCTION
from lineage.explore.columns import ColumnName, find_column, untraced_downstream, walk_columns
from lineage.explore.graph import Place, hops
from lineage.facts import Consumer
from lineage.graph.identity import declarations_for, environment_of, keys_of, shown
from lineage.graph.lookup import job_name
from lineage.graph.projects import defined_at
from lineage.names import Name
from lineage.snapshot import Snapshot, cached, require_history
from lineage.status.owners import job_owner, responsible_for
from lineage.trace.downstream import with_downstream
from sql.schema import consumers

# All of a dataset's consumers are listed together, so one that is missing from a later list is gone.
SAME_LISTING = timedelta(hours=1)

_CONSUMERS = select(consumers).where(
    consumers.c.dataset_key == bindparam("key"), consumers.c.first_seen <= bindparam("at")
)


@dataclass(frozen=True)
class ImpactSubject:
    type: Literal["dataset", "column", "job"]
    namespace: str
    name: str
    column: str | None = None


@dataclass(frozen=True)
class AffectedDataset:
    dataset: Name
    depth: int
    owner: str | None
    # Null where no column lineage says which are affected.
    columns: list[str] | None = None


@dataclass(frozen=True)
class AffectedJob:
    job: Name
    depth: int
    owner: str | None


@dataclass(frozen=True)
class AffectedConsumer:
    consumer: str
    dataset: Name
    # An SLO's indicator, or an exposure's type.
    kind: str | None
    consequence: str | None
    owner: str | None
    url: str | None

    def __str__(self) -> str:
        about = ", ".join(filter(None, (self.kind, self.owner)))
        return f"{self.consumer} ({about})" if about else self.consumer


@dataclass(frozen=True)
class Impact:
    subject: ImpactSubject
    at: datetime
    datasets: list[AffectedDataset]
    jobs: list[AffectedJob]
    consumers: list[AffectedConsumer]
    owners: list[str]


def impact_of(snapshot: Snapshot, start: Place, column: str | None = None, most: int | None = None) -> Impact:
    """With `most`, it stops at so many datasets, the nearest first."""
    require_history(snapshot)
    subject = _subject(snapshot, start, column)
    columns = (
        _affected_columns(snapshot, start, subject.column)
        if isinstance(start, Name) and subject.column
        else None
    )
    home = environment_of(snapshot, start) if isinstance(start, Name) else None
    depths: dict[Name, int] = {}
    job_depths: dict[int, int] = {}
    for hop in hops(snapshot, start, upstream=False):
        if len(depths) == most:
            break
        source, output = hop.flow.source, hop.flow.output
        if home and output and environment_of(snapshot, output) not in (home, PRODUCTION):
            continue
        if columns is None or (output in columns if output else source in columns or source == start):
            job_depths.setdefault(hop.flow.job_id, hop.depth)
            if output and output != start:
                depths.setdefault(output, hop.depth)
    datasets = [
        AffectedDataset(
            shown(snapshot, dataset),
            depth,
            responsible_for(snapshot, dataset),
            (columns and columns[dataset]) or None,
        )
        for dataset, depth in depths.items()
    ]
    jobs = [
        AffectedJob(job, depth, job_owner(snapshot, job_id, None, None))
        for job_id, depth in job_depths.items()
        if job_id != start and (job := job_name(snapshot, job_id))
    ]
    reached = [*([start] if isinstance(start, Name) else []), *depths]
    relying = [consumer for dataset in reached for consumer in consumers_of(snapshot, dataset)]
    owners = {affected.owner for group in (datasets, jobs, relying) for affected in group if affected.owner}
    return Impact(subject, snapshot.now, datasets, jobs, relying, sorted(owners))


def consumers_of(snapshot: Snapshot, dataset: Name) -> Iterator[AffectedConsumer]:
    name = shown(snapshot, dataset)
    for declared in declarations_for(snapshot, dataset):
        for slo in declared.slos:
            yield AffectedConsumer(
                slo.consumer, name, slo.indicator, slo.consequence, slo.owner or declared.owner, None
            )
    yield from exposures_of(snapshot, dataset)


def exposures_of(snapshot: Snapshot, dataset: Name) -> Iterator[AffectedConsumer]:
    if not (keys := _keys_with_consumers(snapshot).intersection(keys_of(snapshot, dataset))):
        return
    name = shown(snapshot, dataset)
    rows = [
        row
        for key in keys
        for row in snapshot.connection.execute(_CONSUMERS, {"key": key, "at": snapshot.at})
    ]
    times = (defined_at(snapshot, dataset), *(row.last_seen for row in rows))
    listed_at = min(snapshot.at, max(filter(None, times), default=snapshot.at))
    current = [
        msgspec.json.decode(row.body, type=Consumer)
        for row in rows
        if row.last_seen >= listed_at - SAME_LISTING
    ]
    # dbt-ol leaves an exposure's owner out, and the manifest has it.
    by_name = {
        consumer.name: consumer
        for consumer in sorted(current, key=lambda consumer: (consumer.name, consumer.owner or ""))
    }
    yield from (
        AffectedConsumer(consumer.name, name, consumer.kind, None, consumer.owner, consumer.url)
        for consumer in by_name.values()
    )


@cached
def _keys_with_consumers(snapshot: Snapshot) -> set[int]:
    return set(snapshot.connection.scalars(select(consumers.c.dataset_key).distinct()))


def _subject(snapshot: Snapshot, start: Place, column: str | None) -> ImpactSubject:
    if isinstance(start, int):
        job = job_name(snapshot, start) or Name("", "")
        return ImpactSubject("job", job.namespace, job.name)
    name = shown(snapshot, start)
    return ImpactSubject(
        "column" if column else "dataset",
        name.namespace,
        name.name,
        column and find_column(snapshot, start, column),
    )


def _affected_columns(snapshot: Snapshot, dataset: Name, column: str) -> dict[Name, list[str]]:
    """Downstream of a job that sends no column lineage, any column may be affected: an empty list."""
    found: dict[Name, set[str]] = {}
    for edge in walk_columns(snapshot, [ColumnName(dataset, column)], upstream=False):
        found.setdefault(edge.target.dataset, set()).add(edge.target.column)
    unknown = with_downstream(snapshot, untraced_downstream(snapshot, [dataset, *found]))
    return {name: sorted(columns) for name, columns in found.items()} | {name: [] for name in unknown}
