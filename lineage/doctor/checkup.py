"""Finds what makes answers wrong, and says how to fix it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice, pairwise

from sqlalchemy import func, select

from lineage.decisions import is_retired
from lineage.doctor.near_names import near_pairs
from lineage.downstream import written_within
from lineage.environments import PRODUCTION
from lineage.facts import JobKind, Trigger
from lineage.graph import is_production_run
from lineage.history import latest_run, runs_before
from lineage.identity import datasets_declared_by, ending_with, shown, spellings
from lineage.instants import format_duration, format_instant
from lineage.intake.notices import Notice, notices_since
from lineage.lookup import job_name
from lineage.names import Name, name_parts
from lineage.platforms import normal_name
from lineage.runs import Run
from lineage.schedules.misses import is_expected, unfilled_slot
from lineage.schedules.sources import schedule_of
from lineage.text import counted, listed
from lineage.view import View
from sql.schema import ignored_facets, jobs, nestings, run_events

NOTICES_KEPT = timedelta(days=7)
QUIET_AFTER = timedelta(days=1)
QUIET_GAPS = 3
RUNS_COMPARED = 10
NAMES_LISTED = 5


@dataclass(frozen=True)
class Advice:
    kind: str
    message: str
    fix: str
    # Lines to paste into the config.
    config: str | None = None


@dataclass(frozen=True)
class Checkup:
    findings: list[Advice]


def check_up(view: View) -> Checkup:
    nested = select(nestings.c.job_id)
    top_level = (
        select(jobs.c.job_id)
        .where(jobs.c.job_id.not_in(nested) | jobs.c.name.startswith("dbt-run-"))
        .distinct()
    )
    latest = (latest_run(view, job_id, view.at) for job_id in view.connection.scalars(top_level).all())
    runs = sorted(
        (run for run in latest if run and is_production_run(view, run) and not is_retired(view, run.job_id)),
        key=lambda run: run.job,
    )
    findings = (
        _split_names(view),
        _unmatched(view),
        _orphaned_dbt(runs),
        _unscheduled(view, runs),
        _quiet(view, runs),
        _ignored(view),
        _at_the_door(view),
    )
    return Checkup([advice for group in findings for advice in group])


def _split_names(view: View) -> Iterator[Advice]:
    by_namespaces: dict[tuple[str, str], list[str]] = {}
    for one, two in sorted(near_pairs(view)):
        if one.namespace != two.namespace and normal_name(Name(two.namespace, one.name)) == normal_name(two):
            by_namespaces.setdefault((one.namespace, two.namespace), []).append(two.name)
        else:
            message = f"{one} and {two} look like one dataset, so the graph may be split there."
            yield Advice(
                "near_identical_names",
                message,
                "If they are, add this alias.",
                _alias(_as_yaml(one), _as_yaml(two)),
            )
    for (source, target), names in by_namespaces.items():
        message = f"{source} and {target} both have {_some(names)}, so the graph may be split there."
        fix = (
            "If they are one warehouse, add this alias. If one is not production, add it under environments."
        )
        yield Advice("near_identical_names", message, fix, _alias(_quoted(source), _quoted(target)))


def _unmatched(view: View) -> Iterator[Advice]:
    for declared in view.settings.datasets:
        if any(spellings(view, each) for each in datasets_declared_by(view, declared)):
            continue
        message = (
            f"The config's table {declared.table} matches no dataset in any event, so no job is tied to it."
        )
        near = [
            shown(view, each)
            for each in sorted(
                ending_with(view, declared.table) or ending_with(view, name_parts(declared.table)[-1])
            )
        ]
        if near and declared.name:
            fix = (
                f"Events name {_some([str(each) for each in near])}. Correct the table or the warehouse's "
                "namespace, or add this alias."
            )
            yield Advice("unmatched_table", message, fix, _alias(_as_yaml(declared.name), _as_yaml(near[0])))
        else:
            yield Advice(
                "unmatched_table",
                message,
                "Check its spelling. If no pipeline reports on it, nothing is wrong.",
            )
    known = set(
        view.connection.scalars(
            select(jobs.c.name_key).where(jobs.c.name_key.in_([job.key for job in view.settings.jobs]))
        )
    )
    for job in (job for job in view.settings.jobs if job.key not in known):
        yield Advice(
            "unmatched_job",
            f"The config's job {job} has never sent an event.",
            "Compare its name with `hopwatch jobs`.",
        )


def _orphaned_dbt(runs: list[Run]) -> Iterator[Advice]:
    for run in runs:
        # Artifacts never name a parent, so there is nothing to set.
        if run.kind is JobKind.INVOCATION and run.parent_link is None and not run.shape.secondhand:
            message = (
                f"{run.job} last ran without a parent, so nothing will show if dbt dies before it reports."
            )
            fix = (
                "In the Airflow task's env, set OPENLINEAGE_PARENT_ID and OPENLINEAGE_ROOT_PARENT_ID. "
                "Without Airflow, declare the job's schedule."
            )
            yield Advice("dbt_without_parent", message, fix)


def _unscheduled(view: View, runs: list[Run]) -> Iterator[Advice]:
    def is_unwatched(run: Run) -> bool:
        is_driven = run.parent_link or run.streaming or (run.period and run.period.trigger is Trigger.ASSET)
        return not is_driven and not is_expected(view, run.job_id) and bool(written_within(view, run.job_id))

    if found := [run.job for run in runs if is_unwatched(run)]:
        message = (
            f"No schedule is known for {_some([job.name for job in found])}, so a missed run would go "
            "unnoticed."
        )
        lines = (f"  - {_as_yaml(job)[:-1]}, max_gap: 25h}}" for job in found)
        fix = (
            "Declare a cron `schedule`, or the longest gap between runs. A regular job's is learned "
            "after seven runs."
        )
        yield Advice("no_schedule", message, fix, "\n".join(["jobs:", *lines]))


def _quiet(view: View, runs: list[Run]) -> Iterator[Advice]:
    heard = (
        select(jobs.c.namespace, func.max(jobs.c.last_seen))
        .group_by(jobs.c.namespace)
        .order_by(jobs.c.namespace)
    )
    for namespace, last_seen in view.connection.execute(heard).all():
        members = [run for run in runs if run.job.namespace == namespace]
        if last_seen > view.at:
            last_seen = max((run.events[-1].event_time for run in members), default=view.now)
        silence = view.now - last_seen
        misses = (unfilled_slot(view, run.job_id) for run in members)
        due_since = any(miss and miss.due_at > last_seen for miss in misses)
        if due_since or (silence > QUIET_AFTER and silence > QUIET_GAPS * _usual_gap(view, namespace)):
            message = (
                f"Nothing has come from {namespace} for {format_duration(silence)}, since "
                f"{format_instant(last_seen)}."
            )
            yield Advice(
                "quiet_producer",
                message,
                "Check that it runs and can reach the collector, or `hopwatch retire` its jobs.",
            )


def _usual_gap(view: View, namespace: str) -> timedelta:
    """The longest recent pause of the namespace's busiest job. Endless where nothing is expected of it."""
    newest = (
        select(jobs.c.job_id, jobs.c.name)
        .where(jobs.c.namespace == namespace)
        .order_by(jobs.c.last_seen.desc())
    )
    gaps = []
    for job_id, name in view.connection.execute(newest.limit(RUNS_COMPARED)).all():
        if (
            is_retired(view, job_id)
            or view.settings.environments.of_shape(Name(namespace, name), (), ()) != PRODUCTION
        ):
            continue
        starts = [run.started_at for run in islice(runs_before(view, job_id, view.at), RUNS_COMPARED)]
        if starts and schedule_of(view, job_id, view.at) is None:
            gaps.append(max((later - earlier for later, earlier in pairwise(starts)), default=timedelta()))
    return min(gaps, default=timedelta(days=36_500))


