"""Which spellings are one dataset. Aliases and symlinks apply when reading, so to all history."""

from collections import Counter

from sqlalchemy import bindparam, select

from lineage.environments import PRODUCTION
from lineage.graph.conventions import conventional_environment
from lineage.names import (
    GUESSED_SCHEME,
    Name,
    ends_with,
    leaf_key,
    normal_name,
    normal_namespace,
    twin_namespace,
)
from lineage.settings import DeclaredDataset
from lineage.snapshot import Snapshot, cached
from lineage.traversal import reachable
from sql.schema import datasets, reports, symlinks

_LINKED = select(symlinks.c.namespace, symlinks.c.name).where(symlinks.c.dataset_key == bindparam("key"))
_SEEN = select(datasets.c.dataset_key).where(datasets.c.dataset_key == bindparam("key")).limit(1)
_ANY_LINK = select(symlinks.c.dataset_key).limit(1)
_presumed, _real = reports.alias("presumed").c, reports.alias("real").c
_PRESUMED_NAMESPACES = (
    select(_presumed.dataset_namespace, _real.dataset_namespace)
    .where(_presumed.namespace_guessed == True, _real.work_key == _presumed.work_key)  # noqa: E712 (so the index is used)
    .where(~_real.secondhand, _real.dataset_namespace.is_not(None))
    .distinct()
)

_SPELLINGS = select(datasets.c.namespace, datasets.c.name, datasets.c.first_seen).where(
    datasets.c.dataset_key == bindparam("key")
)
_BY_LEAF = select(datasets.c.namespace, datasets.c.name).where(datasets.c.leaf_key == bindparam("key"))


@cached
def same_datasets(snapshot: Snapshot, spelling: Name) -> list[Name]:
    """The normal names of one dataset, the preferred one first."""
    placed = _placed(snapshot, spelling)
    if placed != spelling:
        return same_datasets(snapshot, placed) if _placed(snapshot, placed) == placed else [placed]
    if (twins := _twins(snapshot, placed)) and not _is_in_use(snapshot, placed):
        return same_datasets(snapshot, twins[0])
    aliases = _dataset_aliases(snapshot)
    found = reachable(
        [placed], lambda name: [*aliases.get(name, ()), *_linked_to(snapshot, name), *_twins(snapshot, name)]
    )
    renamed = (
        {_placed(snapshot, source) for source in snapshot.settings.dataset_aliases}
        if len(found) > 1
        else set()
    )
    # People know a table better than the path that it is kept under.
    return sorted(found, key=lambda name: (name in renamed, name not in aliases, "/" in name.name, name))


def filing_keys(snapshot: Snapshot, name: Name) -> list[int]:
    """The name's own key, and its keys under each namespace that is an alias of its own."""
    others = (source for source, target in namespace_aliases(snapshot).items() if target == name.namespace)
    return [name.key, *(normal_name(Name(source, name.name)).key for source in others)]


@cached
def _linked_to(snapshot: Snapshot, name: Name) -> list[Name]:
    if not _has_symlinks(snapshot):
        return []
    rows = (
        row
        for key in filing_keys(snapshot, name)
        for row in snapshot.connection.execute(_LINKED, {"key": key})
    )
    return [_placed(snapshot, Name(*row)) for row in rows]


def _twins(snapshot: Snapshot, name: Name) -> list[Name]:
    """Only a spelling in use counts, so a table that has just one keeps it as its canonical name."""
    if (namespace := twin_namespace(name.namespace)) is None:
        return []
    twin = Name(namespace, name.name)
    return [twin] if _placed(snapshot, twin) == twin and _is_in_use(snapshot, twin) else []


@cached
def _is_in_use(snapshot: Snapshot, name: Name) -> bool:
    is_seen = any(
        snapshot.connection.scalar(_SEEN, {"key": key}) is not None for key in filing_keys(snapshot, name)
    )
    return is_seen or name in _dataset_aliases(snapshot) or bool(_linked_to(snapshot, name))


def _placed(snapshot: Snapshot, spelling: Name) -> Name:
    normal = normal_name(spelling)
    if normal.namespace.startswith(GUESSED_SCHEME) or snapshot.settings.namespace_aliases:
        target = namespace_aliases(snapshot).get(normal.namespace)
        return normal_name(Name(target, spelling.name)) if target else normal
    return normal


@cached
def namespace_aliases(snapshot: Snapshot) -> dict[str, str]:
    """Each source with its final target. Events of the same work reveal what a presumed one stood for."""
    revealed = {
        (presumed, normal_namespace(real))
        for presumed, real in snapshot.connection.execute(_PRESUMED_NAMESPACES)
    }
    meanings = Counter(presumed for presumed, _ in revealed)
    steps = {presumed: real for presumed, real in revealed if meanings[presumed] == 1}
    steps |= {
        normal_namespace(source): normal_namespace(target)
        for source, target in snapshot.settings.namespace_aliases.items()
    }
    final = {}
    for source in sorted(steps):
        chain = [source]
        while chain[-1] in steps and steps[chain[-1]] not in chain:
            chain.append(steps[chain[-1]])
        is_loop = chain[-1] in steps
        final[source] = min(chain[chain.index(steps[chain[-1]]) :]) if is_loop else chain[-1]
    return {source: target for source, target in final.items() if source != target}


