"""What a typed name means, where it may be a dataset, a job or a column."""

from contextlib import suppress

from lineage.exploring.neighbourhood import Place
from lineage.graph import is_production_run
from lineage.history import latest_run
from lineage.lookup import find_dataset, find_job, job_ids_named
from lineage.names import Name
from lineage.view import View
from sql.errors import AmbiguousError, InputError, NotFoundError


def known_dataset(view: View, name: str, namespace: str | None = None) -> Name | None:
    """None if nothing has that name. One that several have is still an error."""
    try:
        return find_dataset(view, name, namespace)
    except AmbiguousError:
        raise
    except NotFoundError:
        return None


def dataset_not_job(view: View, name: str, namespace: str | None) -> Name:
    """An alert names the job first, so that is what people try."""
    try:
        return find_dataset(view, name, namespace)
    except AmbiguousError:
        raise
    except NotFoundError as error:
        hint = ""
        with suppress(NotFoundError):
            job = find_job(view, name, namespace)
            hint = f"\n{job.name} is a job: `hopwatch runs` lists its runs, and `hopwatch impact` its tables."
        raise NotFoundError(f"{error}{hint}") from None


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
