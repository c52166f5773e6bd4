"""What is built from a dataset. Call `lineage.parsed_inputs.link_parsed_inputs` before opening the view."""

from collections.abc import Iterable
from functools import partial

from lineage.breadth_first import reachable
from lineage.decisions import is_retired
from lineage.enclosure import jobs_within
from lineage.environments import PRODUCTION
from lineage.flows import flows_from
from lineage.graph import current_outputs
from lineage.identity import environment_of
from lineage.names import Name
from lineage.view import View


def built_from(view: View, dataset: Name) -> list[Name]:
    """Within the dataset's own environment: a developer's copy is no consumer of production."""
    outputs = {flow.output for flow in flows_from(view, dataset)}
    home = environment_of(view, dataset)
    return sorted(each for each in outputs if each and environment_of(view, each) in (home, PRODUCTION))


def with_downstream(view: View, datasets: Iterable[Name]) -> list[Name]:
    """The datasets, then all below them, the nearest first."""
    return reachable(sorted(datasets), partial(built_from, view))


def written_within(view: View, job_id: int) -> set[Name]:
    """What the job writes, itself or through the jobs that run inside it."""
    return {
        dataset
        for member in jobs_within(view, job_id)
        if not is_retired(view, member)
        for dataset in current_outputs(view, member)
    }
