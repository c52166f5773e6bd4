"""Finds the table that a test is about, where it was reported on one that it only refers to."""

from sqlalchemy import bindparam, select

from lineage.facts import Assertion, Role
from lineage.graph.edges import datasets_touched, jobs_touching
from lineage.graph.identity import canonical, ending_with, environment_of
from lineage.ingest.rows import MISFILED_KEY
from lineage.names import Name, name_parts
from lineage.runs.history import latest_run
from lineage.snapshot import Snapshot, cached
from sql.schema import edges

_MISFILING = select(edges.c.job_id).where(
    edges.c.dataset_key == MISFILED_KEY, edges.c.first_seen <= bindparam("at")
)


def tested_table(snapshot: Snapshot, test: Assertion) -> Name:
    """Where no one table fits the name, the test stays where it was reported."""
    filed = canonical(snapshot, test.dataset)
    return _table_named(snapshot, test.tested_name, filed) if test.tested_name else filed


@cached
def misfiling_jobs(snapshot: Snapshot) -> list[int]:
    """Those that have ever reported such a test as failed, which are few."""
    return sorted(snapshot.connection.scalars(_MISFILING, {"at": snapshot.at}))


@cached
def tables_referred_to(snapshot: Snapshot) -> list[Name]:
    jobs = misfiling_jobs(snapshot)
    return sorted(
        {table for job_id in jobs for table in datasets_touched(snapshot, job_id, Role.MAY_FAIL_TESTS)}
    )


@cached
def _table_named(snapshot: Snapshot, name: str, beside: Name) -> Name:
    # A source is named with its source's name in front, which may itself hold underscores.
    tails = [name, *(name[index + 1 :] for index, letter in enumerate(name) if letter == "_")]
    home, place = environment_of(snapshot, beside), name_parts(beside.name)[:-1]
    for tail in tails:
        tables = [
            table
            for table in ending_with(snapshot, tail)
            if table.namespace == beside.namespace
            and table != beside
            and environment_of(snapshot, table) == home
        ]
        if tail == name:
            tables = [table for table in tables if _is_built_by_node(snapshot, table)]
        else:
            schema = name.removesuffix(f"_{tail}")
            tables = [table for table in tables if name_parts(table.name)[-2:-1] in ([schema], place[-1:])]
        nearest = [table for table in tables if name_parts(table.name)[:-1] == place] or tables
        if len(nearest) == 1:
            return nearest[0]
    return beside


def _is_built_by_node(snapshot: Snapshot, table: Name) -> bool:
    runs = (
        latest_run(snapshot, job_id, snapshot.at) for job_id in jobs_touching(snapshot, table, Role.WRITES)
    )
    return any(run and run.traits.is_selectable for run in runs)
