"""Commands that list, publish and retire contracts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from collector.cli.options import Exit
from collector.cli.sources import Source, user, with_source

if TYPE_CHECKING:
    from monitors.contracts.status import ContractStatus

ContractId = Annotated[str, typer.Argument(metavar="ID")]
ContractPath = Annotated[Path, typer.Argument(metavar="FILE")]
Note = Annotated[str | None, typer.Option("--note", "-m", help="Why, for the history.")]
By = Annotated[str | None, typer.Option("--by", help="Default: your user name.")]


def route_of(ref: str) -> str:
    return f"contracts/{quote(ref, safe='', errors='replace')}"


@with_source
def list_contracts(source: Source) -> None:
    """List the contracts in the folder and the registry, with how each is doing."""
    from collector.cli.registry_text import print_list
    from monitors.contracts.status import ContractList

    answer = source.remote.get("contracts", ContractList) if source.url else source.contracts.list()
    source.show(answer, print_list)
    raise typer.Exit(_exit_code(answer.contracts, is_blind=any(each.is_fault for each in answer.problems)))


@with_source
def status(source: Source, contract: ContractId) -> None:
    """Show the latest result of each of a contract's rules."""
    from collector.cli.registry_text import print_status
    from monitors.contracts.status import ContractStatus

    if source.url:
        answer = source.remote.get(f"{route_of(contract)}/status", ContractStatus)
    else:
        answer = source.contracts.status(contract)
    source.show(answer, print_status)
    raise typer.Exit(_exit_code([answer], is_blind=False))


@with_source
def show(source: Source, ref: Annotated[str, typer.Argument(metavar="ID[@vN]")]) -> None:
    """Print a contract: the version in force, or a pinned one such as orders@v3."""
    import sys

    from collector.cli.output import printable
    from monitors.contracts.versions import ContractVersion

    answer = source.remote.get(route_of(ref), ContractVersion) if source.url else source.contracts.find(ref)
    text = printable(answer.text) if sys.stdout.isatty() else answer.text
    source.show(answer, lambda _: sys.stdout.buffer.write(text.encode()))


@with_source
def history(source: Source, contract: ContractId) -> None:
    """List a contract's versions, newest first."""
    from collector.cli.registry_text import print_history
    from monitors.contracts.versions import VersionList

    if source.url:
        answer = source.remote.get(f"{route_of(contract)}/versions", VersionList)
    else:
        answer = source.contracts.versions(contract)
    source.show(answer, print_history)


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
    from monitors.contracts.versions import Saved
    from monitors.contracts.yaml_text import read_file

    text, by = read_file(file), by or user()
    if source.url:
        body = {"text": text, "source": str(file), "base_version": base, "by": by, "note": note}
        answer = source.remote.post("contracts", Saved, body)
    else:
        answer = source.contracts.save(text, base, by=by, note=note, source=str(file))
    if answer.created:
        source.confirm(answer, "Published ", (answer.contract.ref, "bold"), ".")
    else:
        source.confirm(answer, (answer.contract.ref, "bold"), " already has this text.")


@with_source
def retire(source: Source, contract: ContractId, note: Note = None, by: By = None) -> None:
    """Stop monitoring a contract in the registry. Its versions stay."""
    from monitors.contracts.versions import ContractVersion

    if source.url:
        answer = source.remote.post(
            f"{route_of(contract)}/retire", ContractVersion, {"by": by or user(), "note": note}
        )
    else:
        answer = source.contracts.retire(contract, by=by or user(), note=note)
    source.confirm(answer, "Retired ", (answer.id, "bold"), ". Publishing it again brings it back.")


def _exit_code(contracts: "list[ContractStatus]", *, is_blind: bool) -> Exit:
    statuses = {each.status for each in contracts}
    if "fail" in statuses:
        return Exit.FAILING
    return Exit.CANNOT_TELL if is_blind or "error" in statuses else Exit.FINE
