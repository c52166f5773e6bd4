"""Finds datasets that are probably one table under two names."""

from collections.abc import Iterator
from itertools import combinations, groupby
from urllib.parse import urlsplit

from sqlalchemy import func, select

from lineage.facts import Role
from lineage.graph import jobs_touching
from lineage.identity import canonical, environment_of, shown
from lineage.names import Name, name_parts
from lineage.platforms import GUESSED_SCHEME, scheme_of
from lineage.view import View
from sql.schema import datasets

# More tables than this with one last name are a naming habit, such as a schema per tenant.
LARGEST_GROUP = 12
LOCAL_HOSTS = {"localhost", "127.0.0.1", "host.docker.internal"}


def near_pairs(view: View) -> Iterator[tuple[Name, Name]]:
    """Each pair as (the name to alias, the name to keep). The one that has a writer is kept."""
    spellings = func.count(func.distinct(datasets.c.dataset_key))
    shared = (
        select(datasets.c.leaf_key).group_by(datasets.c.leaf_key).having(spellings.between(2, LARGEST_GROUP))
    )
    query = select(datasets).where(datasets.c.leaf_key.in_(shared), datasets.c.first_seen <= view.at)
    rows = view.connection.execute(query.order_by(datasets.c.leaf_key)).all()
    for _, group in groupby(rows, key=lambda row: row.leaf_key):
        names = sorted({canonical(view, Name(row.namespace, row.name)) for row in group})
        for pair in combinations(names, 2):
            one, two = sorted(
                pair,
                key=lambda each: (not each.namespace.startswith(GUESSED_SCHEME), _is_written(view, each)),
            )
            if environment_of(view, one) == environment_of(view, two) and _look_alike(view, one, two):
                yield shown(view, one), shown(view, two)


def _look_alike(view: View, one: Name, two: Name) -> bool:
    shorter, longer = sorted((name_parts(one.name), name_parts(two.name)), key=len)
    if longer[-len(shorter) :] != shorter:
        # Spark's JDBC source leaves the schema out of a table that was named without one.
        return (
            one.namespace == two.namespace
            and len(longer) == 3
            and shorter == longer[::2]
            and "/" not in one.name + two.name
        )
    if one.namespace == two.namespace:
        # Object keys that differ in case or in a leading folder really are different objects.
        return "/" not in one.name + two.name or not _is_written(view, one)
    if one.namespace.startswith(GUESSED_SCHEME) or _same_place(one.namespace, two.namespace):
        return True
    # One tool writes it and another reads it: the mark of a split graph.
    # A copy has a job that reads one and writes the other.
    is_split = not _is_written(view, one) and _is_written(view, two) and len(shorter) > 1
    return (
        is_split
        and not jobs_touching(view, one, Role.READS).keys() & jobs_touching(view, two, Role.WRITES).keys()
    )


def _same_place(one: str, two: str) -> bool:
    if scheme_of(one) != scheme_of(two):
        return False
    if scheme_of(one) in ("duckdb", "sqlite"):
        return name_parts(one)[-2:] == name_parts(two)[-2:]
    try:
        hosts = {urlsplit(each).hostname or "" for each in (one, two)}
    except ValueError:
        return False
    return (
        hosts <= LOCAL_HOSTS
        or len({host.partition(".")[0] if host[:1].isalpha() else host for host in hosts}) == 1
    )


def _is_written(view: View, dataset: Name) -> bool:
    return bool(jobs_touching(view, dataset, Role.WRITES))
