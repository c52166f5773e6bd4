"""The options and exit codes that commands share."""

import os
from datetime import datetime, timedelta
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from collector import clock
from lineage.timestamps import LONGEST_DURATION, parse_duration, parse_timestamp

DEFAULT_DB = "sqlite:///hopwatch.db"
DEFAULT_URL = "http://127.0.0.1:5000"


class Exit(IntEnum):
    FINE = 0
    FAILING = 1
    BAD_INPUT = 2
    CANNOT_TELL = 3


def instant(text: str) -> datetime:
    try:
        return parse_timestamp(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def duration(text: str) -> timedelta:
    try:
        return min(parse_duration(text), LONGEST_DURATION)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _instant_or_ago(text: str) -> datetime:
    if text.endswith("ago"):
        return clock.now() - duration(text.removesuffix("ago").strip())
    return instant(text)


def _mind_the_url(context: typer.Context, db: str) -> str:
    """Whoever has set HOPWATCH_URL takes every command to ask that server."""
    if db == DEFAULT_DB and os.environ.get("HOPWATCH_URL"):
        unheeded = f"`{context.command_path}` cannot ask the server at HOPWATCH_URL"
        typer.echo(f"{unheeded}, and works on {db} in this folder. --db names another store.", err=True)
    return db


_db = partial(
    typer.Option, "--db", envvar="HOPWATCH_DB", metavar="URL", help="The store: SQLite or PostgreSQL."
)
Db = Annotated[str, _db()]
# For a command that has no --url.
OwnDb = Annotated[str, _db(callback=_mind_the_url)]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config", envvar="HOPWATCH_CONFIG", metavar="FILE", help="Default: hopwatch.yaml, if present."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the API's JSON and nothing else.")]
At = Annotated[
    datetime | None,
    typer.Option(
        "--at",
        parser=_instant_or_ago,
        metavar="TIME",
        help="Answer as of this ISO 8601 time (UTC if it has no zone), or as of '2h ago'.",
    ),
]
Url = Annotated[
    str | None,
    typer.Option(
        "--url",
        envvar="HOPWATCH_URL",
        metavar="URL",
        help="Ask a running server, with HOPWATCH_TOKEN if set.",
    ),
]
Namespace = Annotated[
    str | None, typer.Option("--namespace", help="Needed only where the name is ambiguous.")
]
DatasetName = Annotated[str, typer.Argument(metavar="DATASET", help="Its name, or any unambiguous suffix.")]


Id = Annotated[int, typer.Argument(metavar="ID", min=0, max=2**62)]
Reason = Annotated[str, typer.Option("--reason", help="Why, for whoever is on call next.")]
