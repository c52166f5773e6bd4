"""Reads the standard facets that describe an event's datasets, and the test results on them."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from lineage.facts import Assertion, Consumer, DatasetRef, Effect, Facts, Storage
from lineage.names import Name, key_of
from lineage.producers.event import Camel, Event, EventDataset, Facets, clean_name, prose

OVERWRITING = {"CREATE", "OVERWRITE", "TRUNCATE", "RENAME", "DROP"}
COUNTING = ("outputStatistics", "inputStatistics", "dataQualityMetrics")
SUBSETS = ("subset", "partition")
EFFECTS = {"ALTER": Effect.ALTERS, "DROP": Effect.DROPS}
# Spark sends the largest 64-bit integer, and database drivers -1, for a count that they do not know.
MOST_ROWS = 2**62

MAX_LABEL = 300

ASSERTING = ("dataQualityAssertions", "greatExpectations_assertions")


class Owner(Camel):
    name: str


class Ownership(Camel):
    owners: list[Owner] = []


class Identifier(Camel):
    namespace: str
    name: str


class Symlinks(Camel):
    identifiers: list[Identifier] = []


class LifecycleFacet(Camel):
    lifecycle_state_change: str
    previous_identifier: Identifier | None = None


class DatasetType(Camel):
    dataset_type: str
    sub_type: str | None = None


class Statistics(Camel):
    row_count: int | None = None


class LineageSource(Camel):
    type: str = "DATASET"
    namespace: str | None = None
    name: str | None = None


class FieldSources(Camel):
    inputs: list[LineageSource] = []


class Lineage(LineageSource):
    """The `lineage` facet of a dataset, or one entry in a job's."""

    inputs: list[LineageSource] | None = None
    fields: dict[str, FieldSources] = {}


class JobLineage(Camel):
    entries: list[Lineage] = []


class ExposureEntry(msgspec.Struct):
    name: str
    type: str | None = None
    url: str | None = None
    owner: Any = None


class Exposures(Camel):
    exposures: list[ExposureEntry] = []


def read_datasets(event: Event, facts: Facts) -> None:
    spec = facts.spec
    spec.inputs = [
        DatasetRef(dataset.name, owner=owner_in(dataset.facets), layout_key=_layout(facts, dataset.facets))
        for dataset in event.inputs
    ]
    spec.outputs = [_output(facts, dataset) for dataset in event.outputs]
    if facet := event.job_facets.get("lineage", JobLineage):
        _read_entries(facts, facet.entries, event.job_facets.raw("lineage").get("entries", ()))
    listed = {use.dataset for use in spec.inputs}
    spec.inputs += [
        DatasetRef(name)
        for name in sorted({source for use in spec.outputs for source in use.sources or ()} - listed)
    ]
    facts.detail.names_partition = any(
        dataset.io_facets.has_any(SUBSETS) or dataset.facets.has_any(SUBSETS) for dataset in event.outputs
    )
    counts = ((dataset.name, _row_count(dataset)) for dataset in (*event.inputs, *event.outputs))
    facts.detail.row_counts = [(name, count) for name, count in counts if count is not None]


def owner_in(facets: Facets) -> str | None:
    ownership = facets.get("ownership", Ownership)
    return prose(", ".join(sorted(owner.name for owner in ownership.owners)), 300) if ownership else None


def symlinks_of(dataset: EventDataset) -> list[Name]:
    facet = dataset.facets.get("symlinks", Symlinks)
    return (
        [
            clean_name(identifier.namespace, identifier.name)
            for identifier in facet.identifiers
            if _is_named(identifier)
        ]
        if facet
        else []
    )


def consumers_of(dataset: EventDataset) -> list[Consumer]:
    facet = dataset.facets.get("dbt_exposures", Exposures)
    return [
        Consumer(
            prose(exposure.name, 300) or "exposure",
            prose(exposure.type, 60),
            prose(exposure.owner, 300),
            prose(exposure.url),
        )
        for exposure in (facet.exposures if facet else ())
    ]


def _output(facts: Facts, dataset: EventDataset) -> DatasetRef:
    use = DatasetRef(dataset.name, owner=owner_in(dataset.facets), layout_key=_layout(facts, dataset.facets))
    if lineage := dataset.facets.get("lineage", Lineage):
        use.sources = _sources(lineage)
    kind = dataset.facets.get("datasetType", DatasetType)
    if kind and kind.dataset_type.upper() == "VIEW" and (kind.sub_type or "").upper() != "MATERIALIZED":
        use.storage = Storage.VIEW
    if lifecycle := dataset.facets.get("lifecycleStateChange", LifecycleFacet):
        change, previous = lifecycle.lifecycle_state_change.upper(), lifecycle.previous_identifier
        use.overwrites, use.effect = change in OVERWRITING, EFFECTS.get(change, Effect.WRITES)
        if change == "DROP":
            use.sources = []
        elif change == "RENAME" and previous and _is_named(previous):
            # A table that is swapped in carries whatever went into it under its old name.
            use.sources = [clean_name(previous.namespace, previous.name)]
    return use


