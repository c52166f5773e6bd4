"""`hopwatch contract lint` and `hopwatch contract test`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from collector.cli.checking import exit_for, print_results
from collector.cli.groups import group
from collector.cli.options import DEFAULT_DB, AsJson, At, ConfigFile, Db, Exit
from lineage.text import counted
from sql.errors import InputError

if TYPE_CHECKING:
    from monitors.contracts.linting import Lint

app = group("Work with ODCS data contracts.")


@app.command()
def lint(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Contracts, or folders of them.")],
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if there is any warning.")] = False,
    as_json: AsJson = False,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Validate contracts, and list each rule as enforced or not. Needs no warehouse."""
    from collector.cli.output import print_json

    lints = [_linted(path) for each in files for path in _contracts_in(each)]
    if as_json:
        print_json({"contracts": lints})
    for each in [] if as_json else lints:
        _print_lint(each)
    if not all(each.ok for each in lints):
        raise typer.Exit(Exit.BAD_INPUT)
    raise typer.Exit(Exit.FAILING if strict and any(each.problems for each in lints) else Exit.FINE)


@app.command()
def test(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The contract.")],
    warehouse: Annotated[
        str | None, typer.Option(metavar="NAME", help="From the config. Default: the contract's own.")
    ] = None,
    param: Annotated[
        list[str] | None,
        typer.Option("--param", "--parameter", metavar="NAME=VALUE", help="Fills {{ NAME }}. Repeatable."),
    ] = None,
    at: At = None,
    as_json: AsJson = False,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Run a contract's rules on a warehouse. Nothing is stored."""
    from collector import clock
    from collector.cli.output import print_json, printable
    from collector.config_file import read_config
    from monitors.checks.results import as_answer
    from monitors.checks.runner import run_checks
    from monitors.contracts.binding import bind, under_policies, unsaved
    from monitors.contracts.loading import load_catalog
    from monitors.contracts.yaml_text import read_file

    if not file.suffix and not file.exists():
        raise InputError(
            f"There is no file {file}. For a contract in force, try: hopwatch contract status {file}"
        )
    parameters = dict(map(_parameter, param or ()))
    version, declared = unsaved(read_file(file), str(file)), read_config(config)
    bound = under_policies(
        bind(version, declared, warehouse), declared, load_catalog(None, declared).policies
    )
    contract, monitors = bound.contract, bound.monitors
    answer = as_answer(run_checks(declared.warehouses, monitors, at or clock.now(), parameters=parameters))
    for each in contract.warnings:
        print(printable(f"{file}:{each.line}: warning: {each.message}"), file=sys.stderr)
    if as_json:
        print_json(
            {
                "results": answer.results,
                "not_enforced": [each for each in contract.rules if not each.enforced],
            }
        )
    else:
        print_results(answer.results)
    if not monitors:
        print(f"Nothing was tested: {file} has no rule that can be enforced.", file=sys.stderr)
    raise typer.Exit(exit_for(answer.results) if monitors else Exit.CANNOT_TELL)


def _parameter(pair: str) -> tuple[str, str]:
    from datetime import datetime

    from monitors.checks.parameters import INSTANTS

    name, sign, value = pair.partition("=")
    if not sign or not name.isidentifier():
        raise InputError(f"--param {pair} must be NAME=VALUE, such as ds=2026-03-01.")
    try:
        if name in ("ds", *INSTANTS):
            datetime.fromisoformat(value)
    except ValueError:
        raise InputError(f"--param {name} must be a date or time such as 2026-03-01.") from None
    return name, value


def _contracts_in(path: Path) -> list[Path]:
    """The files that a server would read there, old versions included."""
    from monitors.contracts.folder import list_folder

    if not path.is_dir():
        return [path]
    listing = list_folder(path)
    if listing.error or not listing.families:
        raise InputError(listing.error or f"The folder {path} holds no .yaml, .yml or .json file.")
    return sorted(path / each.path for family in listing.families.values() for each in family)


def _linted(path: Path) -> "Lint":
    from monitors.contracts.linting import Lint, lint_contract
    from monitors.contracts.problems import ContractError
    from monitors.contracts.yaml_text import file_content

    try:
        return lint_contract(file_content(path), str(path))
    except ContractError as error:
        return Lint(str(path), None, False, error.problems, [])


def _print_lint(lint: "Lint") -> None:
    from collector.cli.output import printable, say

    for rule in lint.rules:
        state = ("enforced      ", "green") if rule.enforced else ("not enforced  ", "yellow")
        say(state, (rule.name, "bold"), f"  {rule.reason}", "; only warns" * (rule.severity == "warn"))
    listed = {f"{each.name} is not enforced: {each.reason}" for each in lint.rules}
    for problem in (each for each in lint.problems if each.message not in listed):
        print(printable(f"{lint.source}:{problem.line}: {problem.level}: {problem.message}"), file=sys.stderr)
    errors = sum(each.level == "error" for each in lint.problems)
    enforced = f"{sum(each.enforced for each in lint.rules):,} of {counted(len(lint.rules), 'rule')} enforced"
    say(
        (lint.source, "bold"),
        f": valid, {enforced}" if lint.ok else (f": {counted(errors, 'error')}", "bold red"),
        f", {counted(len(lint.problems) - errors, 'warning')}.",
    )
