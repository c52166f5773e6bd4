"""Joins names that no rule could: by the config's aliases, and by the symlinks that producers send.

They are followed when reading, so they hold for all history, whichever came first.
"""

from collections import Counter

from sqlalchemy import bindparam, select

from lineage.breadth_first import reachable
from lineage.names import Name
from lineage.platforms import GUESSED_SCHEME, normal_name, normal_namespace, twin_namespace
from lineage.view import View, per_view
from sql.schema import datasets, reports, symlinks

_LINKED = select(symlinks.c.namespace, symlinks.c.name).where(symlinks.c.dataset_key == bindparam("key"))
_SEEN = select(datasets.c.dataset_key).where(datasets.c.dataset_key == bindparam("key")).limit(1)
_ANY_LINK = select(symlinks.c.dataset_key).limit(1)
_guess, _real = reports.alias("guess").c, reports.alias("real").c
_GUESSES = (
    select(_guess.dataset_namespace, _real.dataset_namespace)
    .where(_guess.namespace_guessed == True, _real.work_key == _guess.work_key)  # noqa: E712 (so the index is used)
    .where(~_real.secondhand, _real.dataset_namespace.is_not(None))
    .distinct()
)


@per_view
def same_datasets(view: View, spelling: Name) -> list[Name]:
    """The normal names of one dataset, the preferred one first."""
    placed = _placed(view, spelling)
    if placed != spelling:
        return same_datasets(view, placed) if _placed(view, placed) == placed else [placed]
    if (twins := _twins(view, placed)) and not _is_in_use(view, placed):
        return same_datasets(view, twins[0])
    aliases = _dataset_aliases(view)
    found = reachable(
        [placed], lambda name: [*aliases.get(name, ()), *_linked_to(view, name), *_twins(view, name)]
    )
    renamed = {_placed(view, each) for each in view.settings.dataset_aliases} if len(found) > 1 else set()
    # People know a table better than the path that it is kept under.
    return sorted(found, key=lambda name: (name in renamed, name not in aliases, "/" in name.name, name))


def filing_keys(view: View, name: Name) -> list[int]:
    """The name's own key, and its keys under each namespace that is an alias of its own."""
    others = (source for source, target in _namespace_aliases(view).items() if target == name.namespace)
    return [name.key, *(normal_name(Name(source, name.name)).key for source in others)]


@per_view
def _linked_to(view: View, name: Name) -> list[Name]:
    if not _has_symlinks(view):
        return []
    rows = (row for key in filing_keys(view, name) for row in view.connection.execute(_LINKED, {"key": key}))
    return [_placed(view, Name(*row)) for row in rows]


def _twins(view: View, name: Name) -> list[Name]:
    """Only a spelling in use counts, so a table that has just one keeps it as its canonical name."""
    if (namespace := twin_namespace(name.namespace)) is None:
        return []
    twin = Name(namespace, name.name)
    return [twin] if _placed(view, twin) == twin and _is_in_use(view, twin) else []


@per_view
def _is_in_use(view: View, name: Name) -> bool:
    is_seen = any(view.connection.scalar(_SEEN, {"key": key}) is not None for key in filing_keys(view, name))
    return is_seen or name in _dataset_aliases(view) or bool(_linked_to(view, name))


def _placed(view: View, spelling: Name) -> Name:
    normal = normal_name(spelling)
    if normal.namespace.startswith(GUESSED_SCHEME) or view.settings.namespace_aliases:
        target = _namespace_aliases(view).get(normal.namespace)
        return normal_name(Name(target, spelling.name)) if target else normal
    return normal


@per_view
def _namespace_aliases(view: View) -> dict[str, str]:
    """Each source with its final target. Events of the same dbt invocation reveal what a guess stood for."""
    revealed = {(guess, normal_namespace(real)) for guess, real in view.connection.execute(_GUESSES)}
    meanings = Counter(guess for guess, _ in revealed)
    steps = {guess: real for guess, real in revealed if meanings[guess] == 1}
    steps |= {
        normal_namespace(one): normal_namespace(two) for one, two in view.settings.namespace_aliases.items()
    }
    final = {}
    for source in sorted(steps):
        chain = [source]
        while chain[-1] in steps and steps[chain[-1]] not in chain:
            chain.append(steps[chain[-1]])
        is_loop = chain[-1] in steps
        final[source] = min(chain[chain.index(steps[chain[-1]]) :]) if is_loop else chain[-1]
    return {source: target for source, target in final.items() if source != target}


@per_view
def _dataset_aliases(view: View) -> dict[Name, list[Name]]:
    both_ways: dict[Name, list[Name]] = {}
    for pair in view.settings.dataset_aliases.items():
        one, two = (_placed(view, each) for each in pair)
        both_ways.setdefault(one, []).append(two)
        both_ways.setdefault(two, []).append(one)
    return both_ways


@per_view
def _has_symlinks(view: View) -> bool:
    return view.connection.scalar(_ANY_LINK) is not None
