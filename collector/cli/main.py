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
    slos,
    starting,
    tokens,
    verdicts,
)
from collector.cli.options import Exit
from collector.logs import is_logging_json
from sql.errors import BeyondHorizonError, InputError, StoreUnavailableError

COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Run": (starting.init, serving.serve, serving.demo, serving.validate, graph.doctor),
    "Operate": (servers.servers, servers.reload),
    "Ask": (
        verdicts.trace,
        verdicts.missed,
        verdicts.incidents,
        slos.slo,
        checking.check,
        gating.gate,
        backtesting.backtest,
    ),
    "Explore": (graph.impact, graph.graph, graph.columns, graph.datasets, graph.jobs, graph.runs),
    "Decide": (deciding.accept, deciding.retire),
    "Events": (events.ingest, events.export, events.rebuild, pruning.prune, backups.backup, backups.restore),
}

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for panel, commands in COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
contracts.app.command("list")(registry.list_contracts)
for command in (
    registry.status,
    registry.show,
    registry.history,
    registry.publish,
    registry.retire,
    reviewing.diff,
    reviewing.propose,
):
    contracts.app.command()(command)
contracts.app.command("import")(contract_importing.import_contract)
app.add_typer(contracts.app, name="contract")
app.add_typer(incidents.app, name="incident")
app.add_typer(kafka.app, name="kafka")
app.add_typer(quarantine.app, name="quarantine")
app.add_typer(alerting.silence_app, name="silence")
app.add_typer(alerting.alerts_app, name="alerts")
app.add_typer(tokens.app, name="token")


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
    """Names the failed hop, the missed run and the stale table in your data pipelines."""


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
