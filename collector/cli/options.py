"""What commands share: options, exit codes, and groups whose help has headings."""

import os
from datetime import datetime, timedelta
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from collector import clock
from lineage.timestamps import LONGEST_DURATION, parse_duration, parse_timestamp

DEFAULT_DB = "sqlite:///hopwatch.db"
DEFAULT_URL = "http://127.0.0.1:5000"

NUMBER = "ID"
SILENCE = "silence add --incident ID --for 2h --reason WHY"
# What people type, and the command that they mean. Spelling alone would offer `backup` for `ack`.
MEANT = {
    "ack": "incident acknowledge ID",
    "acknowledge": "incident acknowledge ID",
    "resolve": "incident resolve ID",
    "show": "incident show ID",
    "status": "incidents",
    "mute": SILENCE,
    "help": "--help",
    "version": "--version",
    "start": "serve",
    "server": "serve",
    "incident ID": "incident show ID",
    "incident list": "incidents",
    "incident silence": SILENCE,
    "silence ID": SILENCE,
    "alerts list": "incidents",
    "contract validate": "contract lint FILE",
}
AFTER_THE_COMMAND = ("--db", "--config", "--url", "--json", "--at")


class Exit(IntEnum):
    FINE = 0
    FAILING = 1
    BAD_INPUT = 2
    CANNOT_TELL = 3


def timestamp(text: str) -> datetime:
    try:
        return parse_timestamp(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def duration(text: str) -> timedelta:
    try:
        return min(parse_duration(text), LONGEST_DURATION)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _timestamp_or_ago(text: str) -> datetime:
    if text.endswith("ago"):
        return clock.now() - duration(text.removesuffix("ago").strip())
    return timestamp(text)


def _warn_of_ignored_url(context: typer.Context, db: str) -> str:
    """Whoever has set HOPWATCH_URL takes every command to ask that server."""
    if db == DEFAULT_DB and os.environ.get("HOPWATCH_URL"):
        ignored = f"`{context.command_path}` cannot ask the server at HOPWATCH_URL"
        typer.echo(f"{ignored}, and works on {db} in this folder. --db names another store.", err=True)
    return db


_db = partial(
    typer.Option, "--db", envvar="HOPWATCH_DB", metavar="URL", help="The store: SQLite or PostgreSQL."
)
Db = Annotated[str, _db()]
# For a command that has no --url.
OwnDb = Annotated[str, _db(callback=_warn_of_ignored_url)]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config", envvar="HOPWATCH_CONFIG", metavar="FILE", help="Default: hopwatch.yaml, if present."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the API's JSON and nothing else.")]
AtOption = Annotated[
    datetime | None,
    typer.Option(
        "--at",
        parser=_timestamp_or_ago,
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


IdArgument = Annotated[int, typer.Argument(metavar="ID", min=0, max=2**62)]
Reason = Annotated[str, typer.Option("--reason", help="Why, for whoever is on call next.")]


class Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> Any:
        if args and (option := args[0].partition("=")[0]) in AFTER_THE_COMMAND:
            ctx.fail(f"{option} goes after the command: {ctx.command_path} COMMAND {option} ...")
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        word = NUMBER if args[0].isdecimal() else args[0]
        meant = MEANT.get(f"{self.name} {word}" if ctx.parent else word)
        if meant and word not in self.commands:
            number = next((arg for arg in args if arg.isdecimal()), NUMBER)
            ctx.fail(f"No such command {args[0]!r}. Try: hopwatch {meant.replace(NUMBER, number)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Without Rich, which is slow to load, Typer leaves out the headings and cuts each summary short."""
        sections: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            if not command.hidden:
                heading = getattr(command, "rich_help_panel", None) or "Commands"
                sections.setdefault(heading, []).append((name, command.get_short_help_str(limit=200)))
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


def group(summary: str, **options: Any) -> typer.Typer:
    return typer.Typer(cls=Group, help=summary, no_args_is_help=True, rich_markup_mode=None, **options)
