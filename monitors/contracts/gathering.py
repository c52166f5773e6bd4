"""Reads every contract into one catalog. No fault in one keeps another from being monitored."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from lineage.text import storable
from monitors.config.sampling import SamplePolicies
from monitors.config.sections import Config, DatasetConfig
from monitors.contracts.binding import Neighbours, bind
from monitors.contracts.catalog import ContractProblem, Entry
from monitors.contracts.compiling import compile_contract
from monitors.contracts.folder import ContractFile, LastGood, Listing
from monitors.contracts.linting import lint_contract
from monitors.contracts.reading import read_contract
from monitors.contracts.salvage import presumed_masks, tables_named_in
from monitors.contracts.versions import ContractVersion
from monitors.contracts.yaml_text import read_file
from sql.errors import InputError

logger = logging.getLogger(__name__)


def file_version(folder: Path, path: str, text: str | None = None) -> ContractVersion:
    source = storable(str(folder / path))
    contract = read_contract(read_file(folder / path) if text is None else text, source)
    return ContractVersion(contract.id, ContractFile(path).version, "folder", source, contract.text)


class Gatherer:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.problems: list[ContractProblem] = []
        self._entries: dict[str, Entry] = {}
        self._presumed: list[DatasetConfig] = []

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
        for family in sorted(found, key=lambda each: (not found[each][1], each not in remembered, each)):
            entry, good = found[family]
            is_added = self._add(entry)
            if is_added and good:
                working[family] = good
            if (entry.unreadable or not is_added) and families[family]:
                with suppress(InputError):
                    self._presumed += presumed_masks(read_file(folder / families[family][0].path))
        return working

    def add_registry(self, saved: Sequence[ContractVersion]) -> None:
        for version in saved:
            holder = self._entries.get(version.id)
            if holder is None:
                self._add(self._from_version(version))
            elif holder.version is None and not version.retired_at:
                stand_in = self._from_version(version)
                self._entries[version.id] = replace(holder, version=version, bound=stand_in.bound)

    def fitted_entries(self) -> dict[str, Entry]:
        neighbours = Neighbours(self.config)
        return {
            key: replace(each, bound=neighbours.admit(each.bound)) if each.bound else each
            for key, each in sorted(self._entries.items())
        }

    def policies(self) -> SamplePolicies:
        """A column stays classified while its contract is retired, or cannot be monitored."""
        datasets = list(self.config.datasets)
        for entry in self._entries.values():
            datasets += entry.bound.datasets if entry.bound else []
            with suppress(InputError):
                plans = read_contract(entry.version.text, entry.version.source).plans if entry.version else []
                datasets += [
                    DatasetConfig.model_validate({**plan.settings, "table": plan.table})
                    for plan in plans
                    if not (entry.bound and plan.checks)
                ]
        return SamplePolicies(datasets, self._presumed)

    def _add(self, entry: Entry) -> bool:
        holder = self._entries.setdefault(entry.id, entry)
        if entry.problem:
            self.problems.append(entry.problem)
        elif holder is not entry and entry.version and holder.version:
            message = (
                f"{entry.version.source} has the same id as {holder.version.source} ({entry.id}), "
                "and is not monitored. Give it an id of its own, or delete one of them."
            )
            self.problems.append(ContractProblem(entry.id, entry.version.source, message))
        return holder is entry

    def _from_version(self, version: ContractVersion) -> Entry:
        if version.retired_at:
            return Entry(version.id, version, is_retired=True)
        try:
            if (read_contract(version.text, version.source).status or "").lower() == "retired":
                return Entry(version.id, version, is_retired=True)
            return Entry(version.id, version, bind(version, self.config))
        except Exception as error:
            is_fault = bool(self.config.warehouses) or version.origin == "folder"
            problem = _problem(version.id, version.source, _reason(error, version.source), version)
            return Entry(version.id, version, problem=replace(problem, is_fault=is_fault))

    def _from_files(
        self, folder: Path, family: str, files: list[ContractFile], last_good: LastGood | None
    ) -> tuple[Entry, LastGood | None]:
        newest, reason, source = None, None, storable(str(folder / (files[0].path if files else family)))
        if files:
            try:
                newest = replace(self._from_version(file_version(folder, files[0].path)), family=family)
            except Exception as error:
                reason = _reason(error, source)
            if newest and newest.version and not newest.problem:
                return newest, LastGood(files[0].path, newest.version.text)
            reason = newest.problem.message if newest and newest.problem else reason
        for path, version in _stand_ins(folder, files[1:], last_good):
            entry = replace(self._from_version(version), family=family, unreadable=reason)
            if not entry.problem:
                still = f"{reason}\nThe version that last worked is still in force."
                problem = _problem(entry.id, source, still, version) if reason else None
                return replace(entry, problem=problem), LastGood(path, version.text)
        if newest:
            return newest, last_good
        return _never_worked(family, files, source, reason or f"{source} cannot be read."), last_good


def _never_worked(family: str, files: list[ContractFile], source: str, reason: str) -> Entry:
    """Its id and tables as far as they can be made out, so that whoever asks for them hears why."""
    problem = ContractProblem(None, source, reason)
    with suppress(Exception):
        lint = lint_contract(text := read_file(Path(source)), source)
        tables = sorted({each.table for each in lint.rules if each.table}) or tables_named_in(text)
        problem = replace(problem, id=lint.id and storable(lint.id), tables=tables)
    name = PurePosixPath(family).name
    stem = name if files and files[0].version is not None else name.rpartition(".")[0].removesuffix(".odcs")
    problem = replace(problem, tables=problem.tables or [stem])
    return Entry(problem.id or stem, None, None, problem, reason, family=family)


def _stand_ins(
    folder: Path, older: list[ContractFile], last_good: LastGood | None
) -> Iterator[tuple[str, ContractVersion]]:
    candidates: list[tuple[str, str | None]] = [(last_good.path, last_good.text)] if last_good else []
    for path, text in (*candidates, *((each.path, None) for each in older)):
        with suppress(Exception):
            yield path, file_version(folder, path, text)


def _problem(contract_id: str, source: str, message: str, version: ContractVersion) -> ContractProblem:
    with suppress(Exception):
        contract = read_contract(version.text, version.source)
        return ContractProblem(
            contract_id, source, message, compile_contract(contract).tables, contract.owner
        )
    return ContractProblem(contract_id, source, message)


def _reason(error: Exception, source: str) -> str:
    if not isinstance(error, InputError):
        logger.debug("Reading %s failed", source, exc_info=error)
    text = storable(str(error) if isinstance(error, InputError) else f"cannot be used: {error!r}")
    return text if source in text else f"{source}: {text}"
