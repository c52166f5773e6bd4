"""Commands that read the graph and list what is in it."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

import typer

from collector.cli.options import DEFAULT_DB, AsJson, At, ConfigFile, DatasetName, Db, Exit, Namespace, Url
from collector.cli.sources import local, remote

Search = Annotated[str | None, typer.Argument(help="Words that the name must all contain.")]
Limit = Annotated[int, typer.Option(min=1, max=1000)]
Offset = Annotated[int, typer.Option(min=0, max=1_000_000, help="How many to skip.")]
Way = Annotated[Literal["up", "down", "both"], typer.Option("--direction")]
AnyName = Annotated[
    str, typer.Argument(metavar="NAME", help="A dataset, or else a job. Any unambiguous suffix.")
]
IsJob = Annotated[bool, typer.Option("--job", help="Read NAME as a job, even if a dataset has that name.")]
ColumnName = Annotated[str | None, typer.Option("--column", help="One column. DATASET.COLUMN works too.")]


def datasets(
    search: Search = None,
    namespace: Namespace = None,
    limit: Limit = 50,
    offset: Offset = 0,
    at: At = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """List or search the datasets, with their verdicts."""
    from collector.cli.graph_text import print_datasets

    _show(
        _ask("datasets", url, db, config, q=search, namespace=namespace, limit=limit, offset=offset, at=at),
        as_json,
        print_datasets,
    )


def jobs(
    search: Search = None,
    namespace: Namespace = None,
    limit: Limit = 50,
    offset: Offset = 0,
    at: At = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """List or search the jobs, with their latest runs."""
    from collector.cli.graph_text import print_jobs

    _show(
        _ask("jobs", url, db, config, q=search, namespace=namespace, limit=limit, offset=offset, at=at),
        as_json,
        print_jobs,
    )


def runs(
    job: Annotated[str, typer.Argument(help="Its name, or any unambiguous suffix.")],
    namespace: Namespace = None,
    limit: Limit = 50,
    offset: Offset = 0,
    at: At = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """List a job's runs, newest first."""
    from collector.cli.graph_text import print_runs

    _show(
        _ask("runs", url, db, config, job=job, namespace=namespace, limit=limit, offset=offset, at=at),
        as_json,
        print_runs,
    )


def graph(
    name: AnyName,
    is_job: IsJob = False,
    namespace: Namespace = None,
    direction: Way = "both",
    depth: Annotated[int, typer.Option(min=1, help="How many jobs away.")] = 10,
    form: Annotated[Literal["mermaid", "dot", "json"], typer.Option("--format")] = "mermaid",
    at: At = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Print the graph around a dataset or a job, as Mermaid, DOT or JSON."""
    from lineage.exploring.drawing import DRAWINGS
    from lineage.exploring.neighbourhood import Direction

    subject = {"name": None if is_job else name, "job": name if is_job else None, "namespace": namespace}
    answer = _ask("graph", url, db, config, **subject, direction=Direction(direction), depth=depth, at=at)
    _show(answer, as_json or form == "json", lambda each: print(DRAWINGS[form](each), end=""))
    if answer.truncated:
        typer.echo("The graph was cut short. Narrow it with --depth or --direction.", err=True)


def columns(
    dataset: DatasetName,
    column: ColumnName = None,
    namespace: Namespace = None,
    direction: Way = "both",
    at: At = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Show where a dataset's columns come from, and where they go."""
    from collector.cli.graph_text import print_columns
    from lineage.exploring.neighbourhood import Direction

    answer = _ask(
        "columns",
        url,
        db,
        config,
        name=dataset,
        column=column,
        namespace=namespace,
        direction=Direction(direction),
        at=at,
    )
    _show(answer, as_json, print_columns)


def impact(
    name: AnyName,
    is_job: IsJob = False,
    column: ColumnName = None,
    namespace: Namespace = None,
    at: At = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """List everything downstream of a dataset, a column or a job, with owners and consumers."""
    from collector.cli.graph_text import print_impact

    subject = {"name": None if is_job else name, "job": name if is_job else None, "namespace": namespace}
    _show(_ask("impact", url, db, config, **subject, column=column, at=at), as_json, print_impact)


def doctor(
    at: At = None, as_json: AsJson = False, url: Url = None, db: Db = DEFAULT_DB, config: ConfigFile = None
) -> None:
    """Find what makes answers wrong, and print the fix."""
    from collector.cli.graph_text import print_checkup

    answer = _ask("doctor", url, db, config, at=at)
    _show(answer, as_json, print_checkup)
    raise typer.Exit(Exit.FAILING if answer.findings else Exit.FINE)


def _ask(route: str, url: str | None, db: str, config: Path | None, **query: Any) -> Any:
    from collector.exploring import Explorer

    question = getattr(Explorer, route)
    if url:
        return remote(url).get(route, get_type_hints(question)["return"], **query)
    return question(Explorer(local(db, config)), **query)


def _show(answer: Any, as_json: bool, print_text: Callable[[Any], None]) -> None:
    from collector.cli.output import print_json

    (print_json if as_json else print_text)(answer)
