"""Builds the standard facets of datasets."""

from tests.support.events import NAMESPACE, dataset


def schema(**types):
    return {"fields": [{"name": name, "type": kind} for name, kind in types.items()]}


def mapping(namespace=NAMESPACE, **sources):
    """A `columnLineage` facet. Each source is `table.column`."""
    split = {name: source.rsplit(".", 1) for name, source in sources.items()}
    return {
        "fields": {
            name: {"inputFields": [{"namespace": namespace, "name": table, "field": column}]}
            for name, (table, column) in split.items()
        }
    }


def counted(name, rows):
    return dataset(name) | {"outputFacets": {"outputStatistics": {"rowCount": rows}}}


def named(name, namespace=NAMESPACE):
    return {"namespace": namespace, "name": name}
