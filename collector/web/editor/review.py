"""What an edit would do: whether it is valid, whom it breaks, and how it merges with one that came first."""

from contextlib import suppress
from dataclasses import dataclass, field
from difflib import unified_diff

from collector.operations.contracts import Contracts
from lineage.names import key_of
from monitors.contracts.diff import ContractDiff
from monitors.contracts.lint import Lint
from monitors.contracts.merge import merged
from monitors.contracts.registry import ContractVersion, pin
from sql.errors import InputError

TONES = {"+": "good", "-": "bad", "@": "none"}


@dataclass(frozen=True)
class EditorText:
    text: str
    # The contract and the version that the editing began from. 0 is a new contract, or a file with no number.
    id: str
    base: int
    # What its file held then, if it has one. A pull may change that while the editor is open.
    original: str = ""


def begun_from(text: str, version: ContractVersion) -> EditorText:
    return EditorText(
        text, version.id, version.version or 0, version.text if version.origin == "folder" else ""
    )


@dataclass(frozen=True)
class DiffLine:
    tone: str
    text: str


@dataclass(frozen=True)
class Conflict:
    theirs: ContractVersion
    # What they changed.
    lines: list[DiffLine]
    # With both people's changes, if they do not touch.
    merged: str | None


@dataclass(frozen=True)
class EditReview:
    lint: Lint
    in_force: ContractVersion | None = None
    base: int = 0
    diff: ContractDiff | None = None
    lines: list[DiffLine] = field(default_factory=list)
    conflict: Conflict | None = None
    # The contract that was being edited, if the text now has another id.
    renamed: ContractVersion | None = None

    @property
    def is_in_folder(self) -> bool:
        return self.in_force is not None and self.in_force.origin == "folder"

    @property
    def is_merely_copied(self) -> bool:
        """Nothing that is saved or proposed here can take the old id out of its file."""
        return self.renamed is not None and self.renamed.origin == "folder"

    @property
    def consent(self) -> str | None:
        """Names these very breaking changes, so that a tick given for others does not carry over."""
        breaking = [change.message for change in self.diff.changes if change.breaking] if self.diff else []
        return str(key_of(*breaking)) if breaking else None


def review(known: Contracts, draft: EditorText) -> EditReview:
    lint = known.lint(draft.text)
    if not (lint.ok and lint.id):
        entry = known.app.catalog.entries.get(draft.id)
        return EditReview(lint, entry.version if entry else None)
    entry = known.app.catalog.entries.get(lint.id)
    in_force = entry.version if entry else None
    # Under another id it is another contract.
    base = draft.base if lint.id == draft.id else 0
    began = known.app.catalog.entries.get(draft.id) if lint.id != draft.id else None
    renamed = began.version if began and began.version and not began.version.retired_at else None
    if in_force is None and renamed:
        diff = known.diff(draft.text, old_text=renamed.text, old_source=renamed.ref)
        return EditReview(lint, None, base, diff, line_diff(renamed.text, draft.text), renamed=renamed)
    if in_force is None:
        return EditReview(lint, None, base, known.diff(draft.text))
    if draft.original and in_force.origin == "folder" and draft.original != in_force.text:
        # A proposal is merged with what was pulled since, so only the edit itself is a change.
        diff = known.diff(draft.text, old_text=draft.original, old_source=in_force.ref)
        return EditReview(lint, in_force, base, diff, line_diff(draft.original, draft.text), renamed=renamed)
    is_behind = (in_force.version or 0) != base and in_force.text != draft.text
    conflict = _conflict(known, draft, base, in_force) if is_behind else None
    return EditReview(
        lint, in_force, base, known.diff(draft.text), line_diff(in_force.text, draft.text), conflict, renamed
    )


def line_diff(old: str, new: str) -> list[DiffLine]:
    lines = list(unified_diff(old.splitlines(), new.splitlines(), lineterm="", n=2))[2:]
    return [DiffLine(TONES.get(line[0], ""), line) for line in lines]


def _conflict(known: Contracts, draft: EditorText, base: int, theirs: ContractVersion) -> Conflict:
    with suppress(InputError):
        start = known.find(pin(theirs.id, base)).text
        return Conflict(theirs, line_diff(start, theirs.text), merged(start, draft.text, theirs.text))
    return Conflict(theirs, line_diff("", theirs.text), None)
