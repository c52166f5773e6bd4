"""Commands that move events in and out of the log."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from collector.cli.options import DEFAULT_DB, ConfigFile, Db, Exit, OwnDb, Url
from collector.cli.sources import Source, local
from lineage.text import counted
from sql.errors import InputError

# A rebuild blocks ingest. Up to this size it ends before senders stop retrying.
QUICK_REBUILD = 10_000


def ingest(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FILE...", help="JSON, JSON Lines, .gz files or folders of them. - is standard input."
        ),
    ] = None,
    namespace: Annotated[
        str | None, typer.Option(help="For dbt's artifacts: the warehouse, such as postgres://host:5432.")
    ] = None,
    job_namespace: Annotated[
        str | None,
        typer.Option(envvar="OPENLINEAGE_NAMESPACE", help="For dbt's artifacts: the namespace of its jobs."),
    ] = None,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Read OpenLineage events, or a dbt target folder. Bad events are reported, and the rest are kept."""
    from collector.cli.importing import Import
    from collector.cli.sinks import LocalSink, RemoteSink
    from lineage.graph.sql_inputs import link_parsed_inputs

    if not paths and sys.stdin.isatty():
        raise InputError("Name a file or a folder to read, or pipe events in.")
    source = Source(url=url, db=db, config=config)
    sink = RemoteSink(source.remote) if url else LocalSink(source.site)
    work = Import(sink, namespace, job_namespace)
    work.read(paths or [Path("-")])
    if not url:
        link_parsed_inputs(source.site.store)
    notes = [f", {sink.duplicates:,} of them already stored"] if sink.duplicates else []
    notes += [f", {sink.ignored:,} of them in ignored environments"] if sink.ignored else []
    notes += [f"; {counted(work.problems, 'problem')}"] if work.problems else []
    print(f"Read {counted(work.taken, 'event')}{''.join(notes)}.")
    raise typer.Exit(Exit.BAD_INPUT if work.problems else Exit.FINE)


def export(db: OwnDb = DEFAULT_DB, config: ConfigFile = None) -> None:
    """Print every stored event, one JSON object per line."""
    from lineage.ingest import log

    for body in log.export(local(db, config).store):
        sys.stdout.buffer.write(body + b"\n")
    sys.stdout.flush()


def rebuild(
    force: Annotated[bool, typer.Option("--force", help="Go ahead beside a running server.")] = False,
    db: OwnDb = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Derive all runs, edges and statuses again from the stored events."""
    from contextlib import nullcontext

    from collector import clock
    from collector.cli.importing import progress_bar
    from collector.store_claims import sole_server
    from lineage.ingest import log
    from lineage.status.refresh import rebuild_statuses
    from sql.members import Duty, replicas_with

    site = local(db, config)
    store, total = site.store, log.count_events(site.store)
    refusal = (
        "It could store no event during the rebuild, and senders would drop them. Stop it, or pass --force."
    )
    may_block = force or total <= QUICK_REBUILD
    if not may_block and (servers := replicas_with(store, Duty.INGEST)):
        raise InputError(f"A server is running on {store} ({', '.join(servers)}). {refusal}")
    with (
        nullcontext() if may_block else sole_server(store, refusal),
        progress_bar() as progress,
    ):
        task = progress.add_task("Rebuilding", total=total)
        count = log.rebuild(store, lambda done: progress.advance(task, done))
    rebuild_statuses(store, site.settings, clock.now())
    print(f"Rebuilt from {counted(count, 'event')}.")


def scrub(db: OwnDb = DEFAULT_DB, config: ConfigFile = None) -> None:
    """Remove the passwords and keys that an earlier release stored."""
    from collector.cli.importing import progress_bar
    from collector.store_claims import sole_server
    from lineage.graph.sql_inputs import link_parsed_inputs
    from lineage.ingest import log
    from monitors.retention import scrubbing
    from sql.members import Duty, replicas_with

    store = local(db, config).store
    refusal = "It could store no event during the scrub, and senders would drop them. Stop it first."
    if servers := replicas_with(store, Duty.INGEST) or replicas_with(store, Duty.API):
        raise InputError(f"A server is running on {store} ({', '.join(servers)}). {refusal}")
    total = log.count_events(store)
    with sole_server(store, refusal), progress_bar() as progress:
        task = progress.add_task("Scrubbing", total=2 * total)
        done = scrubbing.scrub(store, lambda count: progress.advance(task, count))
    link_parsed_inputs(store)
    print(
        f"Removed secrets from {done.events:,} of {counted(total, 'event')}, "
        f"{counted(done.rejected_messages, 'rejected message')} and {counted(done.records, 'other record')}."
    )
    if done.events or done.rejected_messages or done.records:
        print("Earlier backups and exports still hold them. Replace those, and change the passwords.")
