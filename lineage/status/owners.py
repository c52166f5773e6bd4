"""Who looks after a job or a dataset."""

from lineage.attempts import Run
from lineage.graph.identity import declarations_for, spellings
from lineage.graph.projects import owner_by_project
from lineage.names import Name
from lineage.runs.history import latest_run
from lineage.schedules.sources import declared_job
from lineage.snapshot import Snapshot
from lineage.status.writers import last_write, latest_attempt


def dataset_owner(snapshot: Snapshot, dataset: Name) -> str | None:
    """From the config, or else from its project, or else from the dataset's own ownership facet."""
    build = last_write(snapshot, dataset)
    reported = (
        use.owner
        for use in (build.run.outputs if build else ())
        if use.dataset in spellings(snapshot, dataset)
    )
    declared = (entry.owner for entry in declarations_for(snapshot, dataset))
    return next(filter(None, (*declared, owner_by_project(snapshot, dataset), *reported)), None)


def job_owner(snapshot: Snapshot, job_id: int, run: Run | None, dataset: Name | None) -> str | None:
    """The job's own owner, else the dataset's, else that of the nearest job around it."""
    run = run or latest_run(snapshot, job_id, snapshot.at)
    family = [run, *run.ancestors] if run else []

    def owner_of(member_id: int, member: Run | None) -> str | None:
        configured = declared_job(snapshot, member_id).owner
        return configured or (member and member.latest(lambda event: event.spec.owner)) or None

    outer = (owner_of(ancestor.job_id, ancestor) for ancestor in family[1:])
    return (
        owner_of(job_id, run)
        or (dataset and dataset_owner(snapshot, dataset))
        or next(filter(None, outer), None)
    )


def responsible_for(snapshot: Snapshot, dataset: Name) -> str | None:
    """The dataset's owner, or else its writer's."""
    build = last_write(snapshot, dataset) or latest_attempt(snapshot, dataset, snapshot.at)
    return dataset_owner(snapshot, dataset) or (
        job_owner(snapshot, build.run.job_id, build.run, None) if build else None
    )


def runbook_of(snapshot: Snapshot, dataset: Name) -> str | None:
    return next(
        (declared.runbook for declared in declarations_for(snapshot, dataset) if declared.runbook), None
    )


def owner_names(*owners: str | None) -> list[str]:
    """One owner may be several names with commas between them."""
    names = (name.strip() for owner in owners if owner for name in owner.split(","))
    return list(dict.fromkeys(filter(None, names)))
