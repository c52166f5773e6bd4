"""The real command line, as a map from each command's words to its parser."""

import typer

from collector.cli.main import app


def _below(group, words):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _below(command, (*words, name))
        else:
            yield " ".join((*words, name)), command


COMMANDS = dict(_below(typer.main.get_command(app), ()))
_ENVVARS = [option.envvar for command in COMMANDS.values() for option in command.params if option.envvar]
VARIABLES = {name for names in _ENVVARS for name in ([names] if isinstance(names, str) else names)}


def parse(words):
    """Raises on an unknown command or option, and on a value that is wrong or missing."""
    if words[0].startswith("--") or words[-1] == "--help":
        return
    length = 1 if words[0] in COMMANDS else 2
    name = " ".join(words[:length])
    COMMANDS[name].make_context(name, words[length:])
