"""Asks a deployment what the command line and the API ask, in process."""

from types import SimpleNamespace

from collector.operations.lineage import Explorer
from lineage.explore.graph import Direction
from monitors.config.source_freshness import SourceChecks
from monitors.contracts.catalog import Catalog


def explorer(deployment, time):
    return Explorer(
        SimpleNamespace(
            sources=SourceChecks(),
            snapshot=lambda *_, **__: deployment.snapshot(time),
            catalog=Catalog(),
            config=deployment.config,
        )
    )


def datasets(deployment, time=99, q=None, limit=50, offset=0):
    return (
        explorer(deployment, time).datasets(q=q, namespace=None, limit=limit, offset=offset, at=None).datasets
    )


def jobs(deployment, time=99, q=None):
    page = explorer(deployment, time).jobs(q=q, namespace=None, limit=100, offset=0, at=None)
    return page.jobs


def job_names(deployment, time=99):
    return [listed.job.name for listed in jobs(deployment, time)]


def runs(deployment, job, time=99):
    return explorer(deployment, time).runs(job=job, namespace=None, limit=50, offset=0, at=None).runs


def graph(deployment, name, time=99, direction="both", depth=10):
    return explorer(deployment, time).graph(
        name=name, job=None, namespace=None, direction=Direction(direction), depth=depth, at=None
    )


def edges(deployment, name, time=99, **options):
    """Each as `source > target`, or with `~` if the job's latest run left it out."""
    answer = graph(deployment, name, time, **options)
    names = {node.id: node.name for node in answer.nodes}
    return {f"{names[e.source]} {'>' if e.current else '~'} {names[e.target]}" for e in answer.edges}


def columns(deployment, name, time=99):
    return explorer(deployment, time).columns(
        name=name, column=None, namespace=None, direction=Direction.BOTH, at=None
    )


def links(column_edges):
    return [
        f"{e.source.dataset.name}.{e.source.column} > {e.target.dataset.name}.{e.target.column}"
        for e in column_edges
    ]


def impact(deployment, name, time=99):
    return explorer(deployment, time).impact(name=name, job=None, column=None, namespace=None, at=None)


def advice(deployment, kind, time=9):
    return [
        problem for problem in explorer(deployment, time).doctor(at=None).findings if problem.kind == kind
    ]


def changes(deployment, name, time=99):
    return [
        (change.kind, change.message)
        for cause in deployment.trace(name, time).causes
        for change in cause.changes
    ]
