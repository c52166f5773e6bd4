"""The commands that save a whole store to a file, and bring it back."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from collector.cli.options import DEFAULT_DB, ConfigFile, OwnDb
from lineage.text import counted
from sql.errors import InputError

if TYPE_CHECKING:
    from sql.backups.archive import End

STREAM = Path("-")
COUNTED = {"events": "event", "observations": "observation", "incidents": "incident"}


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
    from contextlib import closing, nullcontext
    from importlib.metadata import version

    from collector import clock
    from sql.backups.saving import back_up, replacing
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
    from contextlib import closing

    from lineage.timestamps import format_timestamp
    from sql.backups import restoring
    from sql.backups.archive import Reader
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
