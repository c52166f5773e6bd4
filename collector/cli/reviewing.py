"""Commands for reviewing a change to a contract before it is in force."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from collector.cli.options import Exit
from collector.cli.registry import ContractPath, Note, route_of
from collector.cli.sources import Source, user, with_source

if TYPE_CHECKING:
    from collections.abc import Callable

    from collector.cli.remote import Remote
    from collector.contracting import Contracts
    from monitors.contracts.harm import ContractDiff
    from monitors.contracts.versions import ContractVersion


@with_source
def diff(
    source: Source,
    old: Annotated[str, typer.Argument(metavar="[OLD]", help="A file, an id, or a pin such as orders@v3.")],
    new: Annotated[
        str | None, typer.Argument(metavar="NEW", help="Given alone, it is compared with what it replaces.")
    ] = None,
) -> None:
    """Compare two versions of a contract. A breaking change exits 1, and lists whom it hits."""
    from collector.cli.registry_text import print_diff

    names = (old, new) if new else (None, old)
    answer = _remote_diff(source.remote, *names) if source.url else _local_diff(source.contracts, *names)
    source.show(answer, print_diff)
    raise typer.Exit(Exit.FAILING if answer.breaking else Exit.FINE)


@with_source
def propose(
    source: Source,
    file: ContractPath,
    note: Note = None,
    by: Annotated[str | None, typer.Option("--by", help="The commit's author. Default: git's.")] = None,
) -> None:
    """Commit a contract to a new git branch. Your working tree, index and branch stay as they are."""
    from collector.cli.registry_text import print_proposal
    from monitors.contracts.proposing import Proposal
    from monitors.contracts.yaml_text import read_file

    text = read_file(file)
    if source.url:
        answer = source.remote.post(
            "contracts/propose", Proposal, {"text": text, "by": by or user(), "note": note}
        )
    else:
        answer = source.contracts.propose(text, by=by, note=note, file=file)
    source.show(answer, print_proposal)


def _local_diff(contracts: "Contracts", old: str | None, new: str) -> "ContractDiff":
    after = _version(new, contracts.find)
    before = _version(old, contracts.find) if old else contracts.replaced_by(after)
    return contracts.compare(before, after)


def _remote_diff(collector: "Remote", old: str | None, new: str) -> "ContractDiff":
    from monitors.contracts.harm import ContractDiff
    from monitors.contracts.versions import ContractVersion, VersionList

    def find(ref: str) -> ContractVersion:
        return collector.get(route_of(ref), ContractVersion)

    after = _version(new, find)
    before = _version(old, find) if old else None
    if before is None and after.version:
        versions = collector.get(f"{route_of(after.id)}/versions", VersionList).versions
        before = next((each for each in versions if 0 < (each.version or 0) < (after.version or 0)), after)
    body = {"old_text": before.text, "old_source": before.source} if before else {}
    return collector.post("contracts/diff", ContractDiff, body | {"text": after.text, "source": after.source})


def _version(name: str, find: "Callable[[str], ContractVersion]") -> "ContractVersion":
    from monitors.contracts.binding import unsaved
    from monitors.contracts.folder import SUFFIXES
    from monitors.contracts.yaml_text import read_file

    # Path.is_file raises on a name that is too long for a file.
    is_file = name.lower().endswith(SUFFIXES) or os.path.isfile(name)  # noqa: PTH113
    return unsaved(read_file(Path(name)), name) if is_file else find(name)
