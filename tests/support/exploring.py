"""Asks an estate what the command line and the API ask, in process."""

from types import SimpleNamespace

from collector.exploring import Explorer
from lineage.explore.graph import Direction
from monitors.contracts.catalog import Catalog


def explorer(estate, time):
    return Explorer(
        SimpleNamespace(
            snapshot=lambda *_, **__: estate.snapshot(time), catalog=Catalog(), config=estate.config
        )
    )


def datasets(estate, time=99, q=None, limit=50, offset=0):
    return explorer(estate, time).datasets(q=q, namespace=None, limit=limit, offset=offset, at=None).datasets


def jobs(estate, time=99, q=None):
    page = explorer(estate, time).jobs(q=q, namespace=None, limit=100, offset=0, at=None)
    return page.jobs


def job_names(estate, time=99):
    return [each.job.name for each in jobs(estate, time)]


def runs(estate, job, time=99):
    return explorer(estate, time).runs(job=job, namespace=None, limit=50, offset=0, at=None).runs


def graph(estate, name, time=99, direction="both", depth=10):
    return explorer(estate, time).graph(
        name=name, job=None, namespace=None, direction=Direction(direction), depth=depth, at=None
    )


def edges(estate, name, time=99, **options):
    """Each as `source > target`, or with `~` if the job's latest run left it out."""
    answer = graph(estate, name, time, **options)
    names = {node.id: node.name for node in answer.nodes}
    return {f"{names[e.source]} {'>' if e.current else '~'} {names[e.target]}" for e in answer.edges}


def columns(estate, name, time=99):
    return explorer(estate, time).columns(
        name=name, column=None, namespace=None, direction=Direction.BOTH, at=None
    )


def links(column_edges):
    return [
        f"{e.source.dataset.name}.{e.source.column} > {e.target.dataset.name}.{e.target.column}"
        for e in column_edges
    ]


def impact(estate, name, time=99):
    return explorer(estate, time).impact(name=name, job=None, column=None, namespace=None, at=None)


def advice(estate, kind, time=9):
    return [each for each in explorer(estate, time).doctor(at=None).findings if each.kind == kind]


def changes(estate, name, time=99):
    return [(each.kind, each.message) for cause in estate.trace(name, time).causes for each in cause.changes]
