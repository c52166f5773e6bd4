"""Commands on lineage: statuses and their root causes, overrides, lists and the graph."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from collector import clock
from collector.cli.options import AtOption, DatasetName, Exit, Namespace, Reason
from collector.cli.output import print_json
from collector.cli.source import Source, user, with_source
from collector.operations.statuses import DatasetStatus, JobStatus, RunStatus

if TYPE_CHECKING:
    from lineage.names import Name

TRACE_EXITS = {"broken": Exit.FAILING, "unknown": Exit.CANNOT_TELL}
ETA_EXITS = {"late": Exit.FAILING, "unknown": Exit.CANNOT_TELL}

SearchWords = Annotated[str | None, typer.Argument(help="Words that the name must all contain.")]
OwnerOption = Annotated[str | None, typer.Option("--owner", help="Only those with this owner.")]
PageSize = Annotated[int, typer.Option(min=1, max=1000)]
Skip = Annotated[int, typer.Option(min=0, max=1_000_000, help="How many to skip.")]
DirectionOption = Annotated[Literal["up", "down", "both"], typer.Option("--direction")]
AnyName = Annotated[
    str, typer.Argument(metavar="NAME", help="A dataset, or else a job. Any unambiguous suffix.")
]
IsJob = Annotated[bool, typer.Option("--job", help="Read NAME as a job, even if a dataset has that name.")]
ColumnOption = Annotated[str | None, typer.Option("--column", help="One column. DATASET.COLUMN works too.")]


@with_source
def trace(
    source: Source,
    dataset: DatasetName,
    job: Annotated[bool, typer.Option("--job", help="Read the name as a job's.")] = False,
    namespace: Namespace = None,
    at: AtOption = None,
) -> None:
    """Show the status of a dataset or a job, the root cause if it is not healthy, and what to rerun."""
    from collector.cli.lineage_output import print_trace
    from collector.operations.lineage import Tracer

    answer = source.call(Tracer.trace, None if job else dataset, namespace, at, dataset if job else None)
    source.show(answer, print_trace)
    raise typer.Exit(TRACE_EXITS.get(answer.status, Exit.FINE))


@with_source
def eta(source: Source, dataset: DatasetName, namespace: Namespace = None, at: AtOption = None) -> None:
    """Forecast when a table will be ready, and show the jobs that delay it."""
    from collector.cli.lineage_output import print_eta
    from collector.operations.lineage import Tracer

    answer = source.call(Tracer.eta, dataset, namespace, at)
    source.show(answer, print_eta)
    raise typer.Exit(ETA_EXITS.get(answer.status, Exit.FINE))


@with_source
def missed(source: Source, at: AtOption = None) -> None:
    """List the runs that were due and never started."""
    from collector.cli.lineage_output import print_missed
    from collector.operations.lineage import Tracer

    answer = source.call(Tracer.missed, at)
    source.show(answer, lambda _: print_missed(answer, at or clock.now(), source.caution()))
    raise typer.Exit(Exit.FAILING if answer.missed else Exit.FINE)


@with_source
def accept(
    source: Source,
    name: Annotated[
        str, typer.Argument(metavar="JOB_OR_DATASET", help="The job at fault, or a dataset with one cause.")
    ],
    reason: Reason,
    check: Annotated[str | None, typer.Option(help="Accept this failing check of the dataset.")] = None,
    interval: Annotated[
        str | None, typer.Option(metavar="START", help="Accept only this data interval. Its day will do.")
    ] = None,
    namespace: Namespace = None,
) -> None:
    """Dismiss a root cause, as when the data is fine and only an event was lost."""
    from collector.operations.lineage import Tracer

    decision = source.call(
        Tracer.accept,
        name=_full_name(name, namespace),
        check=check,
        interval=interval,
        reason=reason,
        by=user(),
    )
    subject = decision.job or f"the {decision.check} check on {decision.dataset}"
    interval = f" for {decision.interval.isoformat()}" if decision.interval else ""
    source.confirm(decision, f"Accepted {subject}{interval}. A new failure will count again.")


@with_source
def retire(
    source: Source,
    job: Annotated[
        str, typer.Argument(help="Its name, or any unambiguous suffix. A DAG takes its tasks with it.")
    ],
    reason: Reason = "retired",
    namespace: Namespace = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take its retirement back.")] = False,
) -> None:
    """Stop expecting a job that has been removed."""
    from collector.operations.lineage import Tracer

    if undo:
        decision = source.call(Tracer.unretire, _full_name(job, namespace), reason, user())
        source.confirm(decision, f"{decision.job} is in service again.")
        return
    decision = source.call(Tracer.retire, _full_name(job, namespace), reason, user())
    source.confirm(decision, f"Retired {decision.job}. It is back in service if it runs again.")


@with_source
def datasets(
    source: Source,
    search: SearchWords = None,
    status: Annotated[DatasetStatus | None, typer.Option(help="Only those with this status.")] = None,
    owner: OwnerOption = None,
    namespace: Namespace = None,
    limit: PageSize = 50,
    offset: Skip = 0,
    at: AtOption = None,
) -> None:
    """List or search the datasets, with their statuses."""
    from collector.cli.lineage_output import print_datasets
    from collector.operations.lineage import Explorer

    answer = source.call(
        Explorer.datasets,
        q=search,
        owner=owner,
        namespace=namespace,
        status=status,
        limit=limit,
        offset=offset,
        at=at,
    )
    source.show(answer, lambda _: print_datasets(answer, source.caution()))


@with_source
def jobs(
    source: Source,
    search: SearchWords = None,
    status: Annotated[
        JobStatus | None, typer.Option(help="Missed, retired, or how its last turn went.")
    ] = None,
    owner: OwnerOption = None,
    namespace: Namespace = None,
    limit: PageSize = 50,
    offset: Skip = 0,
    at: AtOption = None,
) -> None:
    """List or search the jobs, with their latest runs."""
    from collector.cli.lineage_output import print_jobs
    from collector.operations.lineage import Explorer

    answer = source.call(
        Explorer.jobs,
        q=search,
        owner=owner,
        namespace=namespace,
        status=status,
        limit=limit,
        offset=offset,
        at=at,
    )
    source.show(answer, lambda _: print_jobs(answer, source.caution()))


@with_source
def runs(
    source: Source,
    job: Annotated[str, typer.Argument(help="Its name, or any unambiguous suffix.")],
    status: Annotated[RunStatus | None, typer.Option(help="Only those with this outcome.")] = None,
    namespace: Namespace = None,
    limit: PageSize = 50,
    offset: Skip = 0,
    at: AtOption = None,
) -> None:
    """List a job's runs, newest first."""
    from collector.cli.lineage_output import print_runs
    from collector.operations.lineage import Explorer

    answer = source.call(
        Explorer.runs, job=job, namespace=namespace, status=status, limit=limit, offset=offset, at=at
    )
    source.show(answer, print_runs)


