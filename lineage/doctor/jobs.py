"""Jobs that lack tables or a schedule, and quiet producers. The sweep stores a row for each such job."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import islice, pairwise
from operator import itemgetter

from sqlalchemy import func, select

from lineage.attempts import FAILURES, Run
from lineage.doctor.advice import NAMES_LISTED, Advice, name_fields
from lineage.facts import Trigger
from lineage.graph.environments import is_production_run
from lineage.graph.lookup import in_name_order
from lineage.graph.overrides import is_retired
from lineage.graph.parents import parent_jobs
from lineage.names import Name, key_of
from lineage.producers.registry import reconciler_of
from lineage.runs.history import declaration, latest_run, runs_before
from lineage.schedules.missed import first_unfilled, is_expected
from lineage.schedules.sources import schedule_of
from lineage.snapshot import Snapshot, in_bounded_memory
from lineage.status.job_faults import reports_no_tables
from lineage.status.overlay import Overlay, sort_key
from lineage.status.table import StatusUpdate
from lineage.timestamps import EARLIEST, format_duration, format_timestamp
from lineage.trace.downstream import outputs_within
from sql.schema import jobs
from sql.schema.status import job_checkups
from sql.upserts import Row

JOBS_TO_PASTE = 100
# A job is quiet after this long, and after this many times the longest pause between its last runs.
QUIET_AFTER, QUIET_GAPS, RUNS_COMPARED = timedelta(days=1), 3, 10
# A task is busy once it has run so often, or for so long.
BUSY_RUNS, BUSY_FOR = 3, timedelta(minutes=1)
LONGEST_PAUSE = timedelta(days=366)

_job = job_checkups.c


def job_checkup_rows(snapshot: Snapshot, update: StatusUpdate | None) -> Overlay:
    job_ids = set(update.jobs if update else snapshot.connection.scalars(select(jobs.c.job_id)))
    is_partial = update is not None and not update.is_complete
    if update and is_partial:
        # With its last writer retired, a parent needs no schedule.
        retired = [job_id for job_id, status in update.jobs.items() if status.retired]
        job_ids |= {
            parent.job_id for job_id in retired for parent in parent_jobs(snapshot, job_id, snapshot.at)
        }
    ordered = in_bounded_memory(snapshot, in_name_order(snapshot, job_ids))
    rows = (_job_row(snapshot, job_id) for job_id in ordered)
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


def tasks_without_tables(snapshot: Snapshot, checkups: Overlay) -> Iterator[Advice]:
    rows: list[Row] = []
    for fails in (True, False):
        query = select(_job.namespace, _job.name, _job.sort_key).where(_job.fails_without_tables == fails)
        found = [row for row in checkups.rows if row["fails_without_tables"] is fails]
        found += checkups.stored(snapshot, query.order_by(_job.sort_key).limit(JOBS_TO_PASTE + 1))
        rows += sorted(found, key=itemgetter("sort_key"))
    if not rows:
        return
    lines = [
        f"  - {{{name_fields(Name(row['namespace'], row['name']))}, inputs: [], outputs: []}}"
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


def producer_advice(snapshot: Snapshot, checkups: Overlay) -> Iterator[Advice]:
    rows = checkups.stored(snapshot, select(job_checkups).where(_job.has_advice == True))  # noqa: E712 (indexed)
    for row in sorted(rows + [row for row in checkups.rows if row["has_advice"]], key=itemgetter("sort_key")):
        run = latest_run(snapshot, row["job_id"], snapshot.at)
        if run and (advice := reconciler_of(run).setup_advice(run)):
            yield Advice(*advice)


def unscheduled_jobs(snapshot: Snapshot, checkups: Overlay) -> Iterator[Advice]:
    query = select(_job.namespace, _job.name, _job.sort_key).where(_job.lacks_schedule == True)  # noqa: E712
    rows = [row for row in checkups.rows if row["lacks_schedule"]]
    counts = checkups.stored(snapshot, query.with_only_columns(func.count().label("jobs")))
    if not (count := len(rows) + sum(row["jobs"] for row in counts)):
        return
    rows += checkups.stored(snapshot, query.order_by(_job.sort_key).limit(JOBS_TO_PASTE))
    first = sorted(rows, key=itemgetter("sort_key"))[:JOBS_TO_PASTE]
    names = ", ".join(row["name"] for row in first[:NAMES_LISTED])
    others = f" and {count - NAMES_LISTED:,} more" if count > NAMES_LISTED else ""
    lines = [f"  - {{{name_fields(Name(row['namespace'], row['name']))}, max_gap: 25h}}" for row in first]
    if count > len(first):
        lines.append(f"  # {count - len(first):,} more are listed once these have a schedule.")
    yield Advice(
        "no_schedule",
        f"No schedule is known for {names}{others}, so a missed run would go unnoticed.",
        "Declare a cron `schedule`, or the longest gap between runs. "
        "A regular job's is learned after seven runs.",
        "\n".join(["jobs:", *lines]),
    )


def quiet_producers(snapshot: Snapshot, checkups: Overlay) -> Iterator[Advice]:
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
