"""Finds the pairs of names that look like one dataset, where the graph may be split."""

from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import urlsplit

import msgspec
from sqlalchemy import func, select

from lineage.facts import Role
from lineage.graph.edges import jobs_touching
from lineage.graph.identity import canonical, environment_of, same_datasets, shown
from lineage.names import GUESSED_SCHEME, Name, leaf_key, name_parts, scheme_of
from lineage.snapshot import Snapshot, in_bounded_memory
from lineage.status.overlay import Overlay, changes_since_sweep
from lineage.status.table import StatusUpdate, rows_among
from sql.columns import to_json
from sql.schema import datasets, edges
from sql.schema.status import similar_names

# The name to alias, and the name to keep.
Pair = tuple[Name, Name]

# A name that could stand for more tables than this is a naming convention, such as a schema per tenant.
MOST_MEANINGS = 12
LOCAL_HOSTS = {"localhost", "127.0.0.1", "host.docker.internal"}

_PAIRS = msgspec.json.Decoder(list[Pair])


def similar_pairs(snapshot: Snapshot) -> list[Pair]:
    overlay = similar_name_rows(snapshot, changes_since_sweep(snapshot))
    rows = overlay.stored(snapshot, select(similar_names)) + overlay.rows
    pairs = {pair for row in rows for pair in _PAIRS.decode(row["pairs"])}
    return sorted((shown(snapshot, one), shown(snapshot, two)) for one, two in pairs)


def similar_name_rows(snapshot: Snapshot, update: StatusUpdate | None) -> Overlay:
    leaf = datasets.c.leaf_key
    changed = _changed_leaves(snapshot, update) if update and not update.is_complete else None
    shared = select(leaf).group_by(leaf).having(func.count() > 1)
    leaves = snapshot.connection.scalars(shared) if changed is None else changed
    by_leaf = defaultdict(list)
    for row in rows_among(
        snapshot, select(datasets).where(datasets.c.first_seen <= snapshot.at), leaf, leaves
    ):
        by_leaf[row.leaf_key].append(Name(row.namespace, row.name))
    rows = [
        {"leaf_key": key, "pairs": to_json(pairs)}
        for key, names in in_bounded_memory(snapshot, by_leaf.items())
        if len(names) > 1 and (pairs := sorted(_pairs_among(snapshot, names)))
    ]
    return Overlay(similar_names.c.leaf_key, changed, rows)


def _changed_leaves(snapshot: Snapshot, update: StatusUpdate) -> set[int]:
    """Pairs change only with a new name, a new reader or writer, or a new link between names."""
    query = select(edges.c.job_id, edges.c.first_seen, datasets.c.leaf_key).join(
        datasets, datasets.c.dataset_key == edges.c.dataset_key
    )
    rows = rows_among(snapshot, query, edges.c.job_id, update.since)
    groups = (same_datasets(snapshot, status.dataset) for status in update.datasets.values() if status)
    names = (*update.marks.datasets, *(name for group in groups if len(group) > 1 for name in group))
    return {row.leaf_key for row in rows if row.first_seen >= update.since[row.job_id]} | {
        leaf_key(name.name) for name in names
    }


def _pairs_among(snapshot: Snapshot, spellings: list[Name]) -> set[Pair]:
    """Each name is compared only with those that it could stand for, on its own server and anywhere."""
    names = {canonical(snapshot, spelling) for spelling in spellings}
    meanings: dict[tuple[object, tuple[str, ...]], set[Name]] = defaultdict(set)
    for name in names:
        for server, short in _short_forms(name):
            meanings[server, short].add(name)

    def rank(name: Name) -> tuple[bool, bool, Name]:
        """The one that has a writer is kept."""
        return not name.namespace.startswith(GUESSED_SCHEME), _is_written(snapshot, name), name

    candidates = {
        (min(name, other, key=rank), max(name, other, key=rank))
        for name in names
        for server in (None, name.namespace, _server(name.namespace))
        if len(others := meanings[server, tuple(name_parts(name.name))]) <= MOST_MEANINGS
        for other in others - {name}
    }
    return {pair for pair in candidates if _look_alike(snapshot, *pair)}


def _short_forms(name: Name) -> Iterator[tuple[object, tuple[str, ...]]]:
    parts = tuple(name_parts(name.name))
    for server in (None, _server(name.namespace)):
        yield from ((server, parts[start:]) for start in range(len(parts)))
    # Some JDBC sources leave the schema out of a table that was named without one.
    if len(parts) == 3 and "/" not in name.name:
        yield name.namespace, parts[::2]


def _look_alike(snapshot: Snapshot, one: Name, two: Name) -> bool:
    if environment_of(snapshot, one) != environment_of(snapshot, two):
        return False
    if one.namespace == two.namespace:
        # Object keys that differ in case or in a leading folder really are different objects.
        return "/" not in one.name + two.name or not _is_written(snapshot, one)
    if one.namespace.startswith(GUESSED_SCHEME) or _server(one.namespace) == _server(two.namespace):
        return True
    # One tool writes it and another reads it, which is the mark of a split graph, unless a job copies it.
    readers, writers = jobs_touching(snapshot, one, Role.READS), jobs_touching(snapshot, two, Role.WRITES)
    is_qualified = all(len(name_parts(name.name)) > 1 for name in (one, two))
    return (
        is_qualified
        and bool(writers)
        and not _is_written(snapshot, one)
        and readers.keys().isdisjoint(writers)
    )


def _server(namespace: str) -> tuple[str, ...]:
    """The same for namespaces that are likely to be one server."""
    scheme = scheme_of(namespace)
    if scheme in ("duckdb", "sqlite"):
        return scheme, *name_parts(namespace)[-2:]
    try:
        host = urlsplit(namespace).hostname or ""
    except ValueError:
        return scheme, namespace
    if host in LOCAL_HOSTS:
        return scheme, "localhost"
    return scheme, host.partition(".")[0] if host[:1].isalpha() else host


def _is_written(snapshot: Snapshot, dataset: Name) -> bool:
    return bool(jobs_touching(snapshot, dataset, Role.WRITES))
