"""Reads the result of a dbt test, and which table it is about."""

import re

from lineage.facts import Assertion, Facts, State
from lineage.names import name_parts
from lineage.producers.datasets import AssertionsFacet
from lineage.producers.event import Event

# dbt names a generic test after its kind, its table and then its arguments. A source is SOURCE_TABLE.
_REFERRED_TO = re.compile(r"__(?:ref|source)_(?P<table>\w+)_$")


def read_test(event: Event, facts: Facts) -> None:
    # Structured logs list an audit table whether or not failures are stored.
    facts.spec.outputs = []
    _drop_referred_tables(event, facts)
    assertions = facts.detail.assertions
    for assertion in assertions:
        # dbt-ol reports a skipped test as failed. Only a real failure says what it measured.
        says_nothing = assertion.message is None and facts.detail.error is None
        unproven = says_nothing and facts.state in (State.START, State.FAIL)
        if assertion.passed is False and (unproven or facts.state is State.BLOCKED):
            assertion.passed, assertion.message = None, None
    if not assertions and facts.state in (State.COMPLETE, State.FAIL):
        # With no result to read, the job's own ending is the result.
        name, passed = facts.spec.job.name, facts.state is State.COMPLETE
        assertions += [
            Assertion(use.dataset, name, passed, message=facts.detail.error) for use in facts.spec.inputs
        ]
    if (
        facts.state is State.FAIL
        and assertions
        and all(assertion.passed is not False for assertion in assertions)
    ):
        facts.state = State.BLOCKED


def _drop_referred_tables(event: Event, facts: Facts) -> None:
    """A `relationships` test reads two tables, and dbt-ol files it under both or under the last by name."""
    facets = (dataset.facets.get("dataQualityAssertions", AssertionsFacet) for dataset in event.inputs)
    tested = {
        result.name: table
        for facet in facets
        for result in (facet.assertions if facet else ())
        if result.name and (table := _tested_table(result.name, result.assertion, result.column))
    }
    assertions = facts.detail.assertions
    misfiled = [
        test for test in assertions if test.name in tested and _is_referred_to(test, tested[test.name])
    ]
    placed = {test.name for test in assertions if test not in misfiled}
    facts.detail.assertions = [test for test in assertions if test not in misfiled or test.name not in placed]
    for test in misfiled:
        test.tested_name = tested[test.name]
    if misfiled:
        named = {test.dataset for test in facts.detail.assertions}
        facts.spec.inputs = [use for use in facts.spec.inputs if use.dataset in named]


def _tested_table(name: str, kind: str | None, column: str | None) -> str | None:
    if not (kind and column and _REFERRED_TO.search(name)):
        return None
    head = name.partition(f"_{re.sub(r'[^0-9a-zA-Z_]+', '_', column)}__")[0]
    return (head.partition(f"{kind}_")[2].lower() or None) if head != name else None


def _is_referred_to(test: Assertion, tested: str) -> bool:
    *_, schema, table = ["", *name_parts(test.dataset.name)]
    referred = match["table"].lower() if (match := _REFERRED_TO.search(test.name)) else ""
    if tested in (table, f"{schema}_{table}", referred):
        return False
    return referred == table or referred.endswith(f"_{table}")
