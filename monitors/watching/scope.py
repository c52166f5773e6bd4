"""Which tables of a warehouse are watched, and by which checks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from sqlalchemy import select

from lineage.graph.identity import canonical, datasets_declared_by, spellings
from lineage.names import Name, leaf_key, twin_namespace
from lineage.settings import DeclaredDataset
from lineage.snapshot import Snapshot
from monitors.checks.base import Check
from monitors.checks.monitor import Monitor
from monitors.config.sections import Config
from monitors.warehouses.registry import WarehouseConfig, table_parts
from monitors.watching.judging import FRESHNESS, SCHEMA, VOLUME
from sql.schema import datasets

Parts = tuple[str, ...]

REPLACED_BY = {FRESHNESS: "freshness", VOLUME: "volume", SCHEMA: "schema"}


class Automatic(Check):
    # A failed pipeline above the table is the better thing to be told of.
    judges_content: ClassVar[bool] = False


_CHECKS = {name: Automatic(type=name) for name in REPLACED_BY}


@dataclass(frozen=True, eq=False)
class Scope:
    name: str
    config: Config

    @property
    def warehouse(self) -> WarehouseConfig:
        return self.config.warehouses[self.name]

    def dataset(self, parts: Parts) -> Name:
        return Name(self._namespace, ".".join(parts))

    def monitor(self, parts: Parts, check: str) -> Monitor:
        table, every = table_name(self.warehouse, parts), self.warehouse.watch.every
        return Monitor(self.name, table, self.dataset(parts), check, _CHECKS[check], None, "UTC", every)

    def is_promoted(self, parts: Parts, check: str) -> bool:
        return (".".join(parts).lower(), REPLACED_BY[check]) in self._declared

    def has_lineage(self, snapshot: Snapshot) -> bool:
        if not self.warehouse.watch.lineage:
            return False
        namespaces = snapshot.connection.scalars(select(datasets.c.namespace).distinct()).all()
        homes = {canonical(snapshot, Name(each, "")).namespace for each in namespaces}
        homes |= {canonical(snapshot, Name(each.namespace, "")).namespace for each in _aliased(snapshot)}
        own = canonical(snapshot, Name(self._namespace, "")).namespace
        return own in homes or twin_namespace(own) in homes

    def selector(self, snapshot: Snapshot) -> Callable[[Parts], bool]:
        """Names from events are only compared with the catalog's: they never reach a warehouse."""
        watch = self.warehouse.watch
        leaves = set(snapshot.connection.scalars(select(datasets.c.leaf_key).distinct()))
        leaves |= {leaf_key(each.name) for each in _aliased(snapshot)}

        def is_in_lineage(parts: Parts) -> bool:
            name = self.dataset(parts)
            return leaf_key(name.name) in leaves and any(
                spellings(snapshot, each)
                for each in datasets_declared_by(snapshot, DeclaredDataset(name.name, name))
            )

        return lambda parts: watch.allows(parts) and (watch.lists(parts) or is_in_lineage(parts))

    @cached_property
    def _namespace(self) -> str:
        return self.warehouse.namespace or self.warehouse.engine.namespace()

    @cached_property
    def _declared(self) -> set[tuple[str, str]]:
        # An engine without schemas finds `raw.orders` as `orders`.
        return {
            (".".join(parts[start:]).lower(), check.type)
            for dataset in self.config.datasets
            if dataset.warehouse == self.name
            for parts in [self.warehouse.engine.full_name(table_parts(dataset.table))]
            for start in range(len(parts))
            for check in dataset.checks
        }


def scopes_of(config: Config) -> dict[str, Scope]:
    return {name: Scope(name, config) for name in config.warehouses}


def table_name(warehouse: WarehouseConfig, parts: Sequence[str]) -> str:
    """As one would write it under `datasets`."""
    is_enough = tuple(warehouse.engine.full_name(parts[-2:])) == tuple(parts)
    return ".".join(f'"{each}"' if "." in each else each for each in (parts[-2:] if is_enough else parts))


def _aliased(snapshot: Snapshot) -> list[Name]:
    return [end for pair in snapshot.settings.dataset_aliases.items() for end in pair]
