"""Writes down, for the SQL views, the verdicts that SQL cannot work out: run outcomes and live edges."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from sqlalchemy import Connection, bindparam, delete

from lineage.attempts import final_attempt
from lineage.flows import flows_of
from lineage.history import runs_before
from lineage.identity import shown
from lineage.names import Name
from lineage.platforms import normal_name
from lineage.view import View
from sql.schema import published_flows, published_outcomes
from sql.upserts import Row, insert_new

# A parent's end or a deadline can change the outcome of runs older than what was just ingested.
RUNS_REVISITED = 3
MOST_RUNS = 2000


@dataclass(frozen=True)
class Publication:
    job_ids: list[int]
    outcomes: list[Row]
    flows: list[Row]


def prepare(view: View, job_ids: list[int], since: datetime) -> Publication:
    outcomes = [row for job_id in job_ids for row in _outcomes(view, job_id, since)]
    return Publication(job_ids, outcomes, [row for job_id in job_ids for row in _flows(view, job_id)])


def publish(connection: Connection, publication: Publication) -> None:
    if publication.job_ids:
        stale = delete(published_flows).where(published_flows.c.job_id == bindparam("job"))
        connection.execute(stale, [{"job": job_id} for job_id in publication.job_ids])
        insert_new(connection, published_flows, publication.flows)
    if publication.outcomes:
        row = published_outcomes.c
        stale = delete(published_outcomes).where(
            row.job_id == bindparam("job"), row.run_key == bindparam("run")
        )
        connection.execute(
            stale, [{"job": each["job_id"], "run": each["run_key"]} for each in publication.outcomes]
        )
        insert_new(connection, published_outcomes, publication.outcomes)


def _outcomes(view: View, job_id: int, since: datetime) -> Iterator[Row]:
    for count, run in enumerate(islice(runs_before(view, job_id, view.at), MOST_RUNS)):
        if count >= RUNS_REVISITED and run.events[-1].event_time < since:
            return
        outcome = final_attempt(view, run).outcome.value
        yield {"job_id": job_id, "run_key": run.run_key, "outcome": outcome, "event_count": len(run.events)}


def _flows(view: View, job_id: int) -> Iterable[Row]:
    def end(side: str, dataset: Name | None) -> Row:
        name = dataset and shown(view, dataset)
        return {f"{side}_key": normal_name(name).key if name else 0, side: name.name if name else None}

    pairs: list[tuple[Name | None, Name | None]] = [
        (each.source, each.output) for each in flows_of(view, job_id) if each.source and each.output
    ]
    # A job without edges gets an empty row, which says that it has been looked at.
    return [
        {"job_id": job_id} | end("upstream", one) | end("downstream", two)
        for one, two in pairs or [(None, None)]
    ]
