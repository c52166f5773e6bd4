"""The freshness thresholds of dbt's sources, as checks that we poll."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta

from lineage.doctor.advice import Advice
from lineage.graph.identity import canonical, declared_dataset
from lineage.graph.projects import definition_of, deployed_projects
from lineage.names import Name
from lineage.producers.projects import SourceFreshness
from lineage.snapshot import Snapshot
from lineage.timestamps import LONGEST_DURATION
from monitors.checks.kinds.freshness import Freshness
from monitors.config.sections import USUAL_CADENCE, Config, DatasetConfig
from monitors.config.source_filters import is_plain_condition

POLLS_PER_THRESHOLD = 12
# Where each query costs money.
METERED_POLLS_PER_THRESHOLD, METERED_CADENCE = 4, timedelta(hours=1)
SLOWEST_CADENCE = timedelta(hours=6)
# Whoever can send events can send a manifest, so no expression is run. A cast of a column is that column.
_COLUMN = re.compile(
    r"""(?:cast\s*\(\s*)?(["`]?)(\w+)\1(?:\s*::\s*[\w ]+|\s+as\s+[\w ]+\))?""", re.IGNORECASE
)


@dataclass(frozen=True)
class SourceChecks:
    datasets: list[DatasetConfig] = field(default_factory=list)
    # The sources in a connected warehouse whose time is no column, or whose filter may not run.
    unpolled: list[str] = field(default_factory=list)

    def advice(self) -> Iterator[Advice]:
        if self.unpolled:
            yield Advice(
                "source_not_polled",
                # All of them, since nothing else tells which are left.
                "These dbt sources have a loaded_at_field, a loaded_at_query or a filter "
                f"that cannot be polled: {', '.join(self.unpolled)}.",
                "Give each a freshness check in the config, or they are checked only when dbt does it.",
            )


def source_checks(snapshot: Snapshot, config: Config) -> SourceChecks:
    """A freshness check in the config, or in a contract, takes the place of dbt's thresholds."""
    found, checked = SourceChecks(), _with_own_check(snapshot, config)
    for deployed in deployed_projects(snapshot):
        for source in definition_of(snapshot, deployed).project.sources:
            table = canonical(snapshot, Name(deployed.home.namespace, source.table))
            place = _place_of(snapshot, config, source.table, table) if source.freshness else None
            if place is None or source.freshness is None or table in checked:
                continue
            checked.add(table)
            column = _COLUMN.fullmatch((source.freshness.loaded_at or "").strip())
            where, dialect = _filter_of(source.freshness), config.warehouses[place[0]].engine.dialect
            if column and (where is None or is_plain_condition(where, dialect)):
                found.datasets.append(_dataset(config, *place, column[2], source.freshness))
            else:
                found.unpolled.append(source.table)
    found.datasets.sort(key=lambda dataset: (dataset.warehouse, dataset.table))
    return found


def _filter_of(freshness: SourceFreshness) -> str | None:
    return (freshness.filter or "").strip() or None


def _with_own_check(snapshot: Snapshot, config: Config) -> set[Name]:
    return {
        declared_dataset(snapshot, config.warehouses[dataset.warehouse].dataset_name(dataset.table))
        for dataset in config.datasets
        if dataset.warehouse and any(check.indicator == "freshness" for check in dataset.checks)
    }


def _place_of(snapshot: Snapshot, config: Config, written: str, table: Name) -> tuple[str, str] | None:
    """The warehouse that has the table, and its name there."""
    short = ".".join(written.split(".")[-2:])
    places = (
        (name, spelling)
        for name, warehouse in config.warehouses.items()
        for spelling in (short, written)[: 1 + warehouse.engine.spans_databases]
        if warehouse.dbt_freshness and declared_dataset(snapshot, warehouse.dataset_name(spelling)) == table
    )
    return next(places, None)


def _dataset(
    config: Config, warehouse: str, table: str, column: str, limits: SourceFreshness
) -> DatasetConfig:
    thresholds = (
        ("dbt_freshness", "error", limits.error_seconds),
        ("dbt_freshness_warn", "warn", limits.warn_seconds),
    )
    checks = []
    for name, severity, seconds in thresholds:
        if seconds is not None:
            age = timedelta(seconds=min(max(seconds, 1), LONGEST_DURATION.total_seconds()))
            every = max(age / POLLS_PER_THRESHOLD, USUAL_CADENCE)
            if config.warehouses[warehouse].engine.is_metered:
                every = max(age / METERED_POLLS_PER_THRESHOLD, METERED_CADENCE)
            settings = {
                "name": name,
                "severity": severity,
                "max_age": age,
                "where": _filter_of(limits),
                "every": min(every, SLOWEST_CADENCE),
            }
            checks.append(Freshness.model_validate({"type": "freshness"} | settings))
    return DatasetConfig(table=table, warehouse=warehouse, time_column=column).model_copy(
        update={"checks": tuple(checks)}
    )
