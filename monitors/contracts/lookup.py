"""Finds a contract by its id, or one version of it by a pin such as `orders@v3`."""

import difflib
from contextlib import suppress
from dataclasses import dataclass

from monitors.config.sections import Config
from monitors.contracts import registry
from monitors.contracts.catalog import Catalog, Entry
from monitors.contracts.folder import ContractFile
from monitors.contracts.gathering import file_version
from monitors.contracts.versions import ContractVersion, pin, split_pin
from sql.errors import AmbiguousError, InputError, NotFoundError
from sql.store import Store

LISTED = 20


@dataclass(frozen=True)
class Lookup:
    store: Store
    config: Config
    catalog: Catalog

    def entry(self, name: str) -> Entry:
        """The standard suggests UUIDs as ids, so a contract's name will do too."""
        entries = self.catalog.entries
        if name in entries:
            return entries[name]
        named = [key for key, each in entries.items() if each.bound and each.bound.contract.name == name]
        if len(named) == 1:
            return entries[named[0]]
        if named:
            raise AmbiguousError(f"Several contracts are named {name!r}. Choose an id:{_listed(named)}")
        choices = difflib.get_close_matches(name, entries) or list(entries)
        fix = (
            f"Choose from:{_listed(choices)}"
            if entries
            else "Publish one, or set contracts.folder in the config."
        )
        raise NotFoundError(f"No contract has the id {name[:200]!r}. {fix}")

    def find(self, ref: str) -> ContractVersion:
        name, number = (ref, None) if ref in self.catalog.entries else split_pin(ref)
        entry = self.entry(name)
        if number is not None:
            return self._pinned(entry, number)
        # Whoever asks for the newest must not be handed an older one unawares.
        if entry.unreadable or entry.version is None:
            raise InputError(entry.unreadable)
        return entry.version

    def history(self, name: str) -> list[ContractVersion]:
        """Newest first. Files that cannot be read are left out."""
        entry, found = self.entry(name), []
        for file in self.files_of(entry):
            with suppress(InputError):
                found.append(self._read(file))
        found += self._saved(entry)
        return sorted(found, key=lambda each: (each.version is not None, -(each.version or 0)))

    def files_of(self, entry: Entry) -> list[ContractFile]:
        return self.catalog.listing.families.get(entry.family or "", [])

    def _pinned(self, entry: Entry, number: int) -> ContractVersion:
        files, saved = self.files_of(entry), self._saved(entry)
        found = [self._read(each) for each in files if each.version == number]
        found += [each for each in saved if each.version == number]
        if not found:
            kept = [each.version for each in files] + [each.version for each in saved]
            numbers = sorted(set(filter(None, kept)), reverse=True)
            known = ", ".join(f"v{each}" for each in numbers[:LISTED])
            fix = f"It has {known}." if known else "Its file has no number; publish it to get one."
            raise NotFoundError(f"There is no {pin(entry.id, number)}. {fix}")
        if any(each.text != found[0].text for each in found):
            places = " and ".join(
                each.source if each.origin == "folder" else "the registry" for each in found
            )
            raise InputError(f"{pin(entry.id, number)} differs between {places}. Renumber the file.")
        return found[0]

    def _saved(self, entry: Entry) -> list[ContractVersion]:
        with self.store.read() as connection:
            return registry.versions_of(connection, entry.id)

    def _read(self, file: ContractFile) -> ContractVersion:
        assert self.config.contracts.folder
        return file_version(self.config.contracts.folder, file.path)


def _listed(ids: list[str]) -> str:
    return "".join(f"\n  {each}" for each in ids[:LISTED])
