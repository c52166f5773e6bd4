"""Reads the standard facets that describe an event's datasets."""

import json
from typing import Any

import msgspec

from lineage.facts import Consumer, Effect, Facts, Use
from lineage.intake.events import Event, Mention, clean_name
from lineage.intake.facets import Camel, Facets, prose
from lineage.names import Name, key_of

OVERWRITING = {"CREATE", "OVERWRITE", "TRUNCATE", "RENAME", "DROP"}
COUNTING = ("outputStatistics", "inputStatistics", "dataQualityMetrics")
EFFECTS = {"ALTER": Effect.ALTERS, "DROP": Effect.DROPS}
# Spark sends the largest 64-bit integer, and database drivers -1, for a count that they do not know.
MOST_ROWS = 2**62


class Owner(Camel):
    name: str


class Ownership(Camel):
    owners: list[Owner] = []


class Identifier(Camel):
    namespace: str
    name: str


class Symlinks(Camel):
    identifiers: list[Identifier] = []


class Lifecycle(Camel):
    lifecycle_state_change: str
    previous_identifier: Identifier | None = None


class Statistics(Camel):
    row_count: int | None = None


class Source(Camel):
    type: str = "DATASET"
    namespace: str | None = None
    name: str | None = None


class FieldSources(Camel):
    inputs: list[Source] = []


class Lineage(Source):
    """The `lineage` facet of a dataset, or one entry in a job's."""

    inputs: list[Source] | None = None
    fields: dict[str, FieldSources] = {}


class JobLineage(Camel):
    entries: list[Lineage] = []


class Exposure(msgspec.Struct):
    name: str
    type: str | None = None
    url: str | None = None
    owner: Any = None


class Exposures(Camel):
    exposures: list[Exposure] = []


def read_datasets(event: Event, facts: Facts) -> None:
    shape = facts.shape
    shape.inputs = [
        Use(each.name, owner=owner_in(each.facets), layout_key=_layout(facts, each.facets))
        for each in event.inputs
    ]
    shape.outputs = [_output(facts, each) for each in event.outputs]
    if facet := event.job_facets.get("lineage", JobLineage):
        _read_entries(facts, facet.entries, event.job_facets.raw("lineage").get("entries", ()))
    listed = {use.dataset for use in shape.inputs}
    shape.inputs += [
        Use(name) for name in sorted({each for use in shape.outputs for each in use.sources or ()} - listed)
    ]
    counts = ((each.name, _row_count(each)) for each in (*event.inputs, *event.outputs))
    facts.detail.row_counts = [(name, count) for name, count in counts if count is not None]


def owner_in(facets: Facets) -> str | None:
    ownership = facets.get("ownership", Ownership)
    return prose(", ".join(sorted(owner.name for owner in ownership.owners)), 300) if ownership else None


def symlinks_of(mention: Mention) -> list[Name]:
    facet = mention.facets.get("symlinks", Symlinks)
    return (
        [clean_name(each.namespace, each.name) for each in facet.identifiers if _is_named(each)]
        if facet
        else []
    )


def consumers_of(mention: Mention) -> list[Consumer]:
    facet = mention.facets.get("dbt_exposures", Exposures)
    return [
        Consumer(
            prose(each.name, 300) or "exposure", prose(each.type, 60), prose(each.owner, 300), prose(each.url)
        )
        for each in (facet.exposures if facet else ())
    ]


def _output(facts: Facts, mention: Mention) -> Use:
    use = Use(mention.name, owner=owner_in(mention.facets), layout_key=_layout(facts, mention.facets))
    if lineage := mention.facets.get("lineage", Lineage):
        use.sources = _sources(lineage)
    if lifecycle := mention.facets.get("lifecycleStateChange", Lifecycle):
        change, previous = lifecycle.lifecycle_state_change.upper(), lifecycle.previous_identifier
        use.overwrites, use.effect = change in OVERWRITING, EFFECTS.get(change, Effect.WRITES)
        if change == "DROP":
            use.sources = []
        elif change == "RENAME" and previous and _is_named(previous):
            # A table that is swapped in carries whatever went into it under its old name.
            use.sources = [clean_name(previous.namespace, previous.name)]
    return use


def _read_entries(facts: Facts, entries: list[Lineage], raw_entries: list[Any]) -> None:
    shape = facts.shape
    inputs = {use.dataset for use in shape.inputs}
    outputs = {use.dataset: use for use in reversed(shape.outputs)}
    with_fields: dict[Name, Any] = {}
    for entry, raw in zip(entries, raw_entries, strict=False):
        sources = _sources(entry)
        if entry.type.upper() != "DATASET" or not (entry.namespace and entry.name):
            # What feeds the job as a whole.
            shape.inputs += [Use(source) for source in sources or () if source not in inputs]
            inputs.update(sources or ())
            continue
        name = clean_name(entry.namespace, entry.name)
        if name not in outputs:
            outputs[name] = Use(name)
            shape.outputs.append(outputs[name])
        outputs[name].sources = sources
        if entry.fields:
            with_fields[name] = raw
    for name, raw in with_fields.items():
        use = outputs[name]
        known = json.loads(facts.layouts[use.layout_key]) if use.layout_key else {}
        use.layout_key = _store_layout(facts, known | {"lineage": raw})


def _sources(lineage: Lineage) -> list[Name] | None:
    """None where the facet does not narrow the inputs down, as when it names the job itself as a source."""
    listed = [*(lineage.inputs or ()), *(each for field in lineage.fields.values() for each in field.inputs)]
    if (lineage.inputs is None and not listed) or any(each.type.upper() == "JOB" for each in listed):
        return None
    return sorted({clean_name(each.namespace, each.name) for each in listed if each.namespace and each.name})


def _layout(facts: Facts, facets: Facets) -> int | None:
    """Kept as sent and read only when asked for: wide tables would otherwise slow ingest."""
    parts = {key: facets.raw(key) for key in ("schema", "columnLineage", "lineage") if key in facets}
    return _store_layout(facts, parts) if parts else None


def _store_layout(facts: Facts, parts: dict[str, Any]) -> int:
    try:
        body = msgspec.json.encode(parts, order="sorted").decode()
    except UnicodeEncodeError:
        body = json.dumps(parts, sort_keys=True)
    facts.layouts[key := key_of(body)] = body
    return key


def _row_count(mention: Mention) -> int | None:
    if not (mention.io_facets.has_any(COUNTING) or mention.facets.has_any(COUNTING)):
        return None
    for key in COUNTING:
        facet = mention.io_facets.get(key, Statistics) or mention.facets.get(key, Statistics)
        if facet and facet.row_count is not None and 0 <= facet.row_count < MOST_ROWS:
            return facet.row_count
    return None


def _is_named(identifier: Identifier) -> bool:
    return bool(identifier.namespace.strip() and identifier.name.strip())
