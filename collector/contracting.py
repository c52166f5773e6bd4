"""What the command line, the API and the pages do with contracts."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from pathlib import Path

from collector import clock
from collector.installation import Installation
from monitors.checks.results import CheckResults, as_answer
from monitors.checks.runner import run_checks
from monitors.contracts import proposing, registry
from monitors.contracts.binding import Bound, Neighbours, bind, under_policies, unsaved
from monitors.contracts.catalog import Entry
from monitors.contracts.git import Repository
from monitors.contracts.harm import ContractDiff, compare
from monitors.contracts.linting import Lint, lint_contract
from monitors.contracts.lookup import Lookup
from monitors.contracts.status import ContractList, ContractStatus, list_contracts, status_of
from monitors.contracts.versions import ContractVersion, Saved, VersionList, split_pin
from sql.errors import ConflictError, InputError

UNSAVED = "contract"


@dataclass(frozen=True)
class Contracts:
    """A `ref` is an id, or a pin such as `orders@v3`. A `source` names unsaved text in messages."""

    site: Installation

    def find(self, ref: str) -> ContractVersion:
        return self._lookup.find(ref)

    def versions(self, contract_id: str) -> VersionList:
        return VersionList(self._lookup.history(self._entry(contract_id).id))

    def list(self) -> ContractList:
        with self.site.snapshot() as snapshot:
            return list_contracts(snapshot, self.site.catalog)

    def status(self, ref: str) -> ContractStatus:
        """Of the version in force, whichever is pinned."""
        with self.site.snapshot() as snapshot:
            return status_of(snapshot, self._entry(ref))

    def bound(self, ref: str, warehouse: str | None = None) -> Bound:
        return self._bind(self.find(ref), warehouse)

    def bound_text(self, text: str, warehouse: str | None = None, source: str = UNSAVED) -> Bound:
        return self._bind(unsaved(text, source), warehouse)

    def lint(self, text: str, source: str = UNSAVED) -> Lint:
        return lint_contract(text, source)

    def preview(self, text: str, warehouse: str | None = None, source: str = UNSAVED) -> CheckResults:
        monitors = self.bound_text(text, warehouse, source).monitors
        return as_answer(run_checks(self.site.config.warehouses, monitors, clock.now()))

    def save(
        self,
        text: str,
        base_version: int | None = None,
        *,
        by: str | None = None,
        note: str | None = None,
        source: str = UNSAVED,
    ) -> Saved:
        draft = replace(unsaved(text, source), saved_at=clock.now(), saved_by=by, note=note)
        if self.site.config.warehouses:
            # Refused now, or it would replace a version that is monitored by one that cannot be.
            bind(draft, self.site.declared)
        entry = self.site.catalog.entries.get(draft.id)
        files = self._lookup.files_of(entry) if entry else []
        if entry and entry.version and entry.version.origin == "folder":
            if entry.version.text != draft.text:
                raise ConflictError(
                    f"{draft.id} is kept in {entry.version.source}, which outranks the registry, so saving "
                    "would change nothing. Propose the change, or edit that file."
                )
            if entry.version.version is not None:
                return Saved(entry.version, created=False)
        taken = max((each.version or 0 for each in files), default=0)
        return registry.save_version(self.site.store, draft, base_version, taken)

    def retire(self, contract_id: str, *, by: str | None = None, note: str | None = None) -> ContractVersion:
        entry = self._lookup.entry(contract_id)
        if entry.family is not None or entry.version is None:
            raise ConflictError(f"{entry.id} is kept in the folder. Set `status: retired` in its file.")
        registry.retire_version(self.site.store, entry.version, clock.now(), by, note)
        return self.find(entry.version.ref)

    def diff(
        self,
        new_text: str,
        against: str | None = None,
        old_text: str | None = None,
        *,
        source: str = UNSAVED,
        old_source: str = "old contract",
    ) -> ContractDiff:
        new = unsaved(new_text, source)
        if old_text is not None:
            return self.compare(unsaved(old_text, old_source), new)
        return self.compare(self.find(against) if against else self._in_force(new.id), new)

    def compare(self, old: ContractVersion | None, new: ContractVersion) -> ContractDiff:
        with self.site.snapshot(downstream=True) as snapshot:
            return compare(snapshot, self.site.declared, old, new)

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
        numbered = (each for each in self._lookup.history(version.id) if each.version)
        return next((each for each in numbered if (each.version or 0) < (version.version or inf)), None)

    @property
    def can_propose(self) -> bool:
        folder = self.site.config.contracts.folder
        with suppress(InputError):
            return folder is not None and bool(Repository(folder, os.environ))
        return False

    def propose(
        self, text: str, *, by: str | None = None, note: str | None = None, file: Path | None = None
    ) -> proposing.Proposal:
        """`file` is where the text was read from, if that was on this machine."""
        draft = replace(unsaved(text, str(file or UNSAVED)), saved_by=by, note=note)
        if self.site.config.warehouses:
            bind(draft, self.site.declared)
        place = self._place_of(draft, file)
        repository = Repository(place.parent, os.environ)
        entry = self.site.catalog.entries.get(draft.id)
        saved = entry.version if entry and entry.family is None else None
        return proposing.propose(
            repository,
            self.site.config.contracts.git,
            repository.path_of(place),
            draft,
            lambda committed, new: self.compare(committed or saved, new),
        )

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.site.store, self.site.declared, self.site.catalog)

    def _entry(self, ref: str) -> Entry:
        return self._lookup.entry(ref if ref in self.site.catalog.entries else split_pin(ref)[0])

    def _in_force(self, contract_id: str) -> ContractVersion | None:
        entry = self.site.catalog.entries.get(contract_id)
        return entry.version if entry else None

    def _bind(self, version: ContractVersion, warehouse: str | None) -> Bound:
        neighbours = Neighbours(self.site.declared)
        # In the catalog's order, so that each check is named as it is when monitored.
        for key, entry in self.site.catalog.entries.items():
            if entry.bound and key < version.id:
                neighbours.note(entry.bound.datasets)
        bound = neighbours.fitted(bind(version, self.site.declared, warehouse))
        return under_policies(bound, self.site.declared, self.site.catalog.policies)

    def _committed(self, file: Path) -> ContractVersion | None:
        with suppress(InputError):
            repository = Repository(file.parent, os.environ)
            base = proposing.base_commit(repository, self.site.config.contracts.git)
            return proposing.committed_version(repository, base, repository.path_of(file))
        return None

    def _place_of(self, draft: ContractVersion, file: Path | None) -> Path:
        folder, entry = self.site.config.contracts.folder, self.site.catalog.entries.get(draft.id)
        if file and (folder is None or file.resolve().is_relative_to(folder.resolve())):
            return file
        if folder is None:
            raise InputError("Proposing needs contracts.folder in the config, inside a git repository.")
        if entry and (files := self._lookup.files_of(entry)):
            return folder / files[0].path
        name = proposing.slug(draft.id)
        published = (entry and entry.version and entry.version.version) or 0
        return folder / name / f"{name}.v{published + 1}.yaml"
