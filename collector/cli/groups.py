"""Groups of commands, whose help has headings and whose errors answer the usual wrong guesses."""

from typing import Any

import typer
from typer.core import TyperGroup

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


class Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> Any:
        if args and (option := args[0].partition("=")[0]) in AFTER_THE_COMMAND:
            ctx.fail(f"{option} goes after the command: {ctx.command_path} COMMAND {option} ...")
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        word = NUMBER if args[0].isdecimal() else args[0]
        meant = MEANT.get(f"{self.name} {word}" if ctx.parent else word)
        if meant and word not in self.commands:
            number = next((each for each in args if each.isdecimal()), NUMBER)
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
