"""Writes down, for the SQL views, what SQL cannot work out: run outcomes and live edges."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import Connection, select

from lineage.graph.identity import shown
from lineage.graph.lookup import in_name_order
from lineage.names import Name, normal_name
from lineage.runs.history import runs_before
from lineage.snapshot import Snapshot, in_bounded_memory
from lineage.timestamps import LATEST
from lineage.trace.downstream import flows_of
from sql.schema import published_flows, published_outcomes, unpublished
from sql.upserts import Row, delete_among, insert_new, replace_rows

# A parent's end or a deadline can change the outcome of runs older than what was just ingested.
RUNS_REVISITED = 3
RUNS_PER_SWEEP = 3000


@dataclass
class Publication:
    job_ids: list[int] = field(default_factory=list)
    outcomes: list[Row] = field(default_factory=list)
    flows: list[Row] = field(default_factory=list)
    # The jobs that are newly left for later sweeps, each with the time from which its runs changed.
    postponed: dict[int, datetime] = field(default_factory=dict)


def prepare(snapshot: Snapshot, changed: Mapping[int, datetime]) -> Publication:
    """What has just changed comes first. After an import or a start, the rest must not hold alerts up."""
    backlog = {row.job_id: row.since for row in snapshot.connection.execute(select(unpublished))}
    due: dict[int, datetime] = {}
    for job_id in in_name_order(snapshot, changed):
        due[job_id] = min(changed[job_id], backlog.get(job_id, LATEST))
    publication = Publication()
    for job_id, since in in_bounded_memory(
        snapshot, (*due.items(), *(waiting for waiting in backlog.items() if waiting[0] not in due))
    ):
        if len(publication.outcomes) < RUNS_PER_SWEEP:
            publication.job_ids.append(job_id)
            publication.outcomes += _outcomes(snapshot, job_id, since)
            publication.flows += _flows(snapshot, job_id)
        elif backlog.get(job_id) != since:
            publication.postponed[job_id] = since
    return publication


def publish(connection: Connection, publication: Publication) -> None:
    delete_among(connection, unpublished.c.job_id, publication.job_ids)
    waiting = ({"job_id": job_id, "since": since} for job_id, since in publication.postponed.items())
    replace_rows(connection, unpublished, waiting)
    delete_among(connection, published_flows.c.job_id, publication.job_ids)
    insert_new(connection, published_flows, publication.flows)
    replace_rows(connection, published_outcomes, publication.outcomes)


def _outcomes(snapshot: Snapshot, job_id: int, since: datetime) -> Iterator[Row]:
    for count, run in enumerate(runs_before(snapshot, job_id, snapshot.at)):
        if count >= RUNS_REVISITED and run.events[-1].event_time < since:
            return
        outcome = run.final_attempt.outcome.value
        yield {"job_id": job_id, "run_key": run.run_key, "outcome": outcome, "event_count": len(run.events)}


def _flows(snapshot: Snapshot, job_id: int) -> Iterable[Row]:
    def end(side: str, dataset: Name | None) -> Row:
        name = dataset and shown(snapshot, dataset)
        return {f"{side}_key": normal_name(name).key if name else 0, side: name.name if name else None}

    pairs: list[tuple[Name | None, Name | None]] = [
        (flow.source, flow.output) for flow in flows_of(snapshot, job_id) if flow.source and flow.output
    ]
    # A job without edges gets an empty row, which says that it has been looked at.
    return [
        {"job_id": job_id} | end("upstream", source) | end("downstream", output)
        for source, output in pairs or [(None, None)]
    ]
