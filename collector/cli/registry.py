"""Commands that list, publish and retire contracts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from collector.cli.options import DEFAULT_DB, AsJson, ConfigFile, Db, Exit, Url
from collector.cli.sources import local, remote, user

if TYPE_CHECKING:
    from collector.contracting import Contracts
    from monitors.contracts.status import ContractStatus

ContractId = Annotated[str, typer.Argument(metavar="ID")]
ContractPath = Annotated[Path, typer.Argument(metavar="FILE")]
Note = Annotated[str | None, typer.Option("--note", "-m", help="Why, for the history.")]
By = Annotated[str | None, typer.Option("--by", help="Default: your user name.")]


def contracts_in(db: str, config: Path | None) -> "Contracts":
    from collector.contracting import Contracts

    return Contracts(local(db, config))


def route_of(ref: str) -> str:
    return f"contracts/{quote(ref, safe='', errors='replace')}"


def list_contracts(
    as_json: AsJson = False, url: Url = None, db: Db = DEFAULT_DB, config: ConfigFile = None
) -> None:
    """List the contracts in the folder and the registry, with how each is doing."""
    from collector.cli.output import print_json
    from collector.cli.registry_text import print_list
    from monitors.contracts.status import ContractList

    answer = remote(url).get("contracts", ContractList) if url else contracts_in(db, config).list()
    (print_json if as_json else print_list)(answer)
    raise typer.Exit(_exit_code(answer.contracts, is_blind=any(each.is_fault for each in answer.problems)))


def status(
    contract: ContractId,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Show the latest result of each of a contract's rules."""
    from collector.cli.output import print_json
    from collector.cli.registry_text import print_status
    from monitors.contracts.status import ContractStatus

    if url:
        answer = remote(url).get(f"{route_of(contract)}/status", ContractStatus)
    else:
        answer = contracts_in(db, config).status(contract)
    (print_json if as_json else print_status)(answer)
    raise typer.Exit(_exit_code([answer], is_blind=False))


def show(
    ref: Annotated[str, typer.Argument(metavar="ID[@vN]")],
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Print a contract: the version in force, or a pinned one such as orders@v3."""
    import sys

    from collector.cli.output import print_json, printable
    from monitors.contracts.versions import ContractVersion

    answer = remote(url).get(route_of(ref), ContractVersion) if url else contracts_in(db, config).find(ref)
    if as_json:
        print_json(answer)
    else:
        sys.stdout.buffer.write((printable(answer.text) if sys.stdout.isatty() else answer.text).encode())


def history(
    contract: ContractId,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """List a contract's versions, newest first."""
    from collector.cli.output import print_json
    from collector.cli.registry_text import print_history
    from monitors.contracts.versions import VersionList

    if url:
        answer = remote(url).get(f"{route_of(contract)}/versions", VersionList)
    else:
        answer = contracts_in(db, config).versions(contract)
    (print_json if as_json else print_history)(answer)


def publish(
    file: ContractPath,
    base: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Refuse unless vN is still the newest. 0: unless it is new."),
    ] = None,
    note: Note = None,
    by: By = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Save a contract in the registry as its next version, and monitor it."""
    from collector.cli.output import print_json, say
    from monitors.contracts.versions import Saved
    from monitors.contracts.yaml_text import read_file

    text, by = read_file(file), by or user()
    if url:
        body = {"text": text, "source": str(file), "base_version": base, "by": by, "note": note}
        answer = remote(url).post("contracts", Saved, body)
    else:
        answer = contracts_in(db, config).save(text, base, by=by, note=note, source=str(file))
    if as_json:
        print_json(answer)
    elif answer.created:
        say("Published ", (answer.contract.ref, "bold"), ".")
    else:
        say((answer.contract.ref, "bold"), " already has this text.")


def retire(
    contract: ContractId,
    note: Note = None,
    by: By = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Stop monitoring a contract in the registry. Its versions stay."""
    from collector.cli.output import print_json, say
    from monitors.contracts.versions import ContractVersion

    if url:
        answer = remote(url).post(
            f"{route_of(contract)}/retire", ContractVersion, {"by": by or user(), "note": note}
        )
    else:
        answer = contracts_in(db, config).retire(contract, by=by or user(), note=note)
    if as_json:
        print_json(answer)
    else:
        say("Retired ", (answer.id, "bold"), ". Publishing it again brings it back.")


def _exit_code(contracts: "list[ContractStatus]", *, is_blind: bool) -> Exit:
    statuses = {each.status for each in contracts}
    if "fail" in statuses:
        return Exit.FAILING
    return Exit.CANNOT_TELL if is_blind or "error" in statuses else Exit.FINE
