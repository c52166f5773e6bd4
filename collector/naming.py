"""What a typed name means, where it may be a dataset, a job or a column."""

from contextlib import suppress

from lineage.exploring.neighbourhood import Place
from lineage.graph import is_production_run
from lineage.history import latest_run
from lineage.instants import format_instant
from lineage.lookup import find_dataset, find_job, job_ids_named
from lineage.names import Name
from lineage.view import View
from monitors.checks.history import ResultFilter, stored_results
from monitors.checks.results import CheckResult
from sql.errors import AmbiguousError, InputError, NotFoundError

# Database, schema and table.
MOST_STEPS = 3


def known_dataset(view: View, name: str, namespace: str | None = None) -> Name | None:
    """None if nothing has that name. One that several have is still an error."""
    try:
        return find_dataset(view, name, namespace)
    except AmbiguousError:
        raise
    except NotFoundError:
        return None


def dataset_asked_about(view: View, name: str, namespace: str | None) -> Name:
    """People follow alerts, which name the job first, and may outlive the table."""
    try:
        return find_dataset(view, name, namespace)
    except AmbiguousError:
        raise
    except NotFoundError as error:
        if last := _last_result(view, name):
            raise NotFoundError(
                f"{last.dataset} is no longer monitored: it was dropped, or this config leaves it out, and "
                f"no event names it.\nIts last result was {last.status} for {last.check}, at "
                f"{format_instant(last.evaluated_at)}: {last.message}"
            ) from None
        hint = ""
        with suppress(NotFoundError):
            job = find_job(view, name, namespace)
            hint = f"\n{job.name} is a job: `hopwatch runs` lists its runs, and `hopwatch impact` its tables."
        raise NotFoundError(f"{error}{hint}") from None


def _last_result(view: View, name: str) -> CheckResult | None:
    """Results are filed under the config's name for a table, which may leave out the leading steps."""
    steps = name.split(".")[-MOST_STEPS:]
    wanted = (
        ResultFilter(dataset=".".join(steps[start:]), limit=1, before=None) for start in range(len(steps))
    )
    found = (result for each in wanted for result in stored_results(view.connection, each).results)
    last = next(found, None)
    return None if last is None or known_dataset(view, last.dataset) else last


def find_place(view: View, name: str | None, job: str | None, namespace: str | None) -> Place:
    """A name is a dataset's, or failing that a job's."""
    if job:
        return job_id_named(view, job, namespace)
    if not name:
        raise InputError("Name a dataset or a job.")
    try:
        return find_dataset(view, name, namespace)
    except AmbiguousError:
        raise
    except NotFoundError:
        with suppress(NotFoundError):
            return job_id_named(view, name, namespace)
        raise


def job_id_named(view: View, name: str, namespace: str | None) -> int:
    """Of several jobs with one name, the one that runs in production."""
    job_ids = job_ids_named(view, find_job(view, name, namespace))
    runs = [run for job_id in job_ids if (run := latest_run(view, job_id, view.at))]
    best = max(runs, key=lambda run: (is_production_run(view, run), run.events[-1].order), default=None)
    return best.job_id if best else job_ids[0]


def split_column(view: View, name: str, namespace: str | None) -> tuple[str, str | None]:
    """Reads `orders.amount` as a column, if nothing has that whole name."""
    table, _, column = name.rpartition(".")
    try:
        find_place(view, name, None, namespace)
    except AmbiguousError:
        raise
    except NotFoundError:
        with suppress(NotFoundError):
            return (table, column) if table and find_dataset(view, table, namespace) else (name, None)
    return name, None
