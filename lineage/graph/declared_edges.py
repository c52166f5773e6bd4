"""Edges that no event lists as datasets: those in the config, and the table names in assets and in SQL."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import bindparam, select

from lineage.attempts import Run
from lineage.environments import PRODUCTION
from lineage.facts import Role
from lineage.graph.identity import (
    canonical,
    declared_ending_with,
    ending_with,
    environment_of,
    keys_of,
    same_datasets,
)
from lineage.names import Name, leaf_key
from lineage.settings import JobTable
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import EARLIEST
from sql.schema import asset_edges, edges, jobs

# The namespace of a table that only the config's jobs name.
CONFIG_NAMESPACE = "config"

_ASSETS = select(asset_edges).where(asset_edges.c.first_seen <= bindparam("at"))
_ASSETS_OF_JOB = _ASSETS.where(asset_edges.c.job_id == bindparam("key"))
_ASSETS_BY_LEAF = _ASSETS.where(asset_edges.c.leaf_key == bindparam("key"))
NAMED_ROLES = {Role.NAMES_INPUT: Role.READS, Role.NAMES_OUTPUT: Role.WRITES}
_NAMED = _ASSETS.with_only_columns(asset_edges.c.name).where(asset_edges.c.role.in_([*map(int, NAMED_ROLES)]))
_ANY_ASSET = select(asset_edges.c.job_id).limit(1)
_ANY_WRITER = (
    select(edges.c.job_id)
    .where(edges.c.dataset_key == bindparam("key"), edges.c.role == Role.WRITES.value)
    .where(edges.c.first_seen <= bindparam("at"))
    .limit(1)
)
_JOB_IDS = select(jobs.c.job_id).where(jobs.c.name_key == bindparam("key"))
_NAME_KEYS = select(jobs.c.name_key).where(jobs.c.job_id == bindparam("key"))


class DeclaredEdge(NamedTuple):
    job_id: int
    role: Role
    dataset: Name
    first_seen: datetime
    last_seen: datetime


def declared_edges_of_dataset(snapshot: Snapshot, dataset: Name) -> Iterator[DeclaredEdge]:
    if snapshot.settings.job_tables or _has_assets(snapshot):
        for leaf in {leaf_key(name.name) for name in same_datasets(snapshot, dataset)}:
            yield from (edge for edge in declared_edges_by_leaf(snapshot, leaf) if edge.dataset == dataset)


@cached
def declared_edges_by_leaf(snapshot: Snapshot, leaf: int) -> list[DeclaredEdge]:
    configured = [
        edge
        for entry in snapshot.settings.job_tables_by_leaf.get(leaf, ())
        for job_id in snapshot.connection.scalars(_JOB_IDS, {"key": entry.job.key}).all() or [entry.job.key]
        for edge in _configured(snapshot, job_id, entry)
    ]
    return configured + _from_assets(snapshot, by_job=False, key=leaf)


def declared_edges_of_job(snapshot: Snapshot, job_id: int) -> list[DeclaredEdge]:
    return _configured_for(snapshot, job_id) + _from_assets(snapshot, by_job=True, key=job_id)


def declared_datasets(snapshot: Snapshot, run: Run, role: Role) -> list[Name]:
    """What the run reads or writes, beyond the datasets that it lists."""
    found = [edge.dataset for edge in _configured_for(snapshot, run.job_id) if edge.role is role]
    specs = [event.spec for event in run.events]
    assets = {
        name
        for spec in specs
        for name in (spec.outlets + spec.targets if role is Role.WRITES else spec.inlets)
    }
    named = {
        name for spec in specs for name in (spec.named_outputs if role is Role.WRITES else spec.named_inputs)
    }
    found += [table for name in sorted(named) if (table := configured_table(snapshot, name))]
    return found + [table for asset in sorted(assets) if (table := _table_of_asset(snapshot, asset, role))]


def configured_tables(snapshot: Snapshot) -> set[Name]:
    """All that the config's jobs name, and the commands that were wrapped."""
    names = {entry.table for entries in snapshot.settings.job_tables.values() for entry in entries}
    names.update(snapshot.connection.scalars(_NAMED, {"at": snapshot.at}))
    return {table for name in names if (table := configured_table(snapshot, name))}


def configured_table(snapshot: Snapshot, name: str) -> Name | None:
    """None if the name is ambiguous."""
    found = tables_named(snapshot, name) or [unplaced_table(snapshot, name)]
    return found[0] if len(found) == 1 else None


def unplaced_table(snapshot: Snapshot, name: str) -> Name:
    return canonical(snapshot, Name(CONFIG_NAMESPACE, name.lower()))


def declared_names_by_leaf(snapshot: Snapshot, leaf: int) -> set[str]:
    """Those whose meaning a new table with this leaf key may change."""
    asked = {"key": leaf, "at": snapshot.at}
    assets = snapshot.connection.execute(_ASSETS_BY_LEAF, asked).all() if _has_assets(snapshot) else ()
    configured = snapshot.settings.job_tables_by_leaf.get(leaf, ())
    return {*(row.name for row in assets), *(entry.table for entry in configured)}


@cached
def tables_named(snapshot: Snapshot, suffix: str) -> list[Name]:
    """Of those that events name, or else of those that are checked. A developer's copy is never meant."""
    found = ending_with(snapshot, suffix) or declared_ending_with(snapshot, suffix)
    return sorted({table for table in found if environment_of(snapshot, table) == PRODUCTION} or found)


@cached
def _configured_for(snapshot: Snapshot, job_id: int) -> list[DeclaredEdge]:
    if not (by_job := snapshot.settings.job_tables):
        return []
    keys = [job_id] if job_id in by_job else snapshot.connection.scalars(_NAME_KEYS, {"key": job_id}).all()
    entries = (entry for key in keys for entry in by_job.get(key, ()))
    return [edge for entry in entries for edge in _configured(snapshot, job_id, entry)]


def _configured(snapshot: Snapshot, job_id: int, entry: JobTable) -> list[DeclaredEdge]:
    table = configured_table(snapshot, entry.table)
    return [DeclaredEdge(job_id, entry.role, table, EARLIEST, snapshot.at)] if table else []


def _from_assets(snapshot: Snapshot, *, by_job: bool, key: int) -> list[DeclaredEdge]:
    if not _has_assets(snapshot):
        return []
    query = _ASSETS_OF_JOB if by_job else _ASSETS_BY_LEAF
    return [
        DeclaredEdge(
            row.job_id, NAMED_ROLES.get(row.role, Role(row.role)), table, row.first_seen, row.last_seen
        )
        for row in snapshot.connection.execute(query, {"key": key, "at": snapshot.at}).all()
        if (table := _table_of_asset(snapshot, row.name, Role(row.role)))
    ]


@cached
def _table_of_asset(snapshot: Snapshot, asset: str, role: Role) -> Name | None:
    if role in NAMED_ROLES:
        return configured_table(snapshot, asset)
    found = [] if "://" in asset else tables_named(snapshot, asset)
    if len(found) != 1:
        return None
    # An outlet often only announces a table that another job has written.
    asked = ({"key": key, "at": snapshot.at} for key in keys_of(snapshot, found[0]) if role is Role.WRITES)
    return (
        None if any(snapshot.connection.scalar(_ANY_WRITER, parameters) for parameters in asked) else found[0]
    )


@cached
def _has_assets(snapshot: Snapshot) -> bool:
    return snapshot.connection.scalar(_ANY_ASSET) is not None
