"""docs/cli.md has every command and option of the real command line, and no others."""

import re

import pytest

from tests.docs.commands import COMMANDS
from tests.docs.pages import PAGES, code_in

PAGE = PAGES["docs/cli.md"]
SHARED = {code_in(row["Option"])[0].split()[0]: row for row in PAGE.rows["Shared options"]}
OPTIONS = {
    re.match(r"[a-z]+( [a-z]+)?", usage)[0]: dict(re.findall(r"`(--[\w-]+)`(?: \((.+?)\))?", row["Options"]))
    for row in PAGE.rows_with("Command")
    for usage in code_in(row["Command"])
}


def test_every_command_is_listed():
    assert sorted(OPTIONS) == sorted(name for name, command in COMMANDS.items() if not command.hidden)


@pytest.mark.parametrize("name", OPTIONS)
def test_a_command_has_its_options_and_their_defaults(name):
    options = {
        (option.secondary_opts or option.opts)[0]: option
        for option in COMMANDS[name].params
        if option.param_type_name == "option" and not option.hidden
    }

    assert sorted(OPTIONS[name]) == sorted(options.keys() - SHARED.keys())
    for option, default in OPTIONS[name].items():
        assert default in ("", str(options[option].default)), option
    for option in options.keys() & SHARED.keys():
        variable = options[option].envvar
        assert (variable[0] if isinstance(variable, list) else variable) in (
            None,
            *code_in(SHARED[option]["Variable"]),
        )