def _ignored(view: View) -> Iterator[Advice]:
    row = ignored_facets.c
    recent = select(run_events.c.digest).where(
        run_events.c.digest == row.digest, run_events.c.arrived_at < view.now - NOTICES_KEPT
    )
    query = (
        select(row.facet, row.reason, func.count(), func.min(row.job_id))
        .where(~recent.exists())
        .group_by(row.facet, row.reason)
    )
    for facet, reason, count, job_id in view.connection.execute(
        query.order_by(row.facet, row.reason).limit(50)
    ).all():
        sender = f", such as those of {job}" if (job := job_name(view, job_id)) else ""
        message = f"`{facet}` was ignored in {counted(count, 'event')}{sender}: {reason}."
        yield Advice(
            "ignored_facet", message, "Correct it in the producer, or upgrade its OpenLineage integration."
        )


def _at_the_door(view: View) -> Iterator[Advice]:
    for row in notices_since(view.connection, view.now - NOTICES_KEPT):
        when = f"last at {format_instant(row.last_seen)}"
        if row.kind == Notice.DOUBLED_PATH:
            fix = "Remove /api/v1/lineage from the transport's URL: clients add it. The events were kept."
            yield Advice(row.kind, f"A producer posts to {row.subject}, {when}.", fix)
        else:
            yield Advice(
                row.kind,
                f"Events were refused with {row.subject}, {when}, and are lost.",
                "The server's log has the reasons.",
            )


def _alias(source: str, target: str) -> str:
    return f"aliases:\n  - from: {source}\n    to: {target}"


def _as_yaml(name: Name) -> str:
    return f"{{namespace: {_quoted(name.namespace)}, name: {_quoted(name.name)}}}"


def _quoted(text: str) -> str:
    """YAML reads JSON's strings, but not its surrogate pairs. `$${` is not taken for a variable."""
    escaped = (
        each if each.isprintable() else f"\\U{ord(each):08x}" for each in json.dumps(text, ensure_ascii=False)
    )
    return "".join(escaped).replace("${", "$${")


def _some(names: list[str]) -> str:
    return listed(names, NAMES_LISTED)
