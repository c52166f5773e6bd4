"""Applies what any contract or dataset says about a table's samples to all the checks on that table."""

from collections import defaultdict
from collections.abc import Iterable

from lineage.names import name_parts
from monitors.checks.masking import mentions
from monitors.config.sections import Config, DatasetConfig


class SamplePolicies:
    """A restriction holds for every table that its name could mean. More columns hold only for its own."""

    def __init__(
        self, datasets: Iterable[DatasetConfig] = (), presumed: Iterable[DatasetConfig] = ()
    ) -> None:
        """`presumed` is what broken contracts seem to say. It masks new results, and erases nothing."""
        self.certain = list(datasets)
        self.sources = [
            d for d in (*self.certain, *presumed) if d.masked_columns or d.sample_columns or not d.sample
        ]
        self._by_last_part: dict[str, list[DatasetConfig]] = defaultdict(list)
        for source in self.sources:
            self._by_last_part[name_parts(source.table)[-1]].append(source)

    def masked_in(self, table: str) -> frozenset[str]:
        return frozenset(name.lower() for source in self._about(table) for name in source.masked_columns)

    def allows_samples(self, table: str) -> bool:
        return all(source.sample for source in self._about(table))

    def applied_to(self, dataset: DatasetConfig, config: Config) -> DatasetConfig:
        if not self.sources:
            return dataset
        sources = [dataset, *self._about(dataset.table)]
        masked = {name.lower() for source in sources for name in source.masked_columns}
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
