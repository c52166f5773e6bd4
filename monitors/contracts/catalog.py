"""The contracts in force: loading them from the folder and the registry, and finding one by its id."""

import difflib
import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from lineage.names import name_parts
from lineage.text import storable
from monitors.config.sample_policies import SamplePolicies
from monitors.config.sections import Config, DatasetConfig
from monitors.contracts import registry
from monitors.contracts.binding import Bound, Neighbours, bind
from monitors.contracts.compile.airflow_dq import convert
from monitors.contracts.compile.classification import names_at_risk, names_in
from monitors.contracts.compile.draft import tables_of
from monitors.contracts.contract import ContractError
from monitors.contracts.folder import (
    ContractFile,
    LastGood,
    Listing,
    list_folder,
    recall_files,
    remember_files,
)
from monitors.contracts.lint import lint_contract, read_contract
from monitors.contracts.registry import ContractVersion, pin, split_pin
from monitors.contracts.yaml_text import file_content, load_tree, plain, read_file
from sql.errors import AmbiguousError, InputError, NotFoundError
from sql.store import Store

logger = logging.getLogger(__name__)

LISTED = 20


@dataclass(frozen=True)
class ContractProblem:
    id: str | None
    source: str
    message: str
    # The tables that it is known to concern.
    tables: list[str] = field(default_factory=list)
    owner: str | None = None
    # False for mistakes in single rules, and where a registry with no warehouse is not meant to monitor.
    is_fault: bool = True


@dataclass(frozen=True)
class ContractEntry:
    id: str
    # While its file is broken, the version that last worked, if any did.
    version: ContractVersion | None
    # Null unless it is monitored.
    bound: Bound | None = None
    problem: ContractProblem | None = None
    # Why the newest text cannot be read or bound, if `version` stands in for it.
    unreadable: str | None = None
    is_retired: bool = False
    # For a contract in the folder: the key of its files in the listing.
    family: str | None = None


@dataclass(frozen=True)
class Catalog:
    entries: dict[str, ContractEntry] = field(default_factory=dict)
    problems: list[ContractProblem] = field(default_factory=list)
    # What it was read from.
    listing: Listing = field(default_factory=Listing)
    revision: int = 0
    # Those of the config too.
    policies: SamplePolicies = field(default_factory=SamplePolicies, compare=False)

    def applied_to(self, config: Config, more: Sequence[DatasetConfig] = ()) -> Config:
        added = [
            dataset for entry in self.entries.values() if entry.bound for dataset in entry.bound.datasets
        ]
        datasets = tuple(
            self.policies.applied_to(dataset, config) for dataset in (*config.datasets, *added, *more)
        )
        return config.model_copy(update={"datasets": datasets})

    def is_outdated(self, store: Store, config: Config) -> bool:
        with store.read() as connection:
            revision = registry.revision(connection)
        return revision != self.revision or list_folder(config.contracts.folder) != self.listing


@dataclass(frozen=True)
class Lookup:
    store: Store
    config: Config
    catalog: Catalog

    def entry(self, name: str) -> ContractEntry:
        """The standard suggests UUIDs as ids, so a contract's name will do too."""
        entries = self.catalog.entries
        if name in entries:
            return entries[name]
        named = [key for key, entry in entries.items() if entry.bound and entry.bound.contract.name == name]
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
        return sorted(found, key=lambda version: (version.version is not None, -(version.version or 0)))

    def files_of(self, entry: ContractEntry) -> list[ContractFile]:
        return self.catalog.listing.families.get(entry.family or "", [])

    def _pinned(self, entry: ContractEntry, number: int) -> ContractVersion:
        files, saved = self.files_of(entry), self._saved(entry)
        found = [self._read(file) for file in files if file.version == number]
        found += [version for version in saved if version.version == number]
        if not found:
            kept = [file.version for file in files] + [version.version for version in saved]
            numbers = sorted(set(filter(None, kept)), reverse=True)
            known = ", ".join(f"v{other}" for other in numbers[:LISTED])
            fix = f"It has {known}." if known else "Its file has no number; publish it to get one."
            raise NotFoundError(f"There is no {pin(entry.id, number)}. {fix}")
        if any(version.text != found[0].text for version in found):
            places = " and ".join(
                version.source if version.origin == "folder" else "the registry" for version in found
            )
            raise InputError(f"{pin(entry.id, number)} differs between {places}. Renumber the file.")
        return found[0]

    def _saved(self, entry: ContractEntry) -> list[ContractVersion]:
        with self.store.read() as connection:
            return registry.versions_of(connection, entry.id)

    def _read(self, file: ContractFile) -> ContractVersion:
        assert self.config.contracts.folder
        return _file_version(self.config.contracts.folder, file.path)