@cached
def _dataset_aliases(snapshot: Snapshot) -> dict[Name, list[Name]]:
    both_ways: dict[Name, list[Name]] = {}
    for pair in snapshot.settings.dataset_aliases.items():
        one, two = (_placed(snapshot, end) for end in pair)
        both_ways.setdefault(one, []).append(two)
        both_ways.setdefault(two, []).append(one)
    return both_ways


@cached
def _has_symlinks(snapshot: Snapshot) -> bool:
    return snapshot.connection.scalar(_ANY_LINK) is not None


def canonical(snapshot: Snapshot, spelling: Name) -> Name:
    return same_datasets(snapshot, spelling)[0]


@cached
def keys_of(snapshot: Snapshot, dataset: Name) -> list[int]:
    """The keys under which facts about the dataset may have been filed."""
    return [key for name in same_datasets(snapshot, dataset) for key in filing_keys(snapshot, name)]


@cached
def environment_of(snapshot: Snapshot, dataset: Name) -> str:
    environments = snapshot.settings.environments
    names = same_datasets(snapshot, dataset)
    if any(map(environments.has_rule_for, names)):
        found = (environments.of_dataset(name) for name in names)
    else:
        found = (
            conventional_environment(snapshot, normal_name(name)) for name in spellings(snapshot, dataset)
        )
    return next((name for name in found if name != PRODUCTION), PRODUCTION)


@cached
def spellings(snapshot: Snapshot, dataset: Name) -> list[Name]:
    """Every spelling ever sent. Those of the preferred name come first, and of them the oldest."""
    names = []
    for key in keys_of(snapshot, dataset):
        rows = snapshot.connection.execute(_SPELLINGS, {"key": key})
        names += [
            Name(row.namespace, row.name) for row in sorted(rows, key=lambda row: (row.first_seen, *row))
        ]
    return names


def shown(snapshot: Snapshot, dataset: Name) -> Name:
    declared = (declaration.name for declaration in declarations_for(snapshot, dataset) if declaration.name)
    return next(iter(spellings(snapshot, dataset)), None) or next(declared, dataset)


@cached
def ending_with(snapshot: Snapshot, suffix: str) -> set[Name]:
    """The datasets whose name ends with these whole steps, in any letter case."""
    rows = snapshot.connection.execute(_BY_LEAF, {"key": leaf_key(suffix)})
    return {canonical(snapshot, Name(*row)) for row in rows if ends_with(row.name, suffix)}


def datasets_declared_by(snapshot: Snapshot, declared: DeclaredDataset) -> set[Name]:
    """What an entry of the config refers to. A table that no event names is a dataset of its own."""
    if declared.name is None:
        return ending_with(snapshot, declared.table)
    exact = canonical(snapshot, declared.name)
    if spellings(snapshot, exact):
        return {exact}
    near = {name for name in ending_with(snapshot, declared.table) if name.namespace == exact.namespace}
    return near if len(near) == 1 else {exact}


@cached
def declared_by_leaf(snapshot: Snapshot, leaf: int) -> list[DeclaredDataset]:
    """The config's entries, then the tables that it watches without naming them."""
    watched = snapshot.settings.watched(snapshot.connection, leaf) if snapshot.settings.watched else ()
    return [*snapshot.settings.datasets_by_leaf.get(leaf, ()), *watched]


def declared_ending_with(snapshot: Snapshot, suffix: str) -> set[Name]:
    """As `ending_with`, among the tables that the config names in full."""
    return {
        dataset
        for declared in declared_by_leaf(snapshot, leaf_key(suffix))
        if declared.name and ends_with(declared.name.name, suffix)
        for dataset in datasets_declared_by(snapshot, declared)
    }


@cached
def declarations_for(snapshot: Snapshot, dataset: Name) -> list[DeclaredDataset]:
    if not (snapshot.settings.datasets or snapshot.settings.watched):
        return []
    leaves = {
        leaf_key(name.name) for name in (*same_datasets(snapshot, dataset), *spellings(snapshot, dataset))
    }
    candidates = (declaration for leaf in sorted(leaves) for declaration in declared_by_leaf(snapshot, leaf))
    return [declared for declared in candidates if dataset in datasets_declared_by(snapshot, declared)]


def declared_dataset(snapshot: Snapshot, full_name: Name) -> Name:
    """The dataset that the config's entry with this full name refers to."""
    entries = (
        declaration
        for declaration in declared_by_leaf(snapshot, leaf_key(full_name.name))
        if declaration.name == full_name
    )
    return next(
        (min(datasets_declared_by(snapshot, entry)) for entry in entries), canonical(snapshot, full_name)
    )
