"""Commands that lint, test, publish and compare contracts."""

import os
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from collector import clock
from collector.cli.checks import exit_for, print_results
from collector.cli.options import DEFAULT_DB, AsJson, AtOption, ConfigFile, Db, Exit, group
from collector.cli.output import print_json, printable
from collector.cli.source import Source, user, with_source
from sql.errors import InputError

if TYPE_CHECKING:
    from monitors.contracts.diff import ContractDiff
    from monitors.contracts.lint import Lint
    from monitors.contracts.registry import ContractVersion
    from monitors.contracts.status import ContractStatus

contract_group = group("Work with ODCS data contracts.")

ContractId = Annotated[str, typer.Argument(metavar="ID")]
ContractPath = Annotated[Path, typer.Argument(metavar="FILE")]
Note = Annotated[str | None, typer.Option("--note", "-m", help="Why, for the history.")]
By = Annotated[str | None, typer.Option("--by", help="Default: your user name.")]


@contract_group.command()
def lint(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Contracts, or folders of them.")],
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if there is any warning.")] = False,
    as_json: AsJson = False,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Validate contracts, and list each rule as enforced or not. Needs no warehouse."""
    from collector.cli.contract_output import print_lint

    lints = [_linted(path) for file in files for path in _contracts_in(file)]
    if as_json:
        print_json({"contracts": lints})
    for linted in [] if as_json else lints:
        print_lint(linted)
    if not all(linted.ok for linted in lints):
        raise typer.Exit(Exit.BAD_INPUT)
    raise typer.Exit(Exit.FAILING if strict and any(linted.problems for linted in lints) else Exit.FINE)


@contract_group.command()
def test(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The contract.")],
    warehouse: Annotated[
        str | None, typer.Option(metavar="NAME", help="From the config. Default: the contract's own.")
    ] = None,
    param: Annotated[
        list[str] | None,
        typer.Option("--param", "--parameter", metavar="NAME=VALUE", help="Fills {{ NAME }}. Repeatable."),
    ] = None,
    at: AtOption = None,
    as_json: AsJson = False,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Run a contract's rules on a warehouse. Nothing is stored."""
    from collector.app import read_config
    from monitors.checks.results import as_answer
    from monitors.checks.runner import run_checks
    from monitors.contracts.binding import bind, under_policies, unsaved
    from monitors.contracts.catalog import load_catalog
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
    for warning in contract.warnings:
        print(printable(f"{file}:{warning.line}: warning: {warning.message}"), file=sys.stderr)
    if as_json:
        print_json(
            {
                "results": answer.results,
                "not_enforced": [rule for rule in contract.rules if not rule.enforced],
            }
        )
    else:
        print_results(answer.results)
    if not monitors:
        print(f"Nothing was tested: {file} has no rule that can be enforced.", file=sys.stderr)
    raise typer.Exit(exit_for(answer.results) if monitors else Exit.CANNOT_TELL)


@contract_group.command("list")
@with_source
def list_contracts(source: Source) -> None:
    """List the contracts in the folder and the registry, with how each is doing."""
    from collector.cli.contract_output import print_list
    from collector.operations.contracts import Contracts

    answer = source.call(Contracts.list)
    source.show(answer, print_list)
    raise typer.Exit(
        _exit_code(answer.contracts, has_unusable=any(problem.is_fault for problem in answer.problems))
    )


@contract_group.command()
@with_source
def status(source: Source, contract: ContractId) -> None:
    """Show the latest result of each of a contract's rules."""
    from collector.cli.contract_output import print_status
    from collector.operations.contracts import Contracts

    answer = source.call(Contracts.status, contract)
    source.show(answer, print_status)
    raise typer.Exit(_exit_code([answer], has_unusable=False))


@contract_group.command()
@with_source
def show(source: Source, ref: Annotated[str, typer.Argument(metavar="ID[@vN]")]) -> None:
    """Print a contract: the version in force, or a pinned one such as orders@v3."""
    from collector.operations.contracts import Contracts

    answer = source.call(Contracts.find, ref)
    text = printable(answer.text) if sys.stdout.isatty() else answer.text
    source.show(answer, lambda _: sys.stdout.buffer.write(text.encode()))


@contract_group.command()
@with_source
def history(source: Source, contract: ContractId) -> None:
    """List a contract's versions, newest first."""
    from collector.cli.contract_output import print_history
    from collector.operations.contracts import Contracts

    source.show(source.call(Contracts.versions, contract), print_history)


@contract_group.command()
@with_source
def publish(
    source: Source,
    file: ContractPath,
    base: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Refuse unless vN is still the newest. 0: unless it is new."),
    ] = None,
    note: Note = None,
    by: By = None,
) -> None:
    """Save a contract in the registry as its next version, and monitor it."""
    from collector.operations.contracts import Contracts
    from monitors.contracts.yaml_text import read_file

    answer = source.call(Contracts.save, read_file(file), base, by=by or user(), note=note, source=str(file))
    if answer.created:
        source.confirm(answer, "Published ", (answer.contract.ref, "bold"), ".")
    else:
        source.confirm(answer, (answer.contract.ref, "bold"), " already has this text.")


