"""Commands that say what is wrong."""

from pathlib import Path
from typing import Annotated

import typer

from collector.cli.options import DEFAULT_DB, AsJson, At, ConfigFile, DatasetName, Db, Exit, Namespace, Url
from collector.cli.sources import local, remote
from lineage.text import counted

TRACE_EXITS = {"broken": Exit.FAILING, "unknown": Exit.CANNOT_TELL}
TABLES_LISTED = 8


def trace(
    dataset: DatasetName,
    namespace: Namespace = None,
    at: At = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Say whether a dataset is sound, which hop is at fault, and what to rerun."""
    from collector.cli.output import print_json
    from collector.cli.trace_tree import print_trace
    from lineage.tracing.answers import Trace

    if url:
        answer = remote(url).get("trace", Trace, name=dataset, namespace=namespace, at=at)
    else:
        answer = local(db, config).trace(dataset, namespace, at)
    print_json(answer) if as_json else print_trace(answer)
    raise typer.Exit(TRACE_EXITS.get(answer.status, Exit.FINE))


def missed(
    at: At = None, as_json: AsJson = False, url: Url = None, db: Db = DEFAULT_DB, config: ConfigFile = None
) -> None:
    """List the runs that were due and never started."""
    from collector import clock
    from collector.cli.output import print_json, say, when
    from collector.cli.trace_tree import print_overruns
    from lineage.tracing.answers import MissedJobs

    answer = remote(url).get("missed", MissedJobs, at=at) if url else local(db, config).missed(at)
    if as_json:
        print_json(answer)
    elif not answer.missed:
        say("No run is missing.", _caution(url, db, config))
    for each in [] if as_json else answer.missed:
        say(("MISSED", "bold red"), "  ", (each.job.name, "bold"), (f"  {each.job.namespace}", "dim"))
        say(
            ("  due       ", "dim"),
            f"{when(each.due_at, at or clock.now())}; {counted(each.count, 'run')} missed",
        )
        say(("  schedule  ", "dim"), f"{each.schedule} ({each.source})")
        names = [dataset.name for dataset in each.datasets]
        names[TABLES_LISTED:] = (
            [f"and {len(names) - TABLES_LISTED} more"] if len(names) > TABLES_LISTED else []
        )
        for index, name in enumerate(names):
            say(("            " if index else "  stale     ", "dim"), name)
    print_overruns([] if as_json else answer.overrunning, at or clock.now())
    raise typer.Exit(Exit.FAILING if answer.missed else Exit.FINE)


def incidents(
    resolved: Annotated[bool, typer.Option("--all", help="Include resolved incidents.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=1000)] = 100,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """List the incidents that the server has opened, and any alert that it could not deliver."""
    from collector.cli.incident_text import print_summary
    from collector.cli.output import print_json, say
    from monitors.incidents.listing import IncidentList, list_incidents

    if url:
        answer = remote(url).get("incidents", IncidentList, resolved=resolved, limit=limit)
    else:
        with local(db, config).store.read() as connection:
            answer = list_incidents(connection, include_resolved=resolved, limit=limit)
    if as_json:
        print_json(answer)
    elif not answer.incidents:
        say(
            "No incident is open. Incidents are opened by a running `hopwatch serve`.",
            _caution(url, db, config),
        )
    for each in [] if as_json else answer.incidents:
        print_summary(each)
    raise typer.Exit(
        Exit.FAILING if any(each.resolved_at is None for each in answer.incidents) else Exit.FINE
    )


def _caution(url: str | None, db: str, config: Path | None) -> str:
    """An all-clear from the wrong store is worse than none."""
    from lineage import log

    store = None if url else local(db, config).store
    return f" But {store} holds no events at all: check --db." if store and log.is_empty(store) else ""
