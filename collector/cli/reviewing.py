"""Commands for reviewing a change to a contract before it is in force."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from collector.cli.options import DEFAULT_DB, AsJson, ConfigFile, Db, Exit, Url
from collector.cli.registry import ContractPath, Note, contracts_in, route_of
from collector.cli.sources import remote, user

if TYPE_CHECKING:
    from collections.abc import Callable

    from collector.contracting import Contracts
    from monitors.contracts.harm import ContractDiff
    from monitors.contracts.versions import ContractVersion


def diff(
    old: Annotated[str, typer.Argument(metavar="[OLD]", help="A file, an id, or a pin such as orders@v3.")],
    new: Annotated[
        str | None, typer.Argument(metavar="NEW", help="Given alone, it is compared with what it replaces.")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Compare two versions of a contract. A breaking change exits 1, and lists whom it hits."""
    from collector.cli.output import print_json
    from collector.cli.registry_text import print_diff

    names = (old, new) if new else (None, old)
    answer = _remote_diff(url, *names) if url else _local_diff(contracts_in(db, config), *names)
    (print_json if as_json else print_diff)(answer)
    raise typer.Exit(Exit.FAILING if answer.breaking else Exit.FINE)


def propose(
    file: ContractPath,
    note: Note = None,
    by: Annotated[str | None, typer.Option("--by", help="The commit's author. Default: git's.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Commit a contract to a new git branch. Your working tree, index and branch stay as they are."""
    from collector.cli.output import print_json, say
    from collector.cli.registry_text import print_diff
    from monitors.contracts.proposing import Proposal
    from monitors.contracts.yaml_text import read_file

    text = read_file(file)
    if url:
        answer = remote(url).post(
            "contracts/propose", Proposal, {"text": text, "by": by or user(), "note": note}
        )
    else:
        answer = contracts_in(db, config).propose(text, by=by, note=note, file=file)
    if as_json:
        print_json(answer)
        return
    print_diff(answer.diff)
    say(f"{answer.path} is on the branch ", (answer.branch, "bold"), f", as {answer.commit[:8]}.")
    say(
        f"It is pushed to {answer.pushed}."
        if answer.pushed
        else f"To share it: git push origin {answer.branch}"
    )


def _local_diff(contracts: "Contracts", old: str | None, new: str) -> "ContractDiff":
    after = _version(new, contracts.find)
    before = _version(old, contracts.find) if old else contracts.replaced_by(after)
    return contracts.compare(before, after)


def _remote_diff(url: str, old: str | None, new: str) -> "ContractDiff":
    from monitors.contracts.harm import ContractDiff
    from monitors.contracts.versions import ContractVersion, VersionList

    collector = remote(url)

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