def load_catalog(store: Store | None, config: Config, *, record: bool = False) -> Catalog:
    """Without a store, it is the folder alone, as it is now. Only with `record` does it write."""
    folder, revision, saved, remembered = config.contracts.folder, 0, [], {}
    if store:
        with store.read() as connection:
            revision, saved = registry.revision(connection), registry.newest_versions(connection)
            remembered = recall_files(connection, folder) if folder else {}
    if not (folder or saved):
        return Catalog(policies=SamplePolicies(config.datasets))
    listing, loader = list_folder(folder), _Loader(config)
    if folder:
        working = loader.add_folder(folder, listing, remembered)
        if store and record:
            remember_files(store, folder, remembered, working)
    loader.add_registry(saved)
    return Catalog(loader.fitted_entries(), loader.problems, listing, revision, loader.policies())


class _Loader:
    """Reads every contract. No fault in one keeps another from being monitored."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.problems: list[ContractProblem] = []
        self._entries: dict[str, ContractEntry] = {}
        self._at_risk: list[frozenset[str]] = []

    def add_folder(
        self, folder: Path, listing: Listing, remembered: Mapping[str, LastGood]
    ) -> dict[str, LastGood]:
        """Returns what to remember."""
        families = dict(listing.families)
        if listing.error:
            # A volume that failed to mount has not deleted any contract.
            families |= {family: [] for family in remembered if family not in families}
            still = " The contracts that were last read from it are still monitored." * bool(remembered)
            self.problems.append(ContractProblem(None, str(folder), listing.error + still))
        found = {
            family: self._from_files(folder, family, files, remembered.get(family))
            for family, files in families.items()
        }
        working = {}
        # A copy whose id was left unchanged must not displace its original.
        for family in sorted(found, key=lambda name: (not found[name][1], name not in remembered, name)):
            entry, good = found[family]
            is_added = self._add(entry)
            if is_added and good:
                working[family] = good
            if (entry.unreadable or not is_added) and families[family]:
                self._at_risk.append(names_at_risk(_text_of(folder / families[family][0].path)))
        return working

    def add_registry(self, saved: Sequence[ContractVersion]) -> None:
        for version in saved:
            holder = self._entries.get(version.id)
            if holder is None:
                self._add(self._from_version(version))
            elif holder.version is None and not version.retired_at:
                stand_in = self._from_version(version)
                self._entries[version.id] = replace(holder, version=version, bound=stand_in.bound)

    def fitted_entries(self) -> dict[str, ContractEntry]:
        neighbours = Neighbours(self.config)
        return {
            key: replace(entry, bound=neighbours.admit(entry.bound)) if entry.bound else entry
            for key, entry in sorted(self._entries.items())
        }

    def policies(self) -> SamplePolicies:
        """A column stays classified while its contract is retired, or cannot be monitored."""
        datasets = list(self.config.datasets)
        for entry in self._entries.values():
            datasets += entry.bound.datasets if entry.bound else []
            if not entry.version:
                continue
            try:
                plans = read_contract(entry.version.text, entry.version.source).plans
            except InputError:
                self._at_risk.append(names_at_risk(entry.version.text))
                continue
            datasets += [
                DatasetConfig.model_validate({**plan.settings, "table": plan.table})
                for plan in plans
                if not (entry.bound and plan.checks)
            ]
        return SamplePolicies(datasets, self._at_risk)

    def _add(self, entry: ContractEntry) -> bool:
        holder = self._entries.setdefault(entry.id, entry)
        if entry.problem:
            self.problems.append(entry.problem)
        elif holder is not entry and entry.version and holder.version:
            message = (
                f"{entry.version.source} has the same id as {holder.version.source} ({entry.id}), "
                "and is not monitored. Give it an id of its own, or delete one of them."
            )
            self.problems.append(ContractProblem(entry.id, entry.version.source, message))
        elif entry.bound and entry.version:
            self.problems += _mistakes_in(entry.version)
        return holder is entry

    def _from_version(self, version: ContractVersion) -> ContractEntry:
        if version.retired_at:
            return ContractEntry(version.id, version, is_retired=True)
        contract = None
        try:
            contract = read_contract(version.text, version.source)
            if contract.status.lower() == "retired":
                return ContractEntry(version.id, version, is_retired=True)
            return ContractEntry(version.id, version, bind(version, self.config))
        except Exception as error:
            tables, owner = (contract.tables, contract.owner) if contract else ([], None)
            is_fault = bool(self.config.warehouses) or version.origin == "folder"
            reason = _reason(error, version.source)
            problem = ContractProblem(version.id, version.source, reason, tables, owner, is_fault)
            return ContractEntry(version.id, version, problem=problem)

    def _from_files(
        self, folder: Path, family: str, files: list[ContractFile], last_good: LastGood | None
    ) -> tuple[ContractEntry, LastGood | None]:
        """The newest file. If that cannot be used, the version that last worked, or else an older file."""
        candidates: list[tuple[str, str | None]] = [(file.path, None) for file in files]
        if last_good:
            candidates.insert(1, (last_good.path, last_good.text))
        newest = None
        for path, text in candidates:
            entry = replace(self._from_file(folder, path, text), family=family)
            if (version := entry.version) and not entry.problem:
                if newest and newest.problem:
                    entry = _standing_in(entry, version, newest.problem)
                return entry, LastGood(path, version.text)
            newest = newest or entry
        assert newest
        return newest, last_good

    def _from_file(self, folder: Path, path: str, text: str | None) -> ContractEntry:
        try:
            return self._from_version(_file_version(folder, path, text))
        except Exception as error:
            source, stem = storable(str(folder / path)), ContractFile(path).stem
            reason, text = _reason(error, source), text or _text_of(folder / path)
        # With its id and its tables, so that whoever asks for them hears why they are not monitored.
        contract_id, tables = _subject_of(text, source)
        if not tables:
            names, declared = names_in(text), (dataset.table for dataset in self.config.datasets)
            tables = sorted({stem, *(table for table in declared if name_parts(table)[-1] in names)})
        problem = ContractProblem(contract_id, source, reason, tables)
        return ContractEntry(contract_id or stem, None, problem=problem, unreadable=reason)


def _mistakes_in(version: ContractVersion) -> list[ContractProblem]:
    """For `validate` and `doctor`. The rules' own checks raise the alarm."""
    lint = lint_contract(version.text, version.source)
    message = f"{ContractError(version.source, lint.problems)}\nIts other rules are in force."
    return [] if lint.ok else [ContractProblem(None, version.source, message, is_fault=False)]


