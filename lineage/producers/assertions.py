"""Reads test results from every facet in which producers put them."""

from collections.abc import Iterator
from typing import Any

from lineage.facts import Assertion
from lineage.intake.events import Event, Mention
from lineage.intake.facets import Camel, prose
from lineage.names import Name

MAX_LABEL = 300

ASSERTING = ("dataQualityAssertions", "greatExpectations_assertions")


class Result(Camel):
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
    assertions: list[Result] = []


class TestFacet(Camel):
    tests: list[Result] = []


def read_assertions(event: Event) -> list[Assertion]:
    found: dict[tuple[Name, str], Assertion] = {}
    for dataset, result in _results(event):
        assertion = _assertion(dataset, result)
        known = found.setdefault((dataset, assertion.name), assertion)
        # Two tests can share a name, and the one that failed must not be hidden.
        if assertion.passed is False and (known.passed is not False or known.warns_only):
            found[dataset, assertion.name] = assertion
    return list(found.values())


def _results(event: Event) -> list[tuple[Name, Result]]:
    on_datasets = [
        (mention.name, result)
        for mention in (*event.inputs, *event.outputs)
        if mention.facets.has_any(ASSERTING) or mention.io_facets.has_any(ASSERTING)
        for result in _results_on(mention)
    ]
    facet = event.run_facets.get("test", TestFacet)
    if facet is None:
        return on_datasets
    placed = {result.name for _, result in on_datasets}
    unplaced = [result for result in facet.tests if result.name not in placed]
    return on_datasets + [
        (each.name, result) for each in event.inputs or event.outputs for result in unplaced
    ]


def _results_on(mention: Mention) -> Iterator[Result]:
    for facets in (mention.facets, mention.io_facets):
        for key in ASSERTING:
            if facet := facets.get(key, AssertionsFacet):
                yield from facet.assertions


def _assertion(dataset: Name, result: Result) -> Assertion:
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
