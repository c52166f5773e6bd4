import sqlite3
import sys
from contextlib import closing

import pytest
from typer.main import get_command

from collector.cli.main import app, main
from sql.migrate import VERSION_TABLE

CONTRACT = (
    "apiVersion: v3.1.0\nkind: DataContract\nid: c\nversion: 1.0.0\nstatus: active\nschema: [{name: t}]\n"
)
# They work on files, warehouses, routes and servers, and never open the store.
STORELESS = {
    "init",
    "demo",
    "validate",
    "contract lint",
    "contract import",
    "contract test",
    "alerts test",
    "reload",
    "dbt",
    "run",
}
ARGUMENTS = {
    "backtest": "t --from 2026-01-01 --to 2026-01-02",
    "accept": "t --reason r",
    "retire": "t --reason r",
    "gate": "c",
    "ingest": "c.yaml",
    "backup": "out",
    "silence add": "--reason r --for 1h --job j",
    "token create": "t --scope read",
    "incident review": "1 right",
    "restore": "backup",
    "kafka discard": "1",
    "quarantine resolve": "1",
    "quarantine reopen": "1",
}


def every_command(group, words=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from every_command(command, (*words, name))
        elif not any(param.name == "url" and param.default for param in command.params):
            # One with a default address only ever asks a server.
            needed = [
                param for param in command.params if param.required and param.param_type_name == "argument"
            ]
            yield " ".join((*words, name)), len(needed)


@pytest.mark.slow
def test_every_command_refuses_a_store_from_a_newer_release(deployment, hopwatch, monkeypatch, capsys):
    def command(*words):
        monkeypatch.setattr(sys, "argv", ["hopwatch", *words, "--db", url])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, capsys.readouterr().err

    url = f"sqlite:///{deployment.store.path}"
    # Typer would build every command again for each call.
    monkeypatch.setattr("collector.cli.main.app", get_command(app))
    monkeypatch.chdir(hopwatch.folder)
    monkeypatch.delenv("HOPWATCH_URL", raising=False)
    assert command("backup", "backup")[0] == 0
    with closing(sqlite3.connect(deployment.store.path)) as store, store:
        store.execute(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    for name in ("c.yaml", "1"):
        (hopwatch.folder / name).write_text(CONTRACT)
    served = hopwatch.run("serve", "--port", 0, "--db", url)
    answers = {"serve": (served.returncode, served.stderr)}
    for name, needed in every_command(get_command(app)):
        if name not in {*STORELESS, *answers}:
            answers[name] = command(*f"{name} {ARGUMENTS.get(name, '1 ' * needed)}".split())
    assert len(answers) > 50
    assert not {
        name: said for name, (code, said) in answers.items() if code != 2 or "newer Hopwatch" not in said
    }
