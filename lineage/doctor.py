"""`hopwatch doctor`: what Hopwatch cannot see or was sent wrongly, each with its fix."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import combinations, groupby, islice, pairwise
from urllib.parse import urlsplit

from sqlalchemy import func, select

from lineage.attempts import Run
from lineage.facts import JobKind, Role, Trigger
from lineage.graph.edges import is_production_run, jobs_touching
from lineage.graph.identity import (
    canonical,
    datasets_declared_by,
    ending_with,
    environment_of,
    shown,
    spellings,
)
from lineage.graph.lookup import job_name
from lineage.graph.overrides import is_retired
from lineage.ingest.notices import Notice, notices_since
from lineage.names import GUESSED_SCHEME, Name, name_parts, normal_name, scheme_of
from lineage.runs.history import latest_run, runs_before
from lineage.schedules.missed import is_expected, unfilled_slot
from lineage.schedules.sources import schedule_of
from lineage.settings import PRODUCTION
from lineage.snapshot import Snapshot
from lineage.text import counted, listed
from lineage.timestamps import format_duration, format_timestamp
from lineage.trace.downstream import written_within
from sql.schema import datasets, ignored_facets, jobs, nestings, run_events

NAMES_LISTED = 5

QUIET_AFTER = timedelta(days=1)
QUIET_GAPS = 3
RUNS_COMPARED = 10

# More tables than this with one last name are a naming habit, such as a schema per tenant.
LARGEST_GROUP = 12
LOCAL_HOSTS = {"localhost", "127.0.0.1", "host.docker.internal"}

NOTICES_KEPT = timedelta(days=7)


@dataclass(frozen=True)
class Advice:
    kind: str
    message: str
    fix: str
    # Lines to paste into the config.
    config: str | None = None


def as_yaml(name: Name) -> str:
    return f"{{namespace: {quoted(name.namespace)}, name: {quoted(name.name)}}}"


def quoted(text: str) -> str:
    """YAML reads JSON's strings, but not its surrogate pairs. `$${` is not taken for a variable."""
    escaped = (
        each if each.isprintable() else f"\\U{ord(each):08x}" for each in json.dumps(text, ensure_ascii=False)
    )
    return "".join(escaped).replace("${", "$${")


def some_of(names: list[str]) -> str:
    return listed(names, NAMES_LISTED)


def orphaned_dbt(runs: list[Run]) -> Iterator[Advice]:
    for run in runs:
        # Artifacts never name a parent, so there is nothing to set.
        if run.kind is JobKind.INVOCATION and run.parent_link is None and not run.spec.secondhand:
            message = (
                f"{run.job} last ran without a parent, so nothing will show if dbt dies before it reports."
            )
            fix = (
                "In the Airflow task's env, set OPENLINEAGE_PARENT_ID and OPENLINEAGE_ROOT_PARENT_ID. "
                "Without Airflow, declare the job's schedule."
            )
            yield Advice("dbt_without_parent", message, fix)


def unscheduled_jobs(snapshot: Snapshot, runs: list[Run]) -> Iterator[Advice]:
    def is_unwatched(run: Run) -> bool:
        is_driven = run.parent_link or run.streaming or (run.period and run.period.trigger is Trigger.ASSET)
        return (
            not is_driven
            and not is_expected(snapshot, run.job_id)
            and bool(written_within(snapshot, run.job_id))
        )

    if found := [run.job for run in runs if is_unwatched(run)]:
        message = (
            f"No schedule is known for {some_of([job.name for job in found])}, so a missed run would go "
            "unnoticed."
        )
        lines = (f"  - {as_yaml(job)[:-1]}, max_gap: 25h}}" for job in found)
        fix = (
            "Declare a cron `schedule`, or the longest gap between runs. A regular job's is learned "
            "after seven runs."
        )
        yield Advice("no_schedule", message, fix, "\n".join(["jobs:", *lines]))


def quiet_producers(snapshot: Snapshot, runs: list[Run]) -> Iterator[Advice]:
    heard = (
        select(jobs.c.namespace, func.max(jobs.c.last_seen))
        .group_by(jobs.c.namespace)
        .order_by(jobs.c.namespace)
    )
    for namespace, last_seen in snapshot.connection.execute(heard).all():
        members = [run for run in runs if run.job.namespace == namespace]
        if last_seen > snapshot.at:
            last_seen = max((run.events[-1].event_time for run in members), default=snapshot.now)
        silence = snapshot.now - last_seen
        misses = (unfilled_slot(snapshot, run.job_id) for run in members)
        due_since = any(miss and miss.due_at > last_seen for miss in misses)
        if due_since or (silence > QUIET_AFTER and silence > QUIET_GAPS * _usual_gap(snapshot, namespace)):
            message = (
                f"Nothing has come from {namespace} for {format_duration(silence)}, since "
                f"{format_timestamp(last_seen)}."
            )
            yield Advice(
                "quiet_producer",
                message,
                "Check that it runs and can reach the collector, or `hopwatch retire` its jobs.",
            )


