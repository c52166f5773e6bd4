"""Which spellings are one dataset. Rules work on canonical names; answers show a producer's spelling."""

from sqlalchemy import bindparam, select

from lineage.names import Name, leaf_key, name_parts
from lineage.platforms import normal_name
from lineage.settings import DeclaredDataset
from lineage.view import View, per_view
from sql.schema import datasets

_SPELLINGS = select(datasets.c.namespace, datasets.c.name, datasets.c.first_seen).where(
    datasets.c.dataset_key == bindparam("key")
)
_BY_LEAF = select(datasets.c.namespace, datasets.c.name).where(datasets.c.leaf_key == bindparam("key"))


def canonical(view: View, spelling: Name) -> Name:
    return normal_name(spelling)


def keys_of(view: View, dataset: Name) -> list[int]:
    return [dataset.key]


@per_view
def spellings(view: View, dataset: Name) -> list[Name]:
    """Every spelling ever sent, the oldest first, so that a later event never changes how it is shown."""
    rows = [
        row for key in keys_of(view, dataset) for row in view.connection.execute(_SPELLINGS, {"key": key})
    ]
    return [Name(row.namespace, row.name) for row in sorted(rows, key=lambda row: (row.first_seen, *row))]


def shown(view: View, dataset: Name) -> Name:
    return next(iter(spellings(view, dataset)), dataset)


def ending_with(view: View, suffix: str) -> set[Name]:
    """The datasets whose name ends with these whole steps, in any letter case."""
    parts = name_parts(suffix)
    rows = view.connection.execute(_BY_LEAF, {"key": leaf_key(suffix)})
    return {canonical(view, Name(*row)) for row in rows if name_parts(row.name)[-len(parts) :] == parts}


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
def declarations_for(view: View, dataset: Name) -> list[DeclaredDataset]:
    if not view.settings.datasets:
        return []
    leaves = {leaf_key(each.name) for each in (dataset, *spellings(view, dataset))}
    candidates = (each for leaf in sorted(leaves) for each in view.settings.datasets_by_leaf.get(leaf, ()))
    return [each for each in candidates if dataset in datasets_declared_by(view, each)]


def declared_dataset(view: View, full_name: Name) -> Name:
    """The dataset that the config's entry with this full name refers to."""
    entries = (
        each
        for each in view.settings.datasets_by_leaf.get(leaf_key(full_name.name), ())
        if each.name == full_name
    )
    return next((min(datasets_declared_by(view, each)) for each in entries), canonical(view, full_name))
