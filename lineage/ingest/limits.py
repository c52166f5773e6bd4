"""How much lineage one event may hold. It is counted on the bare JSON, before any work is done on it."""

from typing import Any

from lineage.producers.event import BadEventError

MOST_DATASETS = 10_000
MOST_DATASET_EDGES = 250_000
MOST_COLUMN_EDGES = 250_000
MOST_TEST_RESULTS = 250_000


class OverLimitError(BadEventError):
    def __init__(self, count: int, most: int, what: str, remedy: str) -> None:
        super().__init__(f"the event has {count:,} {what}, and the limit is {most:,}; {remedy}")
        self.limit = f"more than {most:,} {what}"


def require_within_limits(event: Any) -> None:
    inputs, outputs = _list(event, "inputs"), _list(event, "outputs")
    _require_few_datasets(len(inputs) + len(outputs))
    datasets = [*inputs, *outputs, *filter(None, [_dict(event, "dataset")])]
    entries = _list(_dict(event, "job", "facets", "lineage"), "entries")
    # Facets can name datasets that the event does not list.
    named: set[tuple[str, str] | None] = set()
    column_edges = stated_edges = 0
    lineages = [(entry, 0) for entry in entries]
    for dataset in datasets:
        if facets := _dict(dataset, "facets"):
            columns = len(_list(_dict(facets, "schema"), "fields"))
            named.update(map(_name, _list(_dict(facets, "symlinks"), "identifiers")))
            column_edges += _column_edges(_dict(facets, "columnLineage"), columns)
            lineages += [(facets["lineage"], columns)] if "lineage" in facets else []
    for lineage, columns in lineages:
        sources = set(map(_name, _list(lineage, "inputs")))
        for field in _dict(lineage, "fields").values():
            sources.update(map(_name, _list(field, "inputs")))
        named |= sources
        stated_edges += len(sources)
        column_edges += _column_edges(lineage, columns)
    if named or entries:
        _require_few_datasets(len(named.union(map(_name, (*datasets, *entries))) - {None}))
    if (edges := max(len(inputs) * len(outputs), stated_edges)) > MOST_DATASET_EDGES:
        remedy = "report each step as a job of its own"
        raise OverLimitError(edges, MOST_DATASET_EDGES, "pairs of an input and an output", remedy)
    if column_edges > MOST_COLUMN_EDGES:
        remedy = "turn off column lineage for this job"
        raise OverLimitError(column_edges, MOST_COLUMN_EDGES, "column edges", remedy)
    # A test that names no dataset counts for each of them.
    tests = len(_list(_dict(event, "run", "facets", "test"), "tests")) * len(inputs or outputs)
    if tests > MOST_TEST_RESULTS:
        remedy = "report each table's tests in an event of their own"
        raise OverLimitError(tests, MOST_TEST_RESULTS, "pairs of a test and a dataset", remedy)


def _require_few_datasets(count: int) -> None:
    if count > MOST_DATASETS:
        raise OverLimitError(count, MOST_DATASETS, "datasets", "name tables or folders, and not each file")


def _column_edges(facet: Any, columns: int) -> int:
    """An input of the whole dataset, such as a filter's column, leads to every column."""
    if not facet:
        return 0
    fields = _dict(facet, "fields").values()
    whole = sum(_has_field(source) for source in (*_list(facet, "dataset"), *_list(facet, "inputs")))
    direct = sum(len(_list(field, "inputFields")) + len(_list(field, "inputs")) for field in fields)
    return direct + whole * max(columns, len(fields), 1)


def _has_field(source: Any) -> bool:
    return type(source) is dict and "field" in source


def _name(dataset: Any) -> tuple[str, str] | None:
    return (str(dataset.get("namespace")), str(dataset.get("name"))) if type(dataset) is dict else None


def _dict(value: Any, *path: str) -> dict[str, Any]:
    for key in path:
        value = value.get(key) if type(value) is dict else None
    return value if type(value) is dict else {}


def _list(owner: Any, key: str) -> list[Any]:
    value = owner.get(key) if type(owner) is dict else None
    return value if type(value) is list else []
