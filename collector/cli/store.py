"""Commands that fill, export, rebuild, prune, back up and restore the store."""

import sys
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from collector import clock
from collector.cli.options import DEFAULT_DB, AsJson, ConfigFile, Db, Exit, OwnDb, Url
from collector.cli.output import print_json
from collector.cli.source import Source, open_app
from collector.server.startup import settle_imports
from lineage.text import counted
from lineage.timestamps import format_timestamp
from sql.errors import InputError

if TYPE_CHECKING:
    from sql.backup import End

# A rebuild blocks ingest. Up to this size it ends before senders stop retrying.
QUICK_REBUILD = 10_000

STREAM = Path("-")
COUNTED = {"events": "event", "observations": "observation", "incidents": "incident"}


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
    from collector.cli.importer import Import
    from lineage.graph.sql_inputs import link_parsed_inputs

    if not paths and sys.stdin.isatty():
        raise InputError("Name a file or a folder to read, or pipe events in.")
    source = Source(url=url, db=db, config=config)
    work = Import(source, namespace, job_namespace)
    work.read(paths or [STREAM])
    if not url:
        source.app.record()
        link_parsed_inputs(source.app.store)
    notes = [f", {work.duplicates:,} of them already stored"] if work.duplicates else []
    notes += [f", {work.ignored:,} of them in ignored environments"] if work.ignored else []
    notes += [f"; {counted(work.problems, 'problem')}"] if work.problems else []
    print(f"Read {counted(work.taken, 'event')}{''.join(notes)}.")
    raise typer.Exit(Exit.BAD_INPUT if work.problems else Exit.FINE)


def export(db: OwnDb = DEFAULT_DB, config: ConfigFile = None) -> None:
    """Print every stored event, one JSON object per line."""
    from lineage.ingest import log

    for body in log.export(open_app(db, config).store):
        sys.stdout.buffer.write(body + b"\n")
    sys.stdout.flush()


