"""Which spellings are one dataset. Rules work on canonical names; answers show a producer's spelling."""

from sqlalchemy import bindparam, select

from lineage.aliases import filing_keys, same_datasets
from lineage.environments import PRODUCTION
from lineage.names import Name, ends_with, leaf_key
from lineage.settings import DeclaredDataset
from lineage.view import View, per_view
from sql.schema import datasets

_SPELLINGS = select(datasets.c.namespace, datasets.c.name, datasets.c.first_seen).where(
    datasets.c.dataset_key == bindparam("key")
)
_BY_LEAF = select(datasets.c.namespace, datasets.c.name).where(datasets.c.leaf_key == bindparam("key"))


def canonical(view: View, spelling: Name) -> Name:
    return same_datasets(view, spelling)[0]


@per_view
def keys_of(view: View, dataset: Name) -> list[int]:
    """The keys under which facts about the dataset may have been filed."""
    return [key for each in same_datasets(view, dataset) for key in filing_keys(view, each)]


@per_view
def environment_of(view: View, dataset: Name) -> str:
    environments = view.settings.environments
    found = (environments.of_dataset(each) for each in same_datasets(view, dataset))
    return next((each for each in found if each != PRODUCTION), PRODUCTION)


@per_view
def spellings(view: View, dataset: Name) -> list[Name]:
    """Every spelling ever sent. Those of the preferred name come first, and of them the oldest."""
    names = []
    for key in keys_of(view, dataset):
        rows = view.connection.execute(_SPELLINGS, {"key": key})
        names += [
            Name(row.namespace, row.name) for row in sorted(rows, key=lambda row: (row.first_seen, *row))
        ]
    return names


def shown(view: View, dataset: Name) -> Name:
    declared = (each.name for each in declarations_for(view, dataset) if each.name)
    return next(iter(spellings(view, dataset)), None) or next(declared, dataset)


@per_view
def ending_with(view: View, suffix: str) -> set[Name]:
    """The datasets whose name ends with these whole steps, in any letter case."""
    rows = view.connection.execute(_BY_LEAF, {"key": leaf_key(suffix)})
    return {canonical(view, Name(*row)) for row in rows if ends_with(row.name, suffix)}


def datasets_declared_by(view: View, declared: DeclaredDataset) -> set[Name]:
    """What an entry of the config refers to. A table that no event names is a dataset of its own."""
    if declared.name is None:
        return ending_with(view, declared.table)
    exact = canonical(view, declared.name)
    if spellings(view, exact):
        return {exact}
    near = {each for each in ending_with(view, declared.table) if each.namespace == exact.namespace}
    return near if len(near) == 1 else {exact}


@per_view
def declared_by_leaf(view: View, leaf: int) -> list[DeclaredDataset]:
    """The config's entries, then the tables that it watches without naming them."""
    watched = view.settings.watched(view.connection, leaf) if view.settings.watched else ()
    return [*view.settings.datasets_by_leaf.get(leaf, ()), *watched]


@per_view
def declarations_for(view: View, dataset: Name) -> list[DeclaredDataset]:
    if not (view.settings.datasets or view.settings.watched):
        return []
    leaves = {leaf_key(each.name) for each in (*same_datasets(view, dataset), *spellings(view, dataset))}
    candidates = (each for leaf in sorted(leaves) for each in declared_by_leaf(view, leaf))
    return [each for each in candidates if dataset in datasets_declared_by(view, each)]


def declared_dataset(view: View, full_name: Name) -> Name:
    """The dataset that the config's entry with this full name refers to."""
    entries = (each for each in declared_by_leaf(view, leaf_key(full_name.name)) if each.name == full_name)
    return next((min(datasets_declared_by(view, each)) for each in entries), canonical(view, full_name))