@with_source
def graph(
    source: Source,
    name: AnyName,
    is_job: IsJob = False,
    namespace: Namespace = None,
    direction: DirectionOption = "both",
    depth: Annotated[int, typer.Option(min=1, help="How many jobs away.")] = 10,
    form: Annotated[Literal["mermaid", "dot", "json"], typer.Option("--format")] = "mermaid",
    at: AtOption = None,
) -> None:
    """Print the graph around a dataset or a job, as Mermaid, DOT or JSON."""
    from collector.operations.lineage import Explorer
    from lineage.explore.graph import DRAWINGS, Direction

    dataset, job = (None, name) if is_job else (name, None)
    answer = source.call(
        Explorer.graph,
        name=dataset,
        job=job,
        namespace=namespace,
        direction=Direction(direction),
        depth=depth,
        at=at,
    )
    source.show(answer, print_json if form == "json" else lambda _: print(DRAWINGS[form](answer), end=""))
    if answer.truncated:
        typer.echo("The graph was cut short. Narrow it with --depth or --direction.", err=True)


@with_source
def columns(
    source: Source,
    dataset: DatasetName,
    column: ColumnOption = None,
    namespace: Namespace = None,
    direction: DirectionOption = "both",
    at: AtOption = None,
) -> None:
    """Show where a dataset's columns come from, and where they go."""
    from collector.cli.lineage_output import print_columns
    from collector.operations.lineage import Explorer
    from lineage.explore.graph import Direction

    answer = source.call(
        Explorer.columns,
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
    column: ColumnOption = None,
    namespace: Namespace = None,
    at: AtOption = None,
) -> None:
    """List everything downstream of a dataset, a column or a job, with owners and consumers."""
    from collector.cli.lineage_output import print_impact
    from collector.operations.lineage import Explorer

    dataset, job = (None, name) if is_job else (name, None)
    answer = source.call(Explorer.impact, name=dataset, job=job, namespace=namespace, column=column, at=at)
    source.show(answer, print_impact)


@with_source
def doctor(source: Source, at: AtOption = None) -> None:
    """Find what makes answers wrong, and print the fix."""
    from collector.cli.lineage_output import print_checkup
    from collector.operations.lineage import Explorer

    answer = source.call(Explorer.doctor, at=at)
    source.show(answer, lambda _: print_checkup(answer, source.caution()))
    raise typer.Exit(Exit.FAILING if answer.findings else Exit.FINE)


def _full_name(name: str, namespace: str | None) -> "Name | str":
    from lineage.names import Name

    return Name(namespace, name) if namespace else name
