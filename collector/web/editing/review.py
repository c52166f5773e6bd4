"""What an edit would do: whether it is valid, whom it breaks, and whether another edit came first."""

from contextlib import suppress
from dataclasses import dataclass, field

from collector.contracting import Contracts
from collector.web.editing.comparing import Line, line_diff, merged
from lineage.names import key_of
from monitors.contracts.harm import ContractDiff
from monitors.contracts.linting import Lint
from monitors.contracts.versions import ContractVersion, pin
from sql.errors import InputError


@dataclass(frozen=True)
class Draft:
    text: str
    # The contract and the version that the editing began from. 0 is a new contract, or a file with no number.
    id: str
    base: int


@dataclass(frozen=True)
class Conflict:
    theirs: ContractVersion
    # What they changed.
    lines: list[Line]
    # With both people's changes, if they do not touch.
    merged: str | None


@dataclass(frozen=True)
class Review:
    lint: Lint
    in_force: ContractVersion | None = None
    base: int = 0
    diff: ContractDiff | None = None
    lines: list[Line] = field(default_factory=list)
    conflict: Conflict | None = None

    @property
    def is_in_folder(self) -> bool:
        return self.in_force is not None and self.in_force.origin == "folder"

    @property
    def consent(self) -> str | None:
        """Names these very breaking changes, so that a tick given for others does not carry over."""
        breaking = [each.message for each in self.diff.changes if each.breaking] if self.diff else []
        return str(key_of(*breaking)) if breaking else None


def review(known: Contracts, draft: Draft) -> Review:
    lint = known.lint(draft.text)
    if not (lint.ok and lint.id):
        entry = known.site.catalog.entries.get(draft.id)
        return Review(lint, entry.version if entry else None)
    entry = known.site.catalog.entries.get(lint.id)
    in_force = entry.version if entry else None
    # Under another id it is another contract.
    base = draft.base if lint.id == draft.id else 0
    if in_force is None:
        return Review(lint, None, base, known.diff(draft.text))
    is_behind = (in_force.version or 0) != base and in_force.text != draft.text
    conflict = _conflict(known, draft, base, in_force) if is_behind else None
    return Review(
        lint, in_force, base, known.diff(draft.text), line_diff(in_force.text, draft.text), conflict
    )


def _conflict(known: Contracts, draft: Draft, base: int, theirs: ContractVersion) -> Conflict:
    with suppress(InputError):
        start = known.find(pin(theirs.id, base)).text
        return Conflict(theirs, line_diff(start, theirs.text), merged(start, draft.text, theirs.text))
    return Conflict(theirs, line_diff("", theirs.text), None)
