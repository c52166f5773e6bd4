"""Operations on contracts."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from pathlib import Path
from typing import Annotated

from pydantic import Field

from collector import clock
from collector.app import App
from collector.operations.masks import masked
from collector.operations.registry import LOCAL_ONLY, LongText, operation
from lineage.text import listed
from monitors.checks.base import CheckStatus
from monitors.checks.history import CheckResult, CheckResults
from monitors.checks.results import as_answer
from monitors.checks.runner import run_checks
from monitors.contracts import registry
from monitors.contracts.binding import Bound, Neighbours, bind, under_policies, unsaved
from monitors.contracts.catalog import ContractEntry, Lookup
from monitors.contracts.diff import ContractDiff, compare
from monitors.contracts.git import Proposal, Repository, base_commit, committed_version, propose, slug
from monitors.contracts.lint import Lint, lint_contract
from monitors.contracts.registry import ContractVersion, Saved, VersionList, split_pin
from monitors.contracts.status import ContractList, ContractStatus, list_contracts, status_of
from monitors.warehouses.engine import WarehouseError
from monitors.warehouses.session import Sessions
from sql.errors import ConflictError, InputError

UNSAVED = "contract"

ContractText = Annotated[str, Field(description="The contract, as YAML or JSON.")]
SourceName = Annotated[
    str, Field(max_length=1000, description="What messages call it, such as its file's name.")
]
Author = Annotated[str, Field(max_length=200)]


@dataclass(frozen=True)
class Contracts:
    """A `ref` is an id, or a pin such as `orders@v3`."""

    app: App

    @operation("GET", "/contracts", name="contracts")
    def list(self) -> ContractList:
        """Every contract in the folder and the registry, with how it is doing."""
        with self.app.snapshot() as snapshot:
            answer = list_contracts(snapshot, self.app.catalog)
        return replace(answer, contracts=[self._masked(status) for status in answer.contracts])

    @operation("POST", "/contracts", name="contract", status=201)
    def save(
        self,
        text: ContractText,
        base_version: Annotated[
            int | None, Field(ge=0, description="The version that was edited, or 0 for a new contract.")
        ] = None,
        *,
        by: Author | None = None,
        note: LongText | None = None,
        source: SourceName = UNSAVED,
    ) -> Saved:
        """Saves the next version: 200 if the newest has this text, and 409 if it is not `base_version`."""
        draft = replace(unsaved(text, source), saved_at=clock.now(), saved_by=by, note=note)
        if self.app.config.warehouses:
            # Refused now, or it would replace a version that is monitored by one that cannot be.
            bind(draft, self.app.declared)
        entry = self.app.catalog.entries.get(draft.id)
        files = self._lookup.files_of(entry) if entry else []
        if entry and entry.version and entry.version.origin == "folder":
            if entry.version.text != draft.text:
                raise ConflictError(
                    f"{draft.id} is kept in {entry.version.source}, which outranks the registry, so saving "
                    "would change nothing. Propose the change, or edit that file."
                )
            if entry.version.version is not None:
                return Saved(entry.version, created=False)
        if base_version is None and entry and entry.bound:
            _refuse_other_tables(entry.bound, self._bind(draft, None))
        taken = max((file.version or 0 for file in files), default=0)
        saved = registry.save_version(self.app.store, draft, base_version, taken)
        self.app.record_contracts()
        return saved

    @operation("POST", "/contracts/lint")
    def lint(self, text: ContractText, source: SourceName = UNSAVED) -> Lint:
        """Its mistakes, and each rule as enforced or not."""
        return lint_contract(text, source)

    @operation("POST", "/contracts/preview")
    def preview(
        self, text: ContractText, warehouse: str | None = None, source: SourceName = UNSAVED
    ) -> CheckResults:
        """Runs an unsaved contract's checks, read-only. Nothing is kept, and nobody is alerted."""
        bound = self.bound_text(text, warehouse, source)
        results = as_answer(run_checks(self.app.config.warehouses, bound.monitors, clock.now())).results
        return CheckResults([*results, *self._missing_tables(bound)])

    @operation("POST", "/contracts/diff")
    def diff(
        self,
        text: ContractText,
        against: Annotated[
            str | None, Field(description="An id or a pin. Default: the one in force.")
        ] = None,
        old_text: ContractText | None = None,
        *,
        source: SourceName = UNSAVED,
        old_source: SourceName = "old contract",
    ) -> ContractDiff:
        """What `text` changes, and whom the breaking changes hit."""
        new = unsaved(text, source)
        if old_text is not None:
            return self.compare(unsaved(old_text, old_source), new)
        return self.compare(self.find(against) if against else self._in_force(new.id), new)

    @operation("POST", "/contracts/propose", name="proposal", status=201)
    def propose(
        self,
        text: ContractText,
        *,
        by: Author | None = None,
        note: LongText | None = None,
        # Where the text was read from.
        file: Annotated[Path | None, LOCAL_ONLY] = None,
        # The file's text when the edit began.
        original: Annotated[str | None, LOCAL_ONLY] = None,
    ) -> Proposal:
        """Commits it to a new branch of the repository that holds the folder of contracts."""
        draft = replace(unsaved(text, str(file or UNSAVED)), saved_by=by, note=note)
        if self.app.config.warehouses:
            bind(draft, self.app.declared)
        place = self._place_of(draft, file)
        repository = Repository(place.parent, os.environ)
        entry = self.app.catalog.entries.get(draft.id)
        saved = entry.version if entry and entry.family is None else None
        return propose(
            repository,
            self.app.config.contracts.git,
            repository.path_of(place),
            draft,
            lambda committed, new: self.compare(committed or saved, new),
            original,
        )

    @operation("POST", "/contracts/{id:path}/retire", name="retirement")
    def retire(self, id: str, *, by: Author | None = None, note: LongText | None = None) -> ContractVersion:
        """Stops monitoring it. Its versions stay, and saving another brings it back."""
        entry = self._lookup.entry(id)
        if entry.family is not None or entry.version is None:
            raise ConflictError(f"{entry.id} is kept in the folder. Set `status: retired` in its file.")
        registry.retire_version(self.app.store, entry.version, clock.now(), by, note)
        return self.find(entry.version.ref)

    @operation("GET", "/contracts/{id:path}/versions")
    def versions(self, id: str) -> VersionList:
        """Newest first."""
        return VersionList(self._lookup.history(self.entry(id).id))

    @operation("GET", "/contracts/{id:path}/status")
    def status(self, id: str) -> ContractStatus:
        """The latest result of each rule."""
        with self.app.snapshot() as snapshot:
            status = status_of(snapshot, self.entry(id))
        return self._masked(status)

    # Last, since its path also matches those above.
    @operation("GET", "/contracts/{ref:path}", name="contract")
    def find(self, ref: str) -> ContractVersion:
        """The version in force, or a pinned one such as `orders@v3`."""
        return self._lookup.find(ref)

    def entry(self, ref: str) -> ContractEntry:
        """Of the version in force, whichever is pinned."""
        return self._lookup.entry(ref if ref in self.app.catalog.entries else split_pin(ref)[0])

    def bound(self, ref: str, warehouse: str | None = None) -> Bound:
        return self._bind(self.find(ref), warehouse)

    def bound_text(self, text: str, warehouse: str | None = None, source: str = UNSAVED) -> Bound:
        return self._bind(unsaved(text, source), warehouse)

    def compare(self, old: ContractVersion | None, new: ContractVersion) -> ContractDiff:
        with self.app.snapshot(downstream=True) as snapshot:
            return compare(snapshot, self.app.declared, old, new)

    def replaced_by(self, version: ContractVersion) -> ContractVersion | None:
        """For a file that is itself in force, that is its last commit or the number before it."""
        in_force, file = self._in_force(version.id), Path(version.source)
        if version.origin == "unsaved":
            if in_force is None:
                return self._committed(file)
            if in_force.origin != "folder" or Path(in_force.source).resolve() != file.resolve():
                return in_force
            version = in_force
        committed = self._committed(file) if version.origin == "folder" else None
        if committed and (
            version.version is None
            or (committed.version == version.version and committed.text != version.text)
        ):
            return committed
        numbered = (earlier for earlier in self._lookup.history(version.id) if earlier.version)
        return next(
            (earlier for earlier in numbered if (earlier.version or 0) < (version.version or inf)), None
        )

    @property
    def can_propose(self) -> bool:
        folder = self.app.config.contracts.folder
        with suppress(InputError):
            return folder is not None and bool(Repository(folder, os.environ))
        return False

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.app.store, self.app.declared, self.app.catalog)

    def _missing_tables(self, bound: Bound) -> Iterator[CheckResult]:
        """Among those without a rule, where no check would notice."""
        checked = {dataset.table for dataset in bound.compiled.datasets}
        with closing(Sessions(self.app.config.warehouses)) as sessions:
            for table in (table for table in bound.compiled.tables if table not in checked):
                try:
                    sessions[bound.warehouse].table(table)
                except WarehouseError as error:
                    yield CheckResult(table, "table", CheckStatus.ERROR, None, str(error), clock.now())

    def _masked(self, status: ContractStatus) -> ContractStatus:
        return replace(status, rules=masked(self.app, status.rules))

    def _in_force(self, contract_id: str) -> ContractVersion | None:
        entry = self.app.catalog.entries.get(contract_id)
        return entry.version if entry else None

    def _bind(self, version: ContractVersion, warehouse: str | None) -> Bound:
        neighbours = Neighbours(self.app.declared)
        # In the catalog's order, so that each check is named as it is when monitored.
        for key, entry in self.app.catalog.entries.items():
            if entry.bound and key < version.id:
                neighbours.note(entry.bound.datasets)
        bound = neighbours.fitted(bind(version, self.app.declared, warehouse))
        return under_policies(bound, self.app.declared, self.app.catalog.policies)

    def _committed(self, file: Path) -> ContractVersion | None:
        with suppress(InputError):
            repository = Repository(file.parent, os.environ)
            base = base_commit(repository, self.app.config.contracts.git)
            return committed_version(repository, base, repository.path_of(file))
        return None

    def _place_of(self, draft: ContractVersion, file: Path | None) -> Path:
        folder, entry = self.app.config.contracts.folder, self.app.catalog.entries.get(draft.id)
        if file and (folder is None or file.resolve().is_relative_to(folder.resolve())):
            return file
        if folder is None:
            raise InputError("Proposing needs contracts.folder in the config, inside a git repository.")
        if entry and (files := self._lookup.files_of(entry)):
            return folder / files[0].path
        name = slug(draft.id)
        published = (entry and entry.version and entry.version.version) or 0
        return folder / name / f"{name}.v{published + 1}.yaml"


def _refuse_other_tables(old: Bound, new: Bound) -> None:
    """Two contracts that happen to share an id would take turns at being monitored."""
    before = old.compiled.tables
    if before and set(before).isdisjoint(new.compiled.tables):
        raise ConflictError(
            f"{old.version.ref} is about {listed(before, 3)}, which this contract would stop monitoring. "
            f"Give it an id of its own, or to replace that one, name {old.version.version} as its base."
        )