def rebuild(
    force: Annotated[bool, typer.Option("--force", help="Go ahead beside a running server.")] = False,
    db: OwnDb = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Derive all runs, edges and statuses again from the stored events."""

    from collector.cli.importer import progress_bar
    from collector.replicas import sole_server
    from lineage.indexes import rebuild_statuses
    from lineage.ingest import log
    from sql.members import Duty, replicas_with

    app = open_app(db, config)
    store, total = app.store, log.count_events(app.store)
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
    app.record()
    rebuild_statuses(store, app.settings, clock.now())
    print(f"Rebuilt from {counted(count, 'event')}.")


def scrub(db: OwnDb = DEFAULT_DB, config: ConfigFile = None) -> None:
    """Remove the passwords and keys that an earlier release stored."""
    from collector.cli.importer import progress_bar
    from collector.replicas import sole_server
    from lineage.graph.sql_inputs import link_parsed_inputs
    from lineage.ingest import log
    from monitors.scrub import scrub_secrets
    from sql.members import Duty, replicas_with

    app = open_app(db, config)
    store = app.store
    refusal = "It could store no event during the scrub, and senders would drop them. Stop it first."
    if servers := replicas_with(store, Duty.INGEST) or replicas_with(store, Duty.API):
        raise InputError(f"A server is running on {store} ({', '.join(servers)}). {refusal}")
    total = log.count_events(store)
    with sole_server(store, refusal), progress_bar() as progress:
        task = progress.add_task("Scrubbing", total=2 * total)
        done = scrub_secrets(store, lambda count: progress.advance(task, count))
    app.record()
    link_parsed_inputs(store)
    print(
        f"Removed secrets from {done.events:,} of {counted(total, 'event')}, "
        f"{counted(done.rejected_messages, 'rejected message')} and {counted(done.records, 'other record')}."
    )
    if done.events or done.rejected_messages or done.records:
        print("Earlier backups and exports still hold them. Replace those, and change the passwords.")


def prune(
    keep: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="How long to keep events. Default: retention.events."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would be deleted.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Go ahead with a config that is not the server's.")
    ] = False,
    as_json: AsJson = False,
    db: OwnDb = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Delete what is past its retention limit, except what a status depends on."""
    from pydantic import ValidationError

    from collector.app import App, config_path, read_config
    from collector.replicas import differing_sections
    from monitors import retention
    from monitors.config.sections import RetentionConfig
    from monitors.validation import reason_of
    from sql.store import open_store

    settle_imports()
    loaded, store = read_config(config), open_store(db)
    if not force and (sections := differing_sections(store, loaded)):
        path = config_path(config)
        ours = f"The config {path}" if path else "No config was given, and the default one"
        raise InputError(
            f"{ours} differs from the server's in {', '.join(sections)}, so nothing was deleted: it could "
            "take runs that the server's statuses depend on.\n"
            "Pass the server's file with --config. If you have changed that file, run `hopwatch reload` or "
            "start the server with it first, or pass --force."
        )
    app = App(store, loaded)
    try:
        limits = RetentionConfig.model_validate(
            dict(app.config.retention) | ({"events": keep} if keep else {})
        )
    except ValidationError as error:
        raise InputError(f"--keep: {reason_of(error.errors()[0])}") from None
    if limits.every is None:
        raise InputError("No limit is set. Pass --keep 90d, or add a `retention` section to the config.")
    if not dry_run:
        app.record()
    deleted = retention.prune(app.store, app.settings, app.monitors, limits, clock.now(), dry_run=dry_run)
    if as_json:
        return print_json(deleted)
    counts = [counted(getattr(deleted, kind), kind[:-1].replace("_", " ")) for kind, limit in limits if limit]
    print(f"{'Would delete' if dry_run else 'Deleted'} {', '.join(counts)}.")
    if deleted.events_kept:
        print(f"Kept {counted(deleted.events_kept, 'older event')} that statuses or the graph depend on.")
    return None


def backup(
    path: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="In a folder, it is named by the time. - is standard output."),
    ],
    db: OwnDb = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Save the whole store to one file. The server can keep running."""
    import signal
    from importlib.metadata import version

    from sql.backup import back_up, replacing
    from sql.store import Store

    if path == STREAM and sys.stdout.isatty():
        raise InputError("A backup is not text. Name a file, or redirect the output.")
    now = clock.now()
    if path != STREAM and path.is_dir():
        path /= f"hopwatch-{now:%Y%m%dT%H%M%SZ}.backup"
    # So that a scheduler's time limit leaves no partial file behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        closing(Store(db)) as store,
        nullcontext(sys.stdout.buffer) if path == STREAM else replacing(path) as file,
    ):
        end = back_up(store, file, version("hopwatch"), now)
        file.flush()
    if path == STREAM:
        print(f"Saved {_contents(end)}.", file=sys.stderr)
    else:
        print(f"Saved {_contents(end)} to {path} ({path.stat().st_size:,} bytes).")


def restore(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="A backup. - is standard input.")],
    only_check: Annotated[
        bool, typer.Option("--check", help="Only make sure that the file is whole. No store is opened.")
    ] = False,
    db: OwnDb = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Fill an empty store, SQLite or PostgreSQL, from a backup."""

    from sql import backup as restoring
    from sql.backup import Reader
    from sql.store import Store

    if path == STREAM and sys.stdin.isatty():
        raise InputError("Name a backup, or pipe one in.")
    try:
        file = sys.stdin.buffer if path == STREAM else path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Name a backup.") from None
    with file:
        reader = Reader(file, "The input" if path == STREAM else str(path))
        as_of = f"as of {format_timestamp(reader.header.taken_at)}"
        if only_check:
            print(f"The backup is whole: {_contents(restoring.check(reader))}, {as_of}.")
            return
        with closing(Store(db)) as store:
            end = restoring.restore(store, reader)
    print(f"Restored {_contents(end)} into {store}, {as_of}.")
    if end.rows.get("kafka_groups"):
        print("To read Kafka's later events again, give kafka.group a new name before you start the server.")


def _contents(end: "End") -> str:
    named = {noun: end.rows.get(table, 0) for table, noun in COUNTED.items()}
    others = counted(sum(end.rows.values()) - sum(named.values()), "other row")
    return f"{', '.join(counted(count, noun) for noun, count in named.items())} and {others}"
