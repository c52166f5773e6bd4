"""What is built from a dataset. Call `lineage.sql_text.link_parsed_inputs` before opening the view."""

from collections.abc import Iterable

from lineage.decisions import is_retired
from lineage.enclosure import enclosers
from lineage.facts import Role
from lineage.graph import current_outputs, jobs_touching, with_nested_jobs
from lineage.names import Name
from lineage.tracing.examination import current_inputs
from lineage.view import View, per_view


@per_view
def built_from(view: View, dataset: Name) -> list[Name]:
    outputs = {
        each for job_id in jobs_touching(view, dataset, Role.READS) for each in current_outputs(view, job_id)
    }
    return sorted(each for each in outputs if dataset in current_inputs(view, each))


def with_downstream(view: View, datasets: Iterable[Name]) -> list[Name]:
    """The datasets, then all below them, the nearest first."""
    found = sorted(set(datasets))
    seen = set(found)
    for dataset in found:
        new = [each for each in built_from(view, dataset) if each not in seen]
        seen.update(new)
        found.extend(new)
    return found


def written_within(view: View, job_id: int) -> set[Name]:
    """What the job writes, itself or through the jobs that run inside it."""
    members = (
        member
        for member in with_nested_jobs(view, [job_id])
        if member == job_id or any(each.job_id == job_id for each in enclosers(view, member, view.at))
    )
    return {
        dataset
        for member in members
        if not is_retired(view, member)
        for dataset in current_outputs(view, member)
    }
