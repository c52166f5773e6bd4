"""The `hopwatch` command."""

import io
import logging
import os
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import typer

from collector.cli import (
    checks,
    contract_import,
    contracts,
    gates,
    incidents,
    kafka,
    lineage,
    repair,
    server,
    store,
    tokens,
    wrappers,
)
from collector.cli.options import Exit, group
from collector.cli.output import printable
from collector.server.logs import is_logging_json
from sql.errors import BeyondHorizonError, InputError, StoreUnavailableError

COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Set up": (server.demo, server.init, server.validate, server.serve, lineage.doctor),
    "On call": (
        incidents.incidents,
        lineage.trace,
        lineage.eta,
        lineage.missed,
        repair.repair,
        lineage.accept,
        lineage.retire,
    ),
    "Data quality": (checks.check, gates.gate, checks.slo, checks.backtest),
    "Explore": (lineage.impact, lineage.graph, lineage.columns, lineage.datasets, lineage.jobs, lineage.runs),
    "Events": (
        wrappers.dbt,
        wrappers.run,
        store.ingest,
        store.export,
        store.rebuild,
        store.scrub,
        store.prune,
    ),
    "Operate": (server.servers, server.reload, store.backup, store.restore),
}
GROUPS = {
    "On call": {"incident": incidents.incident_group, "silence": incidents.silence_group},
    "Data quality": {"contract": contracts.contract_group, "quarantine": gates.quarantine_group},
    "Events": {"kafka": kafka.kafka_group},
    "Operate": {"alerts": incidents.alerts_group, "token": tokens.token_group},
}

app = group(
    "Names the failed hop, the missed run and the stale table in your data pipelines.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
for heading, commands in COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=heading, context_settings=wrappers.PASSING.get(command.__name__))(command)
    for name, members in GROUPS.get(heading, {}).items():
        app.add_typer(members, name=name, rich_help_panel=heading)
contracts.contract_group.command("import")(contract_import.import_contract)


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
    # Under an ASCII locale, an arrow or a table's name would end the command.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="hopwatch")
    except (InputError, StoreUnavailableError) as error:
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
