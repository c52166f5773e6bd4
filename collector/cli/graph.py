"""Commands that read the graph and list what is in it."""

from typing import Annotated, Any, Literal, get_type_hints

import typer

from collector.cli.options import At, DatasetName, Exit, Namespace
from collector.cli.sources import Source, with_source
from collector.statuses import DatasetStatus, JobStatus, RunStatus

Search = Annotated[str | None, typer.Argument(help="Words that the name must all contain.")]
Limit = Annotated[int, typer.Option(min=1, max=1000)]
Offset = Annotated[int, typer.Option(min=0, max=1_000_000, help="How many to skip.")]
Way = Annotated[Literal["up", "down", "both"], typer.Option("--direction")]
AnyName = Annotated[
    str, typer.Argument(metavar="NAME", help="A dataset, or else a job. Any unambiguous suffix.")
]
IsJob = Annotated[bool, typer.Option("--job", help="Read NAME as a job, even if a dataset has that name.")]
ColumnName = Annotated[str | None, typer.Option("--column", help="One column. DATASET.COLUMN works too.")]


@with_source
def datasets(
    source: Source,
    search: Search = None,
    status: Annotated[DatasetStatus | None, typer.Option(help="Only those with this verdict.")] = None,
    namespace: Namespace = None,
    limit: Limit = 50,
    offset: Offset = 0,
    at: At = None,
) -> None:
    """List or search the datasets, with their verdicts."""
    from collector.cli.graph_text import print_datasets

    answer = _ask(
        source, "datasets", q=search, namespace=namespace, status=status, limit=limit, offset=offset, at=at
    )
    source.show(answer, lambda each: print_datasets(each, source.caution()))


@with_source
def jobs(
    source: Source,
    search: Search = None,
    status: Annotated[
        JobStatus | None, typer.Option(help="Missed, retired, or how the latest run went.")
    ] = None,
    namespace: Namespace = None,
    limit: Limit = 50,
    offset: Offset = 0,
    at: At = None,
) -> None:
    """List or search the jobs, with their latest runs."""
    from collector.cli.graph_text import print_jobs

    answer = _ask(
        source, "jobs", q=search, namespace=namespace, status=status, limit=limit, offset=offset, at=at
    )
    source.show(answer, lambda each: print_jobs(each, source.caution()))


@with_source
def runs(
    source: Source,
    job: Annotated[str, typer.Argument(help="Its name, or any unambiguous suffix.")],
    status: Annotated[RunStatus | None, typer.Option(help="Only those with this outcome.")] = None,
    namespace: Namespace = None,
    limit: Limit = 50,
    offset: Offset = 0,
    at: At = None,
) -> None:
    """List a job's runs, newest first."""
    from collector.cli.graph_text import print_runs

    answer = _ask(
        source, "runs", job=job, namespace=namespace, status=status, limit=limit, offset=offset, at=at
    )
    source.show(answer, print_runs)


@with_source
def graph(
    source: Source,
    name: AnyName,
    is_job: IsJob = False,
    namespace: Namespace = None,
    direction: Way = "both",
    depth: Annotated[int, typer.Option(min=1, help="How many jobs away.")] = 10,
    form: Annotated[Literal["mermaid", "dot", "json"], typer.Option("--format")] = "mermaid",
    at: At = None,
) -> None:
    """Print the graph around a dataset or a job, as Mermaid, DOT or JSON."""
    from collector.cli.output import print_json
    from lineage.explore.graph import DRAWINGS, Direction

    subject = {"name": None if is_job else name, "job": name if is_job else None, "namespace": namespace}
    answer = _ask(source, "graph", **subject, direction=Direction(direction), depth=depth, at=at)
    source.show(answer, print_json if form == "json" else lambda each: print(DRAWINGS[form](each), end=""))
    if answer.truncated:
        typer.echo("The graph was cut short. Narrow it with --depth or --direction.", err=True)


@with_source
def columns(
    source: Source,
    dataset: DatasetName,
    column: ColumnName = None,
    namespace: Namespace = None,
    direction: Way = "both",
    at: At = None,
) -> None:
    """Show where a dataset's columns come from, and where they go."""
    from collector.cli.graph_text import print_columns
    from lineage.explore.graph import Direction

    answer = _ask(
        source,
        "columns",
        name=dataset,
        column=column,
        namespace=namespace,
        direction=Direction(direction),
        at=at,
    )
    source.show(answer, print_columns)


@with_source
def impact(
    source: Source,
    name: AnyName,
    is_job: IsJob = False,
    column: ColumnName = None,
    namespace: Namespace = None,
    at: At = None,
) -> None:
    """List everything downstream of a dataset, a column or a job, with owners and consumers."""
    from collector.cli.graph_text import print_impact

    subject = {"name": None if is_job else name, "job": name if is_job else None, "namespace": namespace}
    answer = _ask(source, "impact", **subject, column=column, at=at)
    source.show(answer, print_impact)


@with_source
def doctor(source: Source, at: At = None) -> None:
    """Find what makes answers wrong, and print the fix."""
    from collector.cli.graph_text import print_checkup

    answer = _ask(source, "doctor", at=at)
    source.show(answer, lambda each: print_checkup(each, source.caution()))
    raise typer.Exit(Exit.FAILING if answer.findings else Exit.FINE)


def _ask(source: Source, route: str, **query: Any) -> Any:
    from collector.exploring import Explorer

    question = getattr(Explorer, route)
    if source.url:
        return source.remote.get(route, get_type_hints(question)["return"], **query)
    return question(Explorer(source.site), **query)
