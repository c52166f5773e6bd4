"""`hopwatch doctor`: what Hopwatch cannot see or was sent wrongly, each with its fix.

The sweep stores what it needs to know of each job and dataset name, so it reads only what is wrong.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice, pairwise
from operator import itemgetter

from sqlalchemy import func, select

from lineage.attempts import FAILURES, Run
from lineage.explore.similar_names import similar_pairs
from lineage.facts import Trigger
from lineage.graph.declared_edges import tables_named
from lineage.graph.environments import is_production_run
from lineage.graph.identity import datasets_declared_by, ending_with, shown, spellings
from lineage.graph.lookup import in_name_order, job_name
from lineage.graph.overrides import is_retired
from lineage.graph.parents import parent_jobs
from lineage.ingest.notices import Notice, notices_since
from lineage.names import Name, key_of, name_parts, normal_name
from lineage.producers.registry import reconciler_of
from lineage.runs.history import declaration, latest_run, runs_before
from lineage.schedules.missed import first_unfilled, is_expected
from lineage.schedules.sources import schedule_of
from lineage.snapshot import Snapshot, in_bounded_memory
from lineage.status.job_faults import reports_no_tables
from lineage.status.overlay import Overlay, changes_since_sweep, sort_key
from lineage.status.table import StatusUpdate, rows_among
from lineage.text import counted, listed
from lineage.timestamps import EARLIEST, format_duration, format_timestamp
from lineage.trace.downstream import outputs_within
from sql.schema import ignored_facets, jobs, run_events
from sql.schema.status import job_checkups
from sql.upserts import Row

NAMES_LISTED, JOBS_TO_PASTE = 5, 100
# A job is quiet after this long, and after this many times the longest pause between its last runs.
QUIET_AFTER, QUIET_GAPS, RUNS_COMPARED = timedelta(days=1), 3, 10
# A task is busy once it has run so often, or for so long.
BUSY_RUNS, BUSY_FOR = 3, timedelta(minutes=1)
LONGEST_PAUSE = timedelta(days=366)
NOTICES_KEPT = timedelta(days=7)

_job = job_checkups.c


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


def check_up(snapshot: Snapshot) -> Checkup:
    checkups = job_checkup_rows(snapshot, changes_since_sweep(snapshot))
    return Checkup(
        [
            *_split_names(snapshot),
            *_unmatched_tables(snapshot),
            *_unmatched_jobs(snapshot),
            *_unmatched_job_tables(snapshot),
            *_tasks_without_tables(snapshot, checkups),
            *_producer_advice(snapshot, checkups),
            *_unscheduled_jobs(snapshot, checkups),
            *_quiet_producers(snapshot, checkups),
            *_ignored_facets(snapshot),
            *_ingest_notices(snapshot),
        ]
    )


# Names


def _split_names(snapshot: Snapshot) -> Iterator[Advice]:
    by_namespaces: dict[tuple[str, str], list[str]] = defaultdict(list)
    for one, two in similar_pairs(snapshot):
        if one.namespace != two.namespace and normal_name(Name(two.namespace, one.name)) == normal_name(two):
            by_namespaces[one.namespace, two.namespace].append(two.name)
        else:
            message = f"{one} and {two} look like one dataset, so the graph may be split there."
            yield Advice("near_identical_names", message, "If they are, add this alias.", _alias(one, two))
    for (source, target), names in by_namespaces.items():
        message = (
            f"{source} and {target} both have {listed(names, NAMES_LISTED)}, so the graph may be split there."
        )
        fix = (
            "If they are one warehouse, add this alias. If one is not production, add it under environments."
        )
        yield Advice("near_identical_names", message, fix, _alias(source, target))


def _unmatched_tables(snapshot: Snapshot) -> Iterator[Advice]:
    for declared in snapshot.settings.datasets:
        if any(spellings(snapshot, dataset) for dataset in datasets_declared_by(snapshot, declared)):
            continue
        table = declared.table
        message = f"The config's table {table} matches no dataset in any event, so no job is tied to it."
        similar = ending_with(snapshot, table) or ending_with(snapshot, name_parts(table)[-1])
        near = [shown(snapshot, dataset) for dataset in sorted(similar)]
        if near and declared.name:
            names = listed([str(name) for name in near], NAMES_LISTED)
            fix = f"Events name {names}. Correct the table or the warehouse's namespace, or add this alias."
            yield Advice("unmatched_table", message, fix, _alias(declared.name, near[0]))
        else:
            fix = "Check its spelling. If no pipeline reports on it, nothing is wrong."
            yield Advice("unmatched_table", message, fix)


def _unmatched_jobs(snapshot: Snapshot) -> Iterator[Advice]:
    declared, key = snapshot.settings.jobs, jobs.c.name_key
    known = {row.name_key for row in rows_among(snapshot, select(key), key, (job.key for job in declared))}
    for job in declared:
        if job.key not in known:
            message = f"The config's job {job} has never sent an event."
            yield Advice("unmatched_job", message, "Compare its name with `hopwatch jobs`.")


def _unmatched_job_tables(snapshot: Snapshot) -> Iterator[Advice]:
    entries = [entry for entries in snapshot.settings.job_tables.values() for entry in entries]
    mentions = Counter(entry.table.lower() for entry in entries)
    for entry in entries:
        found = [str(shown(snapshot, table)) for table in tables_named(snapshot, entry.table)]
        what = f"The config's table {entry.table}, of the job {entry.job.name},"
        if len(found) > 1:
            message = f"{what} may be {listed(found, NAMES_LISTED)}, so it is tied to none of them."
            fix = "Give more of its name. If they are one table, add an alias."
            yield Advice("unmatched_table", message, fix)
        elif not found and mentions[entry.table.lower()] == 1:
            fix = "Check its spelling. If no other pipeline reports on it, nothing is wrong."
            yield Advice("unmatched_table", f"{what} matches no dataset in any event.", fix)


# Jobs


def job_checkup_rows(snapshot: Snapshot, update: StatusUpdate | None) -> Overlay:
    job_ids = set(update.jobs if update else snapshot.connection.scalars(select(jobs.c.job_id)))
    is_partial = update is not None and not update.is_complete
    if update and is_partial:
        # With its last writer retired, a parent needs no schedule.
        retired = [job_id for job_id, status in update.jobs.items() if status.retired]
        job_ids |= {
            parent.job_id for job_id in retired for parent in parent_jobs(snapshot, job_id, snapshot.at)
        }
    rows = (
        _job_row(snapshot, job_id) for job_id in in_bounded_memory(snapshot, in_name_order(snapshot, job_ids))
    )
    return Overlay(_job.job_id, job_ids if is_partial else None, list(filter(None, rows)))


def _job_row(snapshot: Snapshot, job_id: int) -> Row | None:
    runs = list(islice(runs_before(snapshot, job_id, snapshot.at), RUNS_COMPARED))
    last = runs[0] if runs else declaration(snapshot, job_id, snapshot.at)
    if last is None:
        return None
    last_seen = last.events[-1].event_time
    is_live = bool(runs) and is_production_run(snapshot, last) and not is_retired(snapshot, job_id)
    # Running a task once by hand does not make it a job of its own.
    deciding = runs[:1] if last.traits.selects_children else runs
    is_top_level = is_live and not any(run.parent_link for run in deciding)
    miss = first_unfilled(snapshot, job_id) if is_live and not last.parent_link else None
    pause = max(
        (later.started_at - earlier.started_at for later, earlier in pairwise(runs)), default=timedelta()
    )
    is_unscheduled = is_live and schedule_of(snapshot, job_id, snapshot.at) is None
    return {
        "job_id": job_id,
        "namespace_key": key_of(last.job.namespace),
        "namespace": last.job.namespace,
        "name": last.job.name,
        "sort_key": sort_key(last.job, job_id),
        "last_seen": last_seen,
        "missed_at": miss and miss.due_at,
        "quiet_at": last_seen + max(QUIET_AFTER, QUIET_GAPS * min(pause, LONGEST_PAUSE))
        if is_unscheduled
        else None,
        "lacks_schedule": is_top_level and _lacks_schedule(snapshot, last),
        "has_advice": is_live and reconciler_of(last).setup_advice(last) is not None,
        "fails_without_tables": _fails_without_tables(snapshot, runs) if is_live else None,
    }


def _fails_without_tables(snapshot: Snapshot, runs: list[Run]) -> bool | None:
    """None unless it is a task that reports no table, and is busy or has failed lately."""
    if not reports_no_tables(snapshot, runs[0]):
        return None
    if any(run.final_attempt.outcome in FAILURES for run in runs):
        return True
    longest = max(run.events[-1].event_time - run.started_at for run in runs)
    return False if len(runs) >= BUSY_RUNS or longest >= BUSY_FOR else None


def _tasks_without_tables(snapshot: Snapshot, checkups: Overlay) -> Iterator[Advice]:
    rows: list[Row] = []
    for fails in (True, False):
        query = select(_job.namespace, _job.name, _job.sort_key).where(_job.fails_without_tables == fails)
        found = [row for row in checkups.rows if row["fails_without_tables"] is fails]
        found += checkups.stored(snapshot, query.order_by(_job.sort_key).limit(JOBS_TO_PASTE + 1))
        rows += sorted(found, key=itemgetter("sort_key"))
    if not rows:
        return
    lines = [
        f"  - {{{_name_fields(Name(row['namespace'], row['name']))}, inputs: [], outputs: []}}"
        for row in rows[:JOBS_TO_PASTE]
    ]
    lines += ["  # More are listed once these are in the config."] * (len(rows) > JOBS_TO_PASTE)
    names = ", ".join(row["name"] for row in rows[:NAMES_LISTED]) + " and more" * (len(rows) > NAMES_LISTED)
    yield Advice(
        "no_tables",
        f"No tables are reported by {names}, so a failure there alerts but marks no table as broken.",
        "Fill in the tables that each reads and writes, such as raw.orders. Leave both empty if it has none.",
        "\n".join(["jobs:", *lines]),
    )


def _lacks_schedule(snapshot: Snapshot, run: Run) -> bool:
    is_driven = run.streaming or (run.period and run.period.trigger is Trigger.ASSET)
    return (
        not is_driven and not is_expected(snapshot, run.job_id) and any(outputs_within(snapshot, run.job_id))
    )


def _producer_advice(snapshot: Snapshot, checkups: Overlay) -> Iterator[Advice]:
    rows = checkups.stored(snapshot, select(job_checkups).where(_job.has_advice == True))  # noqa: E712 (indexed)
    for row in sorted(rows + [row for row in checkups.rows if row["has_advice"]], key=itemgetter("sort_key")):
        run = latest_run(snapshot, row["job_id"], snapshot.at)
        if run and (advice := reconciler_of(run).setup_advice(run)):
            yield Advice(*advice)


def _unscheduled_jobs(snapshot: Snapshot, checkups: Overlay) -> Iterator[Advice]:
    query = select(_job.namespace, _job.name, _job.sort_key).where(_job.lacks_schedule == True)  # noqa: E712
    rows = [row for row in checkups.rows if row["lacks_schedule"]]
    counts = checkups.stored(snapshot, query.with_only_columns(func.count().label("jobs")))
    if not (count := len(rows) + sum(row["jobs"] for row in counts)):
        return
    rows += checkups.stored(snapshot, query.order_by(_job.sort_key).limit(JOBS_TO_PASTE))
    first = sorted(rows, key=itemgetter("sort_key"))[:JOBS_TO_PASTE]
    names = ", ".join(row["name"] for row in first[:NAMES_LISTED])
    others = f" and {count - NAMES_LISTED:,} more" if count > NAMES_LISTED else ""
    lines = [f"  - {{{_name_fields(Name(row['namespace'], row['name']))}, max_gap: 25h}}" for row in first]
    if count > len(first):
        lines.append(f"  # {count - len(first):,} more are listed once these have a schedule.")
    yield Advice(
        "no_schedule",
        f"No schedule is known for {names}{others}, so a missed run would go unnoticed.",
        "Declare a cron `schedule`, or the longest gap between runs. "
        "A regular job's is learned after seven runs.",
        "\n".join(["jobs:", *lines]),
    )


def _quiet_producers(snapshot: Snapshot, checkups: Overlay) -> Iterator[Advice]:
    """A namespace is quiet once a job that was still running when it was last heard from is overdue."""
    last_jobs = _last_job_of_each_namespace(snapshot, checkups)
    last_heard = _latest_by_namespace([*last_jobs, *checkups.rows], "last_seen")
    missed = checkups.stored(
        snapshot, select(_job.namespace_key, _job.missed_at).where(_job.missed_at > EARLIEST)
    )
    missed_at = _latest_by_namespace([*missed, *checkups.rows], "missed_at")
    pending = defaultdict(list)
    for row in checkups.rows:
        pending[row["namespace_key"]].append(row)
    quiet: dict[str, datetime] = {}
    for key, last_seen in last_heard.items():
        query = select(_job.namespace, _job.quiet_at).where(_job.namespace_key == key).limit(1)
        if missed_at.get(key, EARLIEST) > last_seen:
            rows = pending[key] or checkups.stored(snapshot, query)
        elif snapshot.now - last_seen > QUIET_AFTER:
            rows = [row for row in pending[key] if last_seen <= (row["quiet_at"] or EARLIEST) < snapshot.now]
            rows += checkups.stored(
                snapshot, query.where(_job.quiet_at >= last_seen, _job.quiet_at < snapshot.now)
            )
        else:
            continue
        quiet |= {row["namespace"]: last_seen for row in rows}
    for namespace, last_seen in sorted(quiet.items()):
        silence = format_duration(snapshot.now - last_seen)
        yield Advice(
            "quiet_producer",
            f"Nothing has come from {namespace} for {silence}, since {format_timestamp(last_seen)}.",
            "Check that it runs and can reach the collector, or `hopwatch retire` its jobs.",
        )


def _latest_by_namespace(rows: Iterable[Row], column: str) -> dict[int, datetime]:
    latest: dict[int, datetime] = {}
    for row in (row for row in rows if row[column]):
        latest[row["namespace_key"]] = max(row[column], latest.get(row["namespace_key"], EARLIEST))
    return latest


def _last_job_of_each_namespace(snapshot: Snapshot, checkups: Overlay) -> Iterator[Row]:
    """One step through the index for each namespace, where GROUP BY would read every job."""
    last = select(job_checkups).order_by(_job.namespace_key.desc(), _job.last_seen.desc()).limit(1)
    rows = checkups.stored(snapshot, last)
    while rows:
        yield rows[0]
        rows = checkups.stored(snapshot, last.where(_job.namespace_key < rows[0]["namespace_key"]))


# Events


def _ignored_facets(snapshot: Snapshot) -> Iterator[Advice]:
    row = ignored_facets.c
    old_event = select(run_events.c.digest).where(
        run_events.c.digest == row.digest, run_events.c.arrived_at < snapshot.now - NOTICES_KEPT
    )
    query = select(row.facet, row.reason, func.count(), func.min(row.job_id)).where(~old_event.exists())
    query = query.group_by(row.facet, row.reason).order_by(row.facet, row.reason)
    for facet, reason, count, job_id in snapshot.connection.execute(query).all():
        sender = f", such as those of {job}" if (job := job_name(snapshot, job_id)) else ""
        message = f"`{facet}` was ignored in {counted(count, 'event')}{sender}: {reason}."
        fix = "Correct it in the producer, or upgrade its OpenLineage integration."
        yield Advice("ignored_facet", message, fix)


def _ingest_notices(snapshot: Snapshot) -> Iterator[Advice]:
    for row in notices_since(snapshot.connection, snapshot.now - NOTICES_KEPT):
        when = f"last at {format_timestamp(row.last_seen)}"
        if row.kind == Notice.DOUBLED_PATH:
            fix = "Remove /api/v1/lineage from the transport's URL: clients add it. The events were kept."
            yield Advice(row.kind, f"A producer posts to {row.subject}, {when}.", fix)
        elif row.kind == Notice.OVER_LIMIT:
            message = f"Events were refused for having {row.subject}, {when}, and are lost."
            fix = "The server's log has the sender, and what to change there."
            yield Advice(Notice.REFUSED_EVENTS.value, message, fix)
        elif row.kind == Notice.REFUSED_EVENTS:
            message = f"Events were refused with {row.subject}, {when}, and are lost."
            yield Advice(row.kind, message, "The server's log has the reasons.")


# Lines for the config


def _alias(source: Name | str, target: Name | str) -> str:
    """Of a dataset, or of a whole namespace."""
    one, two = (
        _quoted(end) if isinstance(end, str) else f"{{{_name_fields(end)}}}" for end in (source, target)
    )
    return f"aliases:\n  - from: {one}\n    to: {two}"


def _name_fields(name: Name) -> str:
    return f"namespace: {_quoted(name.namespace)}, name: {_quoted(name.name)}"


def _quoted(text: str) -> str:
    """YAML reads JSON's strings, but not its surrogate pairs. `$${` is not taken for a variable."""
    written = json.dumps(text, ensure_ascii=False)
    escaped = (letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in written)
    return "".join(escaped).replace("${", "$${")
