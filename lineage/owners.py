"""Who looks after a job or a dataset."""

from lineage.history import ancestors, latest_run
from lineage.identity import declarations_for, spellings
from lineage.names import Name
from lineage.runs import Run
from lineage.schedules.sources import declared_jobs
from lineage.tracing.writers import latest_build
from lineage.view import View


def dataset_owner(view: View, dataset: Name) -> str | None:
    """From the config, or else from the dataset's own ownership facet."""
    build = latest_build(view, dataset, view.at)
    reported = (
        use.owner for use in (build.run.outputs if build else ()) if use.dataset in spellings(view, dataset)
    )
    return next(filter(None, (*(each.owner for each in declarations_for(view, dataset)), *reported)), None)


def job_owner(view: View, job_id: int, run: Run | None, dataset: Name | None) -> str | None:
    """The job's own owner, else the dataset's, else that of the nearest job around it."""
    run = run or latest_run(view, job_id, view.at)
    family = [run, *ancestors(view, run)] if run else []
    declared = declared_jobs(view)

    def owner_of(member_id: int, member: Run | None) -> str | None:
        configured = declared[member_id][1].owner if member_id in declared else None
        return configured or (member and member.latest(lambda event: event.shape.owner)) or None

    outer = (owner_of(each.job_id, each) for each in family[1:])
    return (
        owner_of(job_id, run) or (dataset and dataset_owner(view, dataset)) or next(filter(None, outer), None)
    )


def responsible_for(view: View, dataset: Name) -> str | None:
    """The dataset's owner, or else its writer's."""
    build = latest_build(view, dataset, view.at)
    return dataset_owner(view, dataset) or (
        job_owner(view, build.run.job_id, build.run, None) if build else None
    )