def _file_version(folder: Path, path: str, text: str | None = None) -> ContractVersion:
    source = storable(str(folder / path))
    contract = read_contract(read_file(folder / path) if text is None else text, source)
    return ContractVersion(contract.id, ContractFile(path).version, "folder", source, contract.text)


def _standing_in(entry: ContractEntry, version: ContractVersion, newest: ContractProblem) -> ContractEntry:
    contract = read_contract(version.text, version.source)
    message = f"{newest.message}\nThe version that last worked is still in force."
    problem = ContractProblem(entry.id, newest.source, message, contract.tables, contract.owner)
    return replace(entry, problem=problem, unreadable=newest.message)


def _text_of(path: Path) -> str:
    """Of a file that is refused for its size or its encoding, the letters that can be read."""
    try:
        return read_file(path)
    except InputError:
        is_readable = path.is_file() and os.access(path, os.R_OK)
        return file_content(path).replace(b"\0", b"").decode("latin-1") if is_readable else ""


def _subject_of(text: str, source: str) -> tuple[str | None, list[str]]:
    """The id and the tables of a file that is no valid contract, if it is at least YAML."""
    try:
        document = plain(load_tree(text, source))
    except InputError:
        return None, []
    if not isinstance(document, dict):
        return None, []
    tables = sorted({storable(table.physical) for table in tables_of(convert(document).document)})
    return storable(str(document["id"])) if "id" in document else None, tables


def _reason(error: Exception, source: str) -> str:
    if not isinstance(error, InputError):
        logger.debug("Reading %s failed", source, exc_info=error)
    text = storable(str(error) if isinstance(error, InputError) else f"cannot be used: {error!r}")
    return text if source in text else f"{source}: {text}"


def _listed(ids: list[str]) -> str:
    return "".join(f"\n  {contract_id}" for contract_id in ids[:LISTED]) + "\n  ..." * (len(ids) > LISTED)
