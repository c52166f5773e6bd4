"""Finds the old events that verdicts rest on, by asking for every verdict and noting what it reads.

Deleting what no verdict read changes no verdict, so no rule needs a twin here.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial

from sqlalchemy import select

from lineage.attempts import final_attempt
from lineage.durations import earlier_durations
from lineage.enclosure import enclosers
from lineage.exploring.catalog import summarise_job
from lineage.flows import flows_into, flows_of, recent_runs
from lineage.history import ancestors, declaration, latest_run, runs_relied_on
from lineage.identity import canonical
from lineage.missed import is_overdue
from lineage.names import Name
from lineage.schedules.learned import rely_on_habits
from lineage.schedules.overruns import overrunning_attempt
from lineage.settings import Settings
from lineage.tracing.gaps import gaps_at
from lineage.tracing.overdue import missed_without_datasets, overruns_at
from lineage.tracing.trace import status_of, trace
from lineage.tracing.walk import is_spotless
from lineage.view import Moments, View, open_view
from lineage.wakeups import next_wakeup
from sql.schema import datasets, jobs
from sql.store import Store

# A view remembers all that it reads, and its snapshot keeps SQLite from emptying its WAL.
QUESTIONS_PER_VIEW = 200

Question = Callable[[View], object]


def gather_evidence(
    store: Store, settings: Settings, now: datetime, cutoff: datetime, others: Sequence[Question]
) -> Moments:
    """As of now and as of the cutoff. The instants between rest on no more than those two and newer runs."""
    evidence: Moments = set()
    questions = [*_questions(store), *others]
    for start in range(0, len(questions), QUESTIONS_PER_VIEW):
        for at in (None, cutoff):
            with open_view(store, settings, now, at, moments=set()) as view:
                for question in questions[start : start + QUESTIONS_PER_VIEW]:
                    question(view)
                _keep_outcomes(view, cutoff)
                evidence.update(moment for moment in view.moments or () if moment[1] < cutoff)
    return evidence


def _questions(store: Store) -> Iterator[Question]:
    with store.read() as connection:
        # Neighbours by name tend to share their upstream, which one view then walks once.
        names = connection.execute(
            select(datasets.c.namespace, datasets.c.name).order_by("namespace", "name")
        )
        yield from (partial(_about_dataset, spelling=Name(*row)) for row in names)
        job_ids = dict.fromkeys(connection.scalars(select(jobs.c.job_id).order_by(jobs.c.name)))
        yield from (partial(_about_job, job_id=job_id) for job_id in job_ids)


def _about_dataset(view: View, spelling: Name) -> None:
    dataset = canonical(view, spelling)
    if is_spotless(view, dataset):
        # The rest of its trace is made of the same about the datasets above it.
        status_of(view, dataset)
        list(gaps_at(view, dataset))
        overruns_at(view, [dataset])
    else:
        trace(view, dataset)
    flows_into(view, dataset)


def _about_job(view: View, job_id: int) -> None:
    for question in (summarise_job, flows_of, recent_runs, is_overdue, missed_without_datasets):
        question(view, job_id)
    overrunning_attempt(view, job_id)
    declaration(view, job_id, view.at)
    enclosers(view, job_id, view.at)
    if view.at > view.now and (run := latest_run(view, job_id, view.at)):
        # In the view of the present, also what the job's next run will be measured against.
        next_wakeup(view, job_id)
        rely_on_habits(view, job_id)
        earlier_durations(view, run)


def _keep_outcomes(view: View, cutoff: datetime) -> None:
    """A run that stays must keep its outcome, which its parent or its retry may decide."""
    for run in runs_relied_on(view):
        if run.started_at < cutoff:
            final_attempt(view, run)
    for run in runs_relied_on(view):
        ancestors(view, run)
