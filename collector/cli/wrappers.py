"""Commands that run another command, and report it."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from collector import clock
from collector.cli.options import DEFAULT_DB, ConfigFile, Db
from collector.cli.source import Source
from sql.errors import InputError

if TYPE_CHECKING:
    from collector.wrappers.outbox import Outbox

NO_SERVER = "No server is named, so this run is stored in ./hopwatch.db. Set HOPWATCH_URL to report it."

# For typer, so that it leaves the other command's options alone.
PASSING = {"dbt": {"ignore_unknown_options": True}, "run": {"allow_interspersed_args": False}}

Server = Annotated[
    str | None,
    typer.Option(
        "--url", envvar=["HOPWATCH_URL", "OPENLINEAGE_URL"], metavar="URL", help="The server to report to."
    ),
]


def dbt(
    arguments: Annotated[
        list[str], typer.Argument(metavar="ARGS...", help="For dbt, such as: build -s orders")
    ],
    namespace: Annotated[
        str | None, typer.Option(help="The warehouse, such as postgres://host:5432. Default: by the profile.")
    ] = None,
    job_namespace: Annotated[
        str, typer.Option(envvar="OPENLINEAGE_NAMESPACE", help="Of dbt's jobs.")
    ] = "dbt",
    url: Server = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Run the dbt on the PATH, and report its start, its results and its exit. The exit code is dbt's."""
    from collector.wrappers.dbt import run_dbt

    raise typer.Exit(
        run_dbt(arguments, namespace, job_namespace, _outbox(Source(url=url, db=db, config=config)))
    )


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    job: Annotated[str, typer.Option(metavar="NAME", help="The job that this is a run of.")],
    outputs: Annotated[
        list[str] | None,
        typer.Option("--output", metavar="TABLE", help="A table that it writes. Repeatable."),
    ] = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="TABLE", help="A table that it reads. Repeatable.")
    ] = None,
    namespace: Annotated[str, typer.Option(help="The job's namespace.")] = "cron",
    url: Server = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Run any command, and report it as a run of a job. The exit code is the command's."""
    from collector.wrappers.jobs import run_job
    from lineage.names import Name

    if not (job.strip() and namespace.strip()):
        raise InputError("--job and --namespace need a name. Is a variable unset?")
    outbox = _outbox(Source(url=url, db=db, config=config))
    raise typer.Exit(run_job(command, Name(namespace, job), inputs or (), outputs or (), outbox))


def _outbox(source: Source) -> "Outbox":
    from collector.wrappers.outbox import Outbox, folder_for

    if not source.url and source.db == DEFAULT_DB:
        print(f"hopwatch: {NO_SERVER}", file=sys.stderr)
    # A relative store is another one in each folder.
    destination = source.url or (f"{Path.cwd()} {source.db}" if source.db == DEFAULT_DB else source.db)
    return Outbox(folder_for(destination, os.environ), lambda events: _send(source, events))


def _send(source: Source, events: list[bytes]) -> None:
    from collector.operations.client import Remote

    if source.url:
        token = (
            os.environ.get("HOPWATCH_TOKEN", "").strip() or os.environ.get("OPENLINEAGE_API_KEY", "").strip()
        )
        body = b"[" + b",".join(events) + b"]"
        answer = Remote(source.url, token).request(
            "POST", "/api/v1/lineage/batch", dict[str, Any], content=body
        )
        # Sending these again would not help.
        for failed in answer.get("failed_events", ())[:1]:
            typer.echo(f"hopwatch: The server refused a part of the report: {failed['reason']}", err=True)
        return
    from lineage.ingest import log
    from lineage.ingest.parse import EnvironmentFilter, entry_from_bytes

    entries = (entry_from_bytes(event, clock.now()) for event in events)
    log.append(source.app.store, EnvironmentFilter(source.app.settings.environments).kept(entries))