def _usual_gap(snapshot: Snapshot, namespace: str) -> timedelta:
    """The longest recent pause of the namespace's busiest job. Endless where nothing is expected of it."""
    newest = (
        select(jobs.c.job_id, jobs.c.name)
        .where(jobs.c.namespace == namespace)
        .order_by(jobs.c.last_seen.desc())
    )
    gaps = []
    for job_id, name in snapshot.connection.execute(newest.limit(RUNS_COMPARED)).all():
        if (
            is_retired(snapshot, job_id)
            or snapshot.settings.environments.of_shape(Name(namespace, name), (), ()) != PRODUCTION
        ):
            continue
        starts = [run.started_at for run in islice(runs_before(snapshot, job_id, snapshot.at), RUNS_COMPARED)]
        if starts and schedule_of(snapshot, job_id, snapshot.at) is None:
            gaps.append(max((later - earlier for later, earlier in pairwise(starts)), default=timedelta()))
    return min(gaps, default=timedelta(days=36_500))


def near_pairs(snapshot: Snapshot) -> Iterator[tuple[Name, Name]]:
    """Each pair as (the name to alias, the name to keep). The one that has a writer is kept."""
    spellings = func.count(func.distinct(datasets.c.dataset_key))
    shared = (
        select(datasets.c.leaf_key).group_by(datasets.c.leaf_key).having(spellings.between(2, LARGEST_GROUP))
    )
    query = select(datasets).where(datasets.c.leaf_key.in_(shared), datasets.c.first_seen <= snapshot.at)
    rows = snapshot.connection.execute(query.order_by(datasets.c.leaf_key)).all()
    for _, group in groupby(rows, key=lambda row: row.leaf_key):
        names = sorted({canonical(snapshot, Name(row.namespace, row.name)) for row in group})
        for pair in combinations(names, 2):
            one, two = sorted(
                pair,
                key=lambda each: (not each.namespace.startswith(GUESSED_SCHEME), _is_written(snapshot, each)),
            )
            if environment_of(snapshot, one) == environment_of(snapshot, two) and _look_alike(
                snapshot, one, two
            ):
                yield shown(snapshot, one), shown(snapshot, two)


def _look_alike(snapshot: Snapshot, one: Name, two: Name) -> bool:
    shorter, longer = sorted((name_parts(one.name), name_parts(two.name)), key=len)
    if longer[-len(shorter) :] != shorter:
        # Spark's JDBC source leaves the schema out of a table that was named without one.
        return (
            one.namespace == two.namespace
            and len(longer) == 3
            and shorter == longer[::2]
            and "/" not in one.name + two.name
        )
    if one.namespace == two.namespace:
        # Object keys that differ in case or in a leading folder really are different objects.
        return "/" not in one.name + two.name or not _is_written(snapshot, one)
    if one.namespace.startswith(GUESSED_SCHEME) or _same_place(one.namespace, two.namespace):
        return True
    # One tool writes it and another reads it: the mark of a split graph.
    # A copy has a job that reads one and writes the other.
    is_split = not _is_written(snapshot, one) and _is_written(snapshot, two) and len(shorter) > 1
    return (
        is_split
        and not jobs_touching(snapshot, one, Role.READS).keys()
        & jobs_touching(snapshot, two, Role.WRITES).keys()
    )


def _same_place(one: str, two: str) -> bool:
    if scheme_of(one) != scheme_of(two):
        return False
    if scheme_of(one) in ("duckdb", "sqlite"):
        return name_parts(one)[-2:] == name_parts(two)[-2:]
    try:
        hosts = {urlsplit(each).hostname or "" for each in (one, two)}
    except ValueError:
        return False
    return (
        hosts <= LOCAL_HOSTS
        or len({host.partition(".")[0] if host[:1].isalpha() else host for host in hosts}) == 1
    )


def _is_written(snapshot: Snapshot, dataset: Name) -> bool:
    return bool(jobs_touching(snapshot, dataset, Role.WRITES))


def split_names(snapshot: Snapshot) -> Iterator[Advice]:
    by_namespaces: dict[tuple[str, str], list[str]] = {}
    for one, two in sorted(near_pairs(snapshot)):
        if one.namespace != two.namespace and normal_name(Name(two.namespace, one.name)) == normal_name(two):
            by_namespaces.setdefault((one.namespace, two.namespace), []).append(two.name)
        else:
            message = f"{one} and {two} look like one dataset, so the graph may be split there."
            yield Advice(
                "near_identical_names",
                message,
                "If they are, add this alias.",
                _alias(as_yaml(one), as_yaml(two)),
            )
    for (source, target), names in by_namespaces.items():
        message = f"{source} and {target} both have {some_of(names)}, so the graph may be split there."
        fix = (
            "If they are one warehouse, add this alias. If one is not production, add it under environments."
        )
        yield Advice("near_identical_names", message, fix, _alias(quoted(source), quoted(target)))


