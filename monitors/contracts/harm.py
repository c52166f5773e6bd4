"""Whom the breaking changes to a contract hit, by the lineage that producers have sent."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from lineage.explore.impact import Impact, impact_of
from lineage.graph.identity import datasets_declared_by, shown, spellings
from lineage.names import Name, name_parts
from lineage.settings import DeclaredDataset
from lineage.snapshot import Snapshot
from monitors.config.sections import Config
from monitors.contracts.binding import bind
from monitors.contracts.changes import Change, changes_between
from monitors.contracts.reading import read_contract
from monitors.contracts.versions import ContractVersion
from sql.errors import InputError, NotFoundError


@dataclass(frozen=True)
class ContractDiff:
    # Null for a new contract.
    old: str | None
    new: str
    breaking: bool
    changes: list[Change]
    owners: list[str]
    # Why the list of those who are hit may be incomplete.
    gaps: list[str]


def compare(
    snapshot: Snapshot, config: Config, old: ContractVersion | None, new: ContractVersion
) -> ContractDiff:
    before = read_contract(old.text, old.source) if old else None
    changes, owners, gaps = changes_between(before, read_contract(new.text, new.source)), set(), []
    for index, change in enumerate(changes):
        if not (old and change.breaking and change.table):
            continue
        datasets = _datasets(snapshot, config, old, change.table)
        if not datasets:
            gaps.append(f"No event names {change.table}, so what reads it is not known.")
            continue
        impacts = [_impact(snapshot, each, change.column, gaps) for each in datasets]
        changes[index] = _with_impacts(change, impacts)
        owners |= {owner for each in impacts for owner in each.owners}
    breaking = any(each.breaking for each in changes)
    return ContractDiff(
        old.source if old else None, new.source, breaking, changes, sorted(owners), list(dict.fromkeys(gaps))
    )


def _datasets(snapshot: Snapshot, config: Config, version: ContractVersion, table: str) -> list[Name]:
    """Without a warehouse to place it in, a table is every dataset whose name ends so."""
    declared, parts = DeclaredDataset(table), name_parts(table)
    with suppress(InputError):
        bound = bind(version, config)
        full = next(
            (each for each in bound.compiled.tables if name_parts(each)[-len(parts) :] == parts), table
        )
        declared = DeclaredDataset(full, config.warehouses[bound.warehouse].dataset_name(full))
    return sorted(each for each in datasets_declared_by(snapshot, declared) if spellings(snapshot, each))


def _impact(snapshot: Snapshot, dataset: Name, column: str | None, gaps: list[str]) -> Impact:
    # Lineage may know a nested field only by the column that holds it.
    for name in (column, re.split(r"[.\[]", column)[0]) if column else ():
        with suppress(NotFoundError):
            return impact_of(snapshot, dataset, name)
    impact = impact_of(snapshot, dataset)
    if column and impact.datasets:
        gaps.append(
            f"No event names {shown(snapshot, dataset).name}.{column}, "
            "so all readers of its table are listed."
        )
    return impact


def _with_impacts(change: Change, impacts: Sequence[Impact]) -> Change:
    return replace(
        change,
        downstream=[each for impact in impacts for each in impact.datasets],
        consumers=[each for impact in impacts for each in impact.consumers],
    )
