"""The `hopwatch` command."""

import logging
import os
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import typer

from collector.cli import (
    alerting,
    backtesting,
    backups,
    checking,
    contract_importing,
    contracts,
    deciding,
    events,
    gating,
    graph,
    incidents,
    kafka,
    pruning,
    quarantine,
    registry,
    reviewing,
    servers,
    serving,
    silences,
    slos,
    starting,
    tokens,
    verdicts,
)
from collector.cli.groups import group
from collector.cli.options import Exit
from collector.logs import is_logging_json
from sql.errors import BeyondHorizonError, InputError, StoreUnavailableError

COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Set up": (serving.demo, starting.init, starting.validate, serving.serve, graph.doctor),
    "On call": (incidents.incidents, verdicts.trace, verdicts.missed, deciding.accept, deciding.retire),
    "Data quality": (checking.check, gating.gate, slos.slo, backtesting.backtest),
    "Explore": (graph.impact, graph.graph, graph.columns, graph.datasets, graph.jobs, graph.runs),
    "Events": (events.ingest, events.export, events.rebuild, events.scrub, pruning.prune),
    "Operate": (servers.servers, servers.reload, backups.backup, backups.restore),
}
GROUPS = {
    "On call": {"incident": incidents.app, "silence": silences.app},
    "Data quality": {"contract": contracts.app, "quarantine": quarantine.app},
    "Events": {"kafka": kafka.app},
    "Operate": {"alerts": alerting.app, "token": tokens.app},
}
CONTRACT_COMMANDS = {
    "import": contract_importing.import_contract,
    "list": registry.list_contracts,
    "status": registry.status,
    "show": registry.show,
    "history": registry.history,
    "publish": registry.publish,
    "retire": registry.retire,
    "diff": reviewing.diff,
    "propose": reviewing.propose,
}

app = group(
    "Names the failed hop, the missed run and the stale table in your data pipelines.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
for heading, commands in COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=heading)(command)
    for name, members in GROUPS.get(heading, {}).items():
        app.add_typer(members, name=name, rich_help_panel=heading)
for name, command in CONTRACT_COMMANDS.items():
    contracts.app.command(name)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"hopwatch {version('hopwatch')}")
        raise typer.Exit


@app.callback()
def hopwatch(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="hopwatch")
    except (InputError, StoreUnavailableError) as error:
        from collector.cli.output import printable

        if is_logging_json():
            logging.getLogger(__name__).critical("%s", error)
        else:
            print(printable(str(error)), file=sys.stderr)
        cannot_tell = isinstance(error, StoreUnavailableError | BeyondHorizonError)
        sys.exit(Exit.CANNOT_TELL if cannot_tell else Exit.BAD_INPUT)
    except OSError as error:
        # Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            print(f"Stopped, and any output is incomplete: {error}", file=sys.stderr)
            sys.exit(Exit.CANNOT_TELL)
