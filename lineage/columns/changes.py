"""How a dataset's columns changed over its writers' recent runs."""

from dataclasses import dataclass
from datetime import datetime
from itertools import islice, pairwise

from lineage.columns.layouts import layout_in
from lineage.columns.types import column_differences
from lineage.flows import flows_into
from lineage.graph import outputs_of, production_runs
from lineage.names import Name
from lineage.view import View

RUNS_COMPARED, WRITERS_COMPARED = 40, 3


@dataclass(frozen=True)
class SchemaChange:
    at: datetime
    message: str


def schema_changes(view: View, dataset: Name) -> list[SchemaChange]:
    """Newest first. Writers describe a table differently, so each is compared only with itself."""
    changes = []
    for job_id in list(dict.fromkeys(each.job_id for each in flows_into(view, dataset)))[:WRITERS_COMPARED]:
        runs = islice(production_runs(view, job_id, view.at), RUNS_COMPARED)
        layouts = [
            (run, layout_in(view, run, dataset).columns) for run in runs if dataset in outputs_of(view, run)
        ]
        # Without a catalog dbt lists only the documented columns, and without types.
        for (run, new), (_, old) in pairwise(each for each in layouts if any(each[1].values())):
            if found := column_differences(old, new):
                changes.append(SchemaChange(run.started_at, f"{', '.join(found)}."))
    return sorted(changes, key=lambda each: each.at, reverse=True)
