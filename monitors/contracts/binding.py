"""Ties a contract to one of the config's warehouses, beside the checks that the config declares."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from lineage.names import Name
from monitors.checks.monitor import Monitor
from monitors.config.sampling import SamplePolicies
from monitors.config.sections import Config, DatasetConfig
from monitors.config.wiring import monitors_of
from monitors.contracts.compiling import Compiled, compile_contract
from monitors.contracts.contract import Contract
from monitors.contracts.reading import read_contract
from monitors.contracts.versions import ContractVersion
from sql.errors import InputError


@dataclass(frozen=True)
class Bound:
    version: ContractVersion
    contract: Contract
    compiled: Compiled
    warehouse: str
    datasets: list[DatasetConfig]
    monitors: list[Monitor]

    @property
    def by_rule(self) -> dict[str, Monitor]:
        """A check is named as its rule, unless something else on its table has that name."""
        names = (name for each in self.compiled.datasets for name in each.check_names)
        return dict(zip(names, self.monitors, strict=True))


def unsaved(text: str, source: str = "contract") -> ContractVersion:
    contract = read_contract(text, source)
    return ContractVersion(contract.id, None, "unsaved", source, contract.text)


def bind(version: ContractVersion, config: Config, warehouse: str | None = None) -> Bound:
    contract = read_contract(version.text, version.source)
    compiled = _compile(contract, config, warehouse)
    own = {"on_write": config.contracts.on_write}
    datasets = [_at_default_cadence(each, config).model_copy(update=own) for each in compiled.datasets]
    return Bound(version, contract, compiled, compiled.warehouse or "", datasets, _monitors(config, datasets))


def under_policies(bound: Bound, config: Config, policies: SamplePolicies) -> Bound:
    """A draft or an old version shows no more of a table than the contracts in force allow."""
    combined = SamplePolicies([*policies.sources, *bound.datasets])
    datasets = [combined.applied_to(dataset, config) for dataset in bound.datasets]
    return replace(bound, datasets=datasets, monitors=_monitors(config, datasets))


class Neighbours:
    """The checks already on each table, so that no two share a name, and with it a history."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._spellings: dict[tuple[str | None, Name], str] = {}
        self._names: dict[tuple[str | None, Name], set[str]] = {}
        self.note(each for each in config.datasets if each.warehouse)

    def fitted(self, bound: Bound) -> Bound:
        datasets = [self._fit(each, bound.version.id) for each in bound.datasets]
        return replace(bound, datasets=datasets, monitors=_monitors(self._config, datasets))

    def admit(self, bound: Bound) -> Bound:
        fitted = self.fitted(bound)
        self.note(fitted.datasets)
        return fitted

    def _fit(self, dataset: DatasetConfig, contract_id: str) -> DatasetConfig:
        place = self._place(dataset)
        taken = self._names.get(place, set())
        checks = tuple(
            check.model_copy(update={"name": f"{contract_id}/{name}"}) if name in taken else check
            for name, check in zip(dataset.check_names, dataset.checks, strict=True)
        )
        # One spelling lets all of a table's checks share a scan, and be asked for together.
        changes = {"table": self._spellings.get(place, dataset.table), "checks": checks}
        fields = {name: getattr(dataset, name) for name in dataset.model_fields_set}
        return DatasetConfig.model_construct(None, **fields | changes)

    def note(self, datasets: Iterable[DatasetConfig]) -> None:
        for dataset in datasets:
            self._spellings.setdefault(self._place(dataset), dataset.table)
            self._names.setdefault(self._place(dataset), set()).update(dataset.check_names)

    def _place(self, dataset: DatasetConfig) -> tuple[str | None, Name]:
        return dataset.warehouse, self._config.warehouses[dataset.warehouse or ""].dataset_name(dataset.table)


def _compile(contract: Contract, config: Config, warehouse: str | None) -> Compiled:
    try:
        return compile_contract(contract, config.warehouses, warehouse)
    except InputError:
        # A misspelt warehouse must not send the checks to the default one.
        if warehouse or "warehouse" in contract.custom or not config.contracts.warehouse:
            raise
    return compile_contract(contract, config.warehouses, config.contracts.warehouse)


def _at_default_cadence(dataset: DatasetConfig, config: Config) -> DatasetConfig:
    has_own = "every" in dataset.model_fields_set
    return dataset if has_own else dataset.model_copy(update={"every": config.contracts.every})


def _monitors(config: Config, datasets: list[DatasetConfig]) -> list[Monitor]:
    return monitors_of(config.model_copy(update={"datasets": tuple(datasets)}))
