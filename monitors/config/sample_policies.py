"""Applies what any contract or dataset says about a table's samples to all the checks on that table."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import product

from lineage.names import name_parts
from monitors.checks.masking import mentions
from monitors.config.sections import Config, DatasetConfig


class SamplePolicies:
    """A restriction holds for every table that its name could mean. More columns hold only for its own."""

    def __init__(
        self, datasets: Iterable[DatasetConfig] = (), at_risk: Iterable[frozenset[str]] = ()
    ) -> None:
        """`at_risk` has each unusable contract's names. All are masked in any table that is among them."""
        self.sources = [
            source
            for source in datasets
            if source.masked_columns or source.sample_columns or not source.sample
        ]
        self.at_risk = [names for names in at_risk if names]
        self._by_last_part: dict[str, list[DatasetConfig]] = defaultdict(list)
        for source in self.sources:
            self._by_last_part[name_parts(source.table)[-1]].append(source)

    def masked_in(self, table: str) -> frozenset[str]:
        classified = frozenset(
            name.lower() for source in self._about(table) for name in source.masked_columns
        )
        return classified.union(*(names for names in self.at_risk if name_parts(table)[-1] in names))

    def allows_samples(self, table: str) -> bool:
        return all(source.sample for source in self._about(table))

    def applied_to(self, dataset: DatasetConfig, config: Config) -> DatasetConfig:
        if not (self.sources or self.at_risk):
            return dataset
        sources = [dataset, *self._about(dataset.table)]
        masked = {name.lower() for name in dataset.masked_columns} | self.masked_in(dataset.table)
        for check, names in product(dataset.checks, self.at_risk):
            if any(map(check.may_query, names.intersection(re.findall(r"[\w$]+", check.own_text.lower())))):
                masked |= names
        own = [source for source in sources if _place(source, config) == _place(dataset, config)]
        changes = {
            "sample": all(source.sample for source in sources),
            "sample_columns": tuple(dict.fromkeys(name for source in own for name in source.sample_columns)),
            "masked_columns": tuple(sorted(masked | self._masked_elsewhere(dataset))),
        }
        return dataset.model_copy(update=changes)

    def _about(self, table: str) -> list[DatasetConfig]:
        parts = name_parts(table)
        return [
            source
            for source in self._by_last_part.get(parts[-1], ())
            if (other := name_parts(source.table))[-len(parts) :] == parts[-len(other) :]
        ]

    def _masked_elsewhere(self, dataset: DatasetConfig) -> set[str]:
        """The masked columns that its checks read in other tables."""
        return {
            name.lower()
            for check in dataset.checks
            for text in (check.own_text.lower(),)
            for last_part, sources in self._by_last_part.items()
            if last_part in text and mentions(text, [last_part])
            for source in sources
            for name in source.masked_columns
            if mentions(text, [name.lower()]) or check.may_query(source.table)
        }


def _place(dataset: DatasetConfig, config: Config) -> object:
    warehouse = config.warehouses.get(dataset.warehouse or "")
    return dataset.warehouse, warehouse.dataset_name(dataset.table) if warehouse else dataset.table