@contract_group.command()
@with_source
def retire(source: Source, contract: ContractId, note: Note = None, by: By = None) -> None:
    """Stop monitoring a contract in the registry. Its versions stay."""
    from collector.operations.contracts import Contracts

    answer = source.call(Contracts.retire, contract, by=by or user(), note=note)
    source.confirm(answer, "Retired ", (answer.id, "bold"), ". Publishing it again brings it back.")


@contract_group.command()
@with_source
def diff(
    source: Source,
    old: Annotated[str, typer.Argument(metavar="[OLD]", help="A file, an id, or a pin such as orders@v3.")],
    new: Annotated[
        str | None, typer.Argument(metavar="NEW", help="Given alone, it is compared with what it replaces.")
    ] = None,
) -> None:
    """Compare two versions of a contract. A breaking change exits 1, and lists whom it hits."""
    from collector.cli.contract_output import print_diff

    old_version, new_version = (
        (_version(source, old), _version(source, new)) if new else (None, _version(source, old))
    )
    answer = (_diff_at_server if source.url else _diff_here)(source, old_version, new_version)
    source.show(answer, print_diff)
    raise typer.Exit(Exit.FAILING if answer.breaking else Exit.FINE)


@contract_group.command()
@with_source
def propose(
    source: Source,
    file: ContractPath,
    note: Note = None,
    by: Annotated[str | None, typer.Option("--by", help="The commit's author. Default: git's.")] = None,
) -> None:
    """Commit a contract to a new git branch. Your working tree, index and branch stay as they are."""
    from collector.cli.contract_output import print_proposal
    from collector.operations.contracts import Contracts
    from monitors.contracts.yaml_text import read_file

    # The server's git knows nothing of who is asking.
    author = by or (user() if source.url else None)
    source.show(
        source.call(Contracts.propose, read_file(file), by=author, note=note, file=file), print_proposal
    )


def _parameter(pair: str) -> tuple[str, str]:
    from monitors.checks.periods import TIME_PARAMETERS

    name, sign, value = pair.partition("=")
    if not sign or not name.isidentifier():
        raise InputError(f"--param {pair} must be NAME=VALUE, such as ds=2026-03-01.")
    try:
        if name in ("ds", *TIME_PARAMETERS):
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
    return sorted(path / file.path for family in listing.families.values() for file in family)


def _linted(path: Path) -> "Lint":
    from monitors.contracts.contract import ContractError
    from monitors.contracts.lint import Lint, lint_contract
    from monitors.contracts.yaml_text import file_content

    try:
        return lint_contract(file_content(path), str(path))
    except ContractError as error:
        return Lint(str(path), None, False, error.problems, [])


def _exit_code(contracts: "list[ContractStatus]", *, has_unusable: bool) -> Exit:
    statuses = {contract.status for contract in contracts}
    if "fail" in statuses:
        return Exit.FAILING
    return Exit.CANNOT_TELL if has_unusable or "error" in statuses else Exit.FINE


def _diff_here(source: Source, old: "ContractVersion | None", new: "ContractVersion") -> "ContractDiff":
    """Here a file can also be compared with its last commit."""
    from collector.operations.contracts import Contracts

    contracts = Contracts(source.app)
    return contracts.compare(old or contracts.replaced_by(new), new)


def _diff_at_server(source: Source, old: "ContractVersion | None", new: "ContractVersion") -> "ContractDiff":
    from collector.operations.contracts import Contracts

    if old is None and new.version:
        versions = source.call(Contracts.versions, new.id).versions
        old = next((earlier for earlier in versions if 0 < (earlier.version or 0) < new.version), new)
    if old is None:
        return source.call(Contracts.diff, new.text, source=new.source)
    return source.call(Contracts.diff, new.text, old_text=old.text, source=new.source, old_source=old.source)


def _version(source: Source, name: str) -> "ContractVersion":
    from collector.operations.contracts import Contracts
    from monitors.contracts.binding import unsaved
    from monitors.contracts.folder import SUFFIXES
    from monitors.contracts.yaml_text import read_file

    # Path.is_file raises on a name that is too long for a file.
    is_file = name.lower().endswith(SUFFIXES) or os.path.isfile(name)  # noqa: PTH113
    return unsaved(read_file(Path(name)), name) if is_file else source.call(Contracts.find, name)