def _read_entries(facts: Facts, entries: list[Lineage], raw_entries: list[Any]) -> None:
    spec = facts.spec
    inputs = {use.dataset for use in spec.inputs}
    outputs = {use.dataset: use for use in reversed(spec.outputs)}
    with_fields: dict[Name, Any] = {}
    for entry, raw in zip(entries, raw_entries, strict=False):
        sources = _sources(entry)
        if entry.type.upper() != "DATASET" or not (entry.namespace and entry.name):
            # What feeds the job as a whole.
            spec.inputs += [DatasetRef(source) for source in sources or () if source not in inputs]
            inputs.update(sources or ())
            continue
        name = clean_name(entry.namespace, entry.name)
        if name not in outputs:
            outputs[name] = DatasetRef(name)
            spec.outputs.append(outputs[name])
        outputs[name].sources = sources
        if entry.fields:
            with_fields[name] = raw
    for name, raw in with_fields.items():
        use = outputs[name]
        known = json.loads(facts.layouts[use.layout_key]) if use.layout_key else {}
        use.layout_key = _store_layout(facts, known | {"lineage": raw})


def _sources(lineage: Lineage) -> list[Name] | None:
    """None where the facet does not narrow the inputs down, as when it names the job itself as a source."""
    listed = [
        *(lineage.inputs or ()),
        *(source for field in lineage.fields.values() for source in field.inputs),
    ]
    if (lineage.inputs is None and not listed) or any(source.type.upper() == "JOB" for source in listed):
        return None
    return sorted(
        {clean_name(result.namespace, result.name) for result in listed if result.namespace and result.name}
    )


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


def _row_count(dataset: EventDataset) -> int | None:
    if not (dataset.io_facets.has_any(COUNTING) or dataset.facets.has_any(COUNTING)):
        return None
    for key in COUNTING:
        facet = dataset.io_facets.get(key, Statistics) or dataset.facets.get(key, Statistics)
        if facet and facet.row_count is not None and 0 <= facet.row_count < MOST_ROWS:
            return facet.row_count
    return None


def _is_named(identifier: Identifier) -> bool:
    return bool(identifier.namespace.strip() and identifier.name.strip())


class TestResult(Camel):
    """One entry of `dataQualityAssertions`, `greatExpectations_assertions` or `test`."""

    success: bool | None = None
    status: str | None = None
    name: str | None = None
    assertion: str | None = None
    expectation_type: str | None = None
    type: str | None = None
    column: str | None = None
    severity: str | None = None
    expected: Any = None
    actual: Any = None


class AssertionsFacet(Camel):
    assertions: list[TestResult] = []


class TestFacet(Camel):
    tests: list[TestResult] = []


def read_assertions(event: Event) -> list[Assertion]:
    found: dict[tuple[Name, str], Assertion] = {}
    for dataset, result in _results(event):
        assertion = _assertion(dataset, result)
        known = found.setdefault((dataset, assertion.name), assertion)
        # Two tests can share a name, and the one that failed must not be hidden.
        if assertion.passed is False and (known.passed is not False or known.warns_only):
            found[dataset, assertion.name] = assertion
    return list(found.values())


def _results(event: Event) -> list[tuple[Name, TestResult]]:
    on_datasets = [
        (dataset.name, result)
        for dataset in (*event.inputs, *event.outputs)
        if dataset.facets.has_any(ASSERTING) or dataset.io_facets.has_any(ASSERTING)
        for result in _results_on(dataset)
    ]
    facet = event.run_facets.get("test", TestFacet)
    if facet is None:
        return on_datasets
    placed = {result.name for _, result in on_datasets}
    unplaced = [result for result in facet.tests if result.name not in placed]
    return on_datasets + [
        (dataset.name, result) for dataset in event.inputs or event.outputs for result in unplaced
    ]


def _results_on(dataset: EventDataset) -> Iterator[TestResult]:
    for facets in (dataset.facets, dataset.io_facets):
        for key in ASSERTING:
            if facet := facets.get(key, AssertionsFacet):
                yield from facet.assertions


def _assertion(dataset: Name, result: TestResult) -> Assertion:
    kind = result.assertion or result.expectation_type or result.type or "test"
    name = result.name or (f"{kind}({result.column})" if result.column else kind)
    passed = result.success
    if passed is None:
        passed = {"pass": True, "fail": False}.get((result.status or "").lower())
    measured = None
    if passed is False and result.actual is not None:
        measured = f"got {result.actual}" + (
            "" if result.expected is None else f", expected {result.expected}"
        )
    return Assertion(
        dataset=dataset,
        name=prose(name, MAX_LABEL) or "test",
        passed=passed,
        warns_only=(result.severity or "").lower() in ("warn", "warning", "info"),
        about_timing="freshness" in kind.lower() or kind == "recency",
        message=prose(measured, MAX_LABEL),
    )
