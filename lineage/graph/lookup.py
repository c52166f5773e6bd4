"""Finds the dataset or job that a person means, or says which ones they might mean."""

import difflib
from collections.abc import Collection

from sqlalchemy import Table, bindparam, func, select

from lineage.environments import PRODUCTION
from lineage.graph.declared_edges import declared_edges_by_leaf, declared_edges_of_dataset
from lineage.graph.identity import (
    canonical,
    declarations_for,
    declared_ending_with,
    ending_with,
    environment_of,
    shown,
    spellings,
)
from lineage.names import Name, ends_with, leaf_key, name_parts
from lineage.producers.event import clean_name
from lineage.redaction import redact
from lineage.snapshot import Snapshot, cached
from lineage.text import listed, storable
from sql.errors import AmbiguousError, NotFoundError
from sql.schema import datasets, jobs

MAX_CANDIDATES = 12
MAX_COMPARED = 20_000
FEW_JOBS = 300
LEAST_LIKENESS = 0.6

_JOB_IDS = select(jobs.c.job_id).where(jobs.c.name_key == bindparam("key")).order_by(jobs.c.job_id)
_JOB_NAMES = (
    select(jobs).where(jobs.c.job_id == bindparam("job_id")).order_by(jobs.c.first_seen, jobs.c.name_key)
)


def is_known(snapshot: Snapshot, dataset: Name) -> bool:
    """Whether an event or the config names it."""
    is_named = spellings(snapshot, dataset) or declarations_for(snapshot, dataset)
    return bool(is_named or any(declared_edges_of_dataset(snapshot, dataset)))


def find_dataset(snapshot: Snapshot, name: str, namespace: str | None = None) -> Name:
    """The canonical name of the dataset with this full name, or with this suffix."""
    if namespace is not None:
        for spelling in (Name(namespace, name), clean_name(namespace, name)):
            dataset = canonical(snapshot, spelling)
            if is_known(snapshot, dataset):
                return dataset
        home = canonical(snapshot, clean_name(namespace, name)).namespace
        # Only the leading steps may be left out. Letter case still counts where the platform says so.
        inside = [match for match in ending_with(snapshot, storable(name)) if match.namespace == home]
        if len(inside) == 1 and any(
            spelling.name.endswith(f".{name}") for spelling in spellings(snapshot, inside[0])
        ):
            return inside[0]
        raise _unknown(snapshot, "dataset", f"{name} in {namespace}", name, datasets)
    text = storable(name)
    found = (
        ending_with(snapshot, text)
        | declared_ending_with(snapshot, text)
        | _job_tables_ending_with(snapshot, text)
    )
    found = found or {canonical(snapshot, name) for name in _names_ending_with(snapshot, datasets, text)}
    exact = {
        match
        for match in found
        if text in (spelling.name for spelling in spellings(snapshot, match) or [match])
    }
    found = exact or found
    if len(found) == 1:
        return found.pop()
    if len(live := {match for match in found if environment_of(snapshot, match) == PRODUCTION}) == 1:
        return live.pop()
    if found:
        raise _ambiguous("dataset", name, [shown(snapshot, match) for match in found])
    raise _unknown(snapshot, "dataset", name, name, datasets)


def find_job(snapshot: Snapshot, name: str, namespace: str | None = None) -> Name:
    text = storable(name)
    if namespace is not None and any(
        job_name(snapshot, job_id) for job_id in job_ids_named(snapshot, Name(namespace, text))
    ):
        return Name(namespace, text)
    known = {
        *_names_ending_with(snapshot, jobs, text),
        *(job for job in snapshot.settings.jobs if job.name.endswith(text)),
    }
    known = {job for job in known if namespace in (None, job.namespace)}
    whole_steps = {job for job in known if job.name.lower().endswith(f".{text.lower()}")}
    found = {job for job in known if job.name == text} or whole_steps or known
    if len(found) == 1:
        return found.pop()
    raise _ambiguous("job", name, found) if found else _unknown(snapshot, "job", name, name, jobs)


@cached
def job_ids_named(snapshot: Snapshot, job: Name) -> list[int]:
    """One name can be several jobs: a producer may name a job alike in dev and in production."""
    return list(snapshot.connection.scalars(_JOB_IDS, {"key": job.key})) or [job.key]


@cached
def job_name(snapshot: Snapshot, job_id: int) -> Name | None:
    """The job's newest name as of the snapshot's time."""
    rows = snapshot.connection.execute(_JOB_NAMES, {"job_id": job_id}).all()
    if not rows:
        return next((job for job in snapshot.settings.jobs if job.key == job_id), None)
    row = ([row for row in rows if row.first_seen <= snapshot.at] or rows[:1])[-1]
    return Name(row.namespace, row.name)


def in_name_order(snapshot: Snapshot, job_ids: Collection[int]) -> list[int]:
    """Neighbours by name share their parent and upstream, which are then read once. Few need no order."""
    if len(job_ids) <= FEW_JOBS:
        return sorted(job_ids)
    named = snapshot.connection.scalars(select(jobs.c.job_id).order_by(jobs.c.namespace, jobs.c.name))
    return list(dict.fromkeys([*(job for job in named if job in job_ids), *sorted(job_ids)]))


def _job_tables_ending_with(snapshot: Snapshot, suffix: str) -> set[Name]:
    of_jobs = (edge.dataset for edge in declared_edges_by_leaf(snapshot, leaf_key(suffix)))
    return {dataset for dataset in of_jobs if ends_with(dataset.name, suffix)}


def _names_ending_with(snapshot: Snapshot, table: Table, suffix: str) -> list[Name]:
    name = table.c.name
    matches = name.endswith(suffix, autoescape=True) | func.lower(name).endswith(
        suffix.lower(), autoescape=True
    )
    return [Name(*row) for row in snapshot.connection.execute(select(table.c.namespace, name).where(matches))]


def _ambiguous(what: str, text: str, found: Collection[Name]) -> NotFoundError:
    fix = "Give more of the name, or its namespace:"
    return AmbiguousError(f"{text!r} matches {len(found)} {what}s. {fix}{_listing(sorted(found))}")


def _unknown(snapshot: Snapshot, what: str, asked: str, text: str, table: Table) -> NotFoundError:
    rows = snapshot.connection.execute(select(table.c.namespace, table.c.name).limit(MAX_COMPARED))
    known = sorted(Name(*row) for row in rows)
    problem = storable(f"No {what} is known as {redact(asked)[:300]}.")
    if not known:
        return NotFoundError(
            f"{problem} The store holds no {what}s yet: check --db or --url, or send some events."
        )
    matcher, steps = difflib.SequenceMatcher(b=text.lower()[:200]), len(name_parts(text))

    def likeness(candidate: Name) -> float:
        if text.lower() in candidate.name.lower():
            return 1
        matcher.set_seq1(".".join(name_parts(candidate.name)[-steps:])[:200])
        return matcher.ratio() if matcher.quick_ratio() > LEAST_LIKENESS else 0

    ranked = sorted(((likeness(name), name) for name in known), key=lambda pair: -pair[0])
    if near := [candidate for score, candidate in ranked if score > LEAST_LIKENESS]:
        return NotFoundError(f"{problem} Did you mean:{_listing(near[:5])}")
    return NotFoundError(f"{problem} The known {what}s are:{_listing(known)}")


def _listing(names: list[Name]) -> str:
    return "\n  " + listed([str(name) for name in names], MAX_CANDIDATES, "\n  ")
