"""What a typed name means, where it may be a dataset, a job or a column."""

from contextlib import suppress

from lineage.explore.graph import Place
from lineage.graph.environments import is_production_run
from lineage.graph.lookup import find_dataset, find_job, job_ids_named
from lineage.names import Name
from lineage.runs.history import latest_run
from lineage.snapshot import Snapshot
from lineage.timestamps import format_timestamp
from monitors.checks.history import CheckResult, ResultFilter, stored_results
from sql.errors import AmbiguousError, InputError, NotFoundError

# Database, schema and table.
MOST_STEPS = 3


def known_dataset(snapshot: Snapshot, name: str, namespace: str | None = None) -> Name | None:
    """None if nothing has that name. One that several have is still an error."""
    try:
        return find_dataset(snapshot, name, namespace)
    except AmbiguousError:
        raise
    except NotFoundError:
        return None


def dataset_asked_about(snapshot: Snapshot, name: str, namespace: str | None) -> Name:
    """People follow alerts, which name the job first, and may outlive the table."""
    try:
        return find_dataset(snapshot, name, namespace)
    except AmbiguousError:
        raise
    except NotFoundError as error:
        if last := _last_result(snapshot, name):
            raise NotFoundError(
                f"{last.dataset} is no longer monitored: it was dropped, or this config leaves it out, and "
                f"no event names it.\nIts last result was {last.status} for {last.check}, at "
                f"{format_timestamp(last.evaluated_at)}: {last.message}"
            ) from None
        hint = ""
        with suppress(NotFoundError):
            job = find_job(snapshot, name, namespace)
            hint = f"\n{job.name} is a job: `hopwatch trace --job` answers for it."
        raise NotFoundError(f"{error}{hint}") from None


def _last_result(snapshot: Snapshot, name: str) -> CheckResult | None:
    """Results are filed under the config's name for a table, which may leave out the leading steps."""
    steps = name.split(".")[-MOST_STEPS:]
    wanted = (
        ResultFilter(dataset=".".join(steps[start:]), limit=1, before=None) for start in range(len(steps))
    )
    found = (result for query in wanted for result in stored_results(snapshot.connection, query).results)
    last = next(found, None)
    return None if last is None or known_dataset(snapshot, last.dataset) else last


def find_place(snapshot: Snapshot, name: str | None, job: str | None, namespace: str | None) -> Place:
    """A name is a dataset's, or failing that a job's."""
    if job:
        return job_id_named(snapshot, job, namespace)
    if not name:
        raise InputError("Name a dataset or a job.")
    try:
        return find_dataset(snapshot, name, namespace)
    except AmbiguousError:
        raise
    except NotFoundError:
        with suppress(NotFoundError):
            return job_id_named(snapshot, name, namespace)
        raise


def job_id_named(snapshot: Snapshot, name: str, namespace: str | None) -> int:
    """Of several jobs with one name, the one that runs in production."""
    job_ids = job_ids_named(snapshot, find_job(snapshot, name, namespace))
    runs = [run for job_id in job_ids if (run := latest_run(snapshot, job_id, snapshot.at))]
    best = max(runs, key=lambda run: (is_production_run(snapshot, run), run.events[-1].order), default=None)
    return best.job_id if best else job_ids[0]


def split_column(snapshot: Snapshot, name: str, namespace: str | None) -> tuple[str, str | None]:
    """Reads `orders.amount` as a column, if nothing has that whole name."""
    table, _, column = name.rpartition(".")
    try:
        find_place(snapshot, name, None, namespace)
    except AmbiguousError:
        raise
    except NotFoundError:
        with suppress(NotFoundError):
            return (table, column) if table and find_dataset(snapshot, table, namespace) else (name, None)
    return name, None
