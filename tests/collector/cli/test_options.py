import pytest

from collector.cli.options import MEANT


@pytest.mark.parametrize(
    ("tried", "meant"),
    [
        ("ack 7", "hopwatch incident acknowledge 7"),
        ("incident 7", "hopwatch incident show 7"),
        ("incident silence 7", "hopwatch silence add --incident 7"),
        ("contract test orders", "hopwatch contract status orders"),
        ("trase", "'trace'"),
    ],
)
def test_a_wrong_command_is_answered_with_the_command_meant(typed, tried, meant):
    code, said = typed(tried)
    assert (code, meant in said) == (2, True)


def test_only_commands_that_exist_are_offered(typed):
    for meant in MEANT.values():
        assert typed(f"{meant.replace('ID', '1')} --help")[0] == 0, meant


def test_help_has_headings_and_whole_summaries(typed):
    said = typed("--help")[1]
    assert "Names the failed hop" in said
    assert "On call:" in said
    assert "..." not in said.partition("Options:")[2]


def test_no_wrong_command_is_the_name_of_a_command(built_app):
    names = set(built_app.commands)
    names |= {
        f"{name} {command}" for name in names for command in getattr(built_app.commands[name], "commands", ())
    }
    assert not names & MEANT.keys()


def test_a_command_that_cannot_ask_the_server_says_which_store_it_used(typed, monkeypatch):
    monkeypatch.setenv("HOPWATCH_URL", "http://127.0.0.1:24999")
    assert "HOPWATCH_URL" not in typed("token list")[1]
    monkeypatch.delenv("HOPWATCH_DB")
    assert "cannot ask the server at HOPWATCH_URL" in typed("token list")[1]


@pytest.mark.parametrize("line", ["--json incidents", "--db=x incidents", "incident --json show 1"])
def test_a_shared_option_before_the_command_is_shown_its_place(typed, line):
    code, said = typed(line)
    assert (code, "goes after the command" in said) == (2, True)