def unmatched_names(snapshot: Snapshot) -> Iterator[Advice]:
    for declared in snapshot.settings.datasets:
        if any(spellings(snapshot, each) for each in datasets_declared_by(snapshot, declared)):
            continue
        message = (
            f"The config's table {declared.table} matches no dataset in any event, so no job is tied to it."
        )
        near = [
            shown(snapshot, each)
            for each in sorted(
                ending_with(snapshot, declared.table) or ending_with(snapshot, name_parts(declared.table)[-1])
            )
        ]
        if near and declared.name:
            fix = (
                f"Events name {some_of([str(each) for each in near])}. Correct the table or the warehouse's "
                "namespace, or add this alias."
            )
            yield Advice("unmatched_table", message, fix, _alias(as_yaml(declared.name), as_yaml(near[0])))
        else:
            yield Advice(
                "unmatched_table",
                message,
                "Check its spelling. If no pipeline reports on it, nothing is wrong.",
            )
    known = set(
        snapshot.connection.scalars(
            select(jobs.c.name_key).where(jobs.c.name_key.in_([job.key for job in snapshot.settings.jobs]))
        )
    )
    for job in (job for job in snapshot.settings.jobs if job.key not in known):
        yield Advice(
            "unmatched_job",
            f"The config's job {job} has never sent an event.",
            "Compare its name with `hopwatch jobs`.",
        )


def _alias(source: str, target: str) -> str:
    return f"aliases:\n  - from: {source}\n    to: {target}"


def ignored_parts(snapshot: Snapshot) -> Iterator[Advice]:
    row = ignored_facets.c
    old_event = select(run_events.c.digest).where(
        run_events.c.digest == row.digest, run_events.c.arrived_at < snapshot.now - NOTICES_KEPT
    )
    query = (
        select(row.facet, row.reason, func.count(), func.min(row.job_id))
        .where(~old_event.exists())
        .group_by(row.facet, row.reason)
    )
    for facet, reason, count, job_id in snapshot.connection.execute(
        query.order_by(row.facet, row.reason).limit(50)
    ).all():
        sender = f", such as those of {job}" if (job := job_name(snapshot, job_id)) else ""
        message = f"`{facet}` was ignored in {counted(count, 'event')}{sender}: {reason}."
        yield Advice(
            "ignored_facet", message, "Correct it in the producer, or upgrade its OpenLineage integration."
        )


def trouble_at_the_door(snapshot: Snapshot) -> Iterator[Advice]:
    for row in notices_since(snapshot.connection, snapshot.now - NOTICES_KEPT):
        when = f"last at {format_timestamp(row.last_seen)}"
        if row.kind == Notice.DOUBLED_PATH:
            fix = "Remove /api/v1/lineage from the transport's URL: clients add it. The events were kept."
            yield Advice(row.kind, f"A producer posts to {row.subject}, {when}.", fix)
        elif row.kind == Notice.OVER_LIMIT:
            yield Advice(
                Notice.REFUSED_EVENTS.value,
                f"Events were refused for having {row.subject}, {when}, and are lost.",
                "The server's log has the sender, and what to change there.",
            )
        elif row.kind == Notice.REFUSED_EVENTS:
            yield Advice(
                row.kind,
                f"Events were refused with {row.subject}, {when}, and are lost.",
                "The server's log has the reasons.",
            )


@dataclass(frozen=True)
class Checkup:
    findings: list[Advice]


def check_up(snapshot: Snapshot) -> Checkup:
    nested = select(nestings.c.job_id)
    top_level = (
        select(jobs.c.job_id)
        .where(jobs.c.job_id.not_in(nested) | jobs.c.name.startswith("dbt-run-"))
        .distinct()
    )
    latest = (
        latest_run(snapshot, job_id, snapshot.at) for job_id in snapshot.connection.scalars(top_level).all()
    )
    runs = sorted(
        (
            run
            for run in latest
            if run and is_production_run(snapshot, run) and not is_retired(snapshot, run.job_id)
        ),
        key=lambda run: run.job,
    )
    findings = (
        split_names(snapshot),
        unmatched_names(snapshot),
        orphaned_dbt(runs),
        unscheduled_jobs(snapshot, runs),
        quiet_producers(snapshot, runs),
        ignored_parts(snapshot),
        trouble_at_the_door(snapshot),
    )
    return Checkup([advice for group in findings for advice in group])
