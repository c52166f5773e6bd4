"""Ties a contract to a warehouse, so that its tables are checked like any dataset in the config."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath

from lineage.names import Name
from monitors.checks.base import Check
from monitors.checks.kinds.keys import References
from monitors.checks.monitor import Monitor
from monitors.config.sample_policies import SamplePolicies
from monitors.config.sections import Config, DatasetConfig
from monitors.config.settings import monitors_of
from monitors.contracts.contract import Contract, ContractRule, Node, TablePlan, nodes
from monitors.contracts.lint import read_contract
from monitors.contracts.registry import ContractVersion
from monitors.warehouses.registry import ENGINES, WarehouseConfig, table_parts
from sql.errors import InputError


@dataclass(frozen=True)
class Compiled:
    warehouse: str
    # The tables that have checks.
    datasets: list[DatasetConfig]
    tables: list[str]
    rules: list[ContractRule]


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
        names = (name for dataset in self.compiled.datasets for name in dataset.check_names)
        return dict(zip(names, self.monitors, strict=True))

    @property
    def primary_keys(self) -> dict[str, list[str]]:
        """By table."""
        named = (rule.name for rule in self.contract.rules if rule.kind == "primaryKey")
        monitors = filter(None, map(self.by_rule.get, named))
        return {monitor.table: list(getattr(monitor.check, "columns", None) or ()) for monitor in monitors}


class Neighbours:
    """The checks already on each table, so that no two share a name, and with it a history."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._spellings: dict[tuple[str | None, Name], str] = {}
        self._names: dict[tuple[str | None, Name], set[str]] = {}
        self.note(dataset for dataset in config.datasets if dataset.warehouse)

    def fitted(self, bound: Bound) -> Bound:
        datasets = [self._fit(dataset, bound.version.id) for dataset in bound.datasets]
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


def unsaved(text: str, source: str = "contract") -> ContractVersion:
    contract = read_contract(text, source)
    return ContractVersion(contract.id, None, "unsaved", source, contract.text)


def bind(version: ContractVersion, config: Config, warehouse: str | None = None) -> Bound:
    contract = read_contract(version.text, version.source)
    compiled = compile_contract(contract, config.warehouses, warehouse, config.contracts.warehouse)
    every, on_write = config.contracts.every, config.contracts.on_write
    datasets = [
        dataset.model_copy(
            update={"on_write": on_write} | ({} if "every" in dataset.model_fields_set else {"every": every})
        )
        for dataset in compiled.datasets
    ]
    return Bound(version, contract, compiled, compiled.warehouse, datasets, _monitors(config, datasets))


def compile_contract(
    contract: Contract,
    warehouses: Mapping[str, WarehouseConfig],
    asked: str | None,
    default: str | None = None,
) -> Compiled:
    try:
        name = _warehouse_of(contract, warehouses, asked)
    except InputError:
        # A misspelt warehouse must not send the checks to the default one.
        if asked or "warehouse" in contract.custom or not default:
            raise
        name = _warehouse_of(contract, warehouses, default)
    schema = _schema_of(contract, name, warehouses[name])

    def placed(table: str) -> str:
        return f"{schema}.{table}" if schema and len(table_parts(table)) == 1 else table

    def with_parent(check: Check) -> Check:
        if isinstance(check, References):
            return check.model_copy(update={"parent": placed(check.parent)})
        return check

    def dataset(plan: TablePlan) -> DatasetConfig:
        settings = {"owner": contract.owner, **plan.settings, "table": placed(plan.table), "warehouse": name}
        # The checks are valid already, and the config has no name for an invalid rule's.
        checks = tuple(map(with_parent, plan.checks))
        return DatasetConfig.model_validate(settings).model_copy(update={"checks": checks})

    datasets = [dataset(plan) for plan in contract.plans if plan.checks]
    rules = [replace(rule, table=rule.table and placed(rule.table)) for rule in contract.rules]
    return Compiled(name, datasets, list(map(placed, contract.tables)), rules)


def under_policies(bound: Bound, config: Config, policies: SamplePolicies) -> Bound:
    """A draft or an old version shows no more of a table than the contracts in force allow."""
    combined = SamplePolicies([*policies.sources, *bound.datasets], policies.at_risk)
    datasets = [combined.applied_to(dataset, config) for dataset in bound.datasets]
    return replace(bound, datasets=datasets, monitors=_monitors(config, datasets))


def _monitors(config: Config, datasets: list[DatasetConfig]) -> list[Monitor]:
    return monitors_of(config.model_copy(update={"datasets": tuple(datasets)}))


def _warehouse_of(contract: Contract, warehouses: Mapping[str, WarehouseConfig], asked: str | None) -> str:
    known = ", ".join(warehouses) or "none; add a warehouses section to the config"
    if named := asked or contract.custom.get("warehouse"):
        if str(named) not in warehouses:
            raise InputError(f"No warehouse is named {named!r} (known: {known}).")
        return str(named)
    servers = nodes(contract.document, "servers")
    by_name = [name for name in warehouses if any(server.get("server") == name for server in servers)]
    by_address = [
        name for name, config in warehouses.items() if any(_is_at(server, config) for server in servers)
    ]
    candidates = by_name or by_address or list(warehouses)
    if len(candidates) != 1:
        raise InputError(
            f"The contract {contract.id} does not say which warehouse holds its tables (known: {known}). "
            "Give it the custom property `warehouse`, or name one where it is run."
        )
    return candidates[0]


def _schema_of(contract: Contract, name: str, config: WarehouseConfig) -> str | None:
    """That of the server which is this warehouse, or else the one that all servers of its kind share."""
    servers = nodes(contract.document, "servers")
    fitting = (
        [server for server in servers if server.get("server") == name]
        or [server for server in servers if _is_at(server, config)]
        or [server for server in servers if _is_kind(server, config)]
    )
    schemas = {str(server.get("schema") or server.get("dataset") or "") for server in fitting}
    if len(schemas) > 1:
        raise InputError(
            f"The servers of the contract {contract.id} differ in their schema. "
            f"Name the one that is meant `server: {name}`, like the warehouse."
        )
    return next(iter(schemas), None) or None


def _is_kind(server: Node, config: WarehouseConfig) -> bool:
    return ENGINES.get(str(server.get("type"))) is type(config.engine)


def _is_at(server: Node, config: WarehouseConfig) -> bool:
    url = config.engine.url
    database = str(server.get("database") or server.get("catalog") or "")
    if not _is_kind(server, config):
        return False
    if url.host is None:
        return PurePath(database).name == PurePath(url.database or "").name
    host = str(server.get("host") or server.get("account") or server.get("project"))
    port = url.port or config.engine.default_port
    return (
        host.lower() == url.host.lower()
        and (port is None or str(server.get("port", port)) == str(port))
        and database.lower() in ("", (url.database or database).split("/")[0].lower())
    )
