"""Builds the events of dbt-ol, with only the facets that the rules read."""

import uuid

from tests.support.events import MINUTE, dataset, event, parent, run


def job_type(kind):
    return {"jobType": {"integration": "DBT", "jobType": kind, "processingType": "BATCH"}}


def model(time, name, inputs=(), end="COMPLETE", materialized="table", sql=None, **options):
    output = dataset(name, dbt_model={"config": {"materialized": materialized}})
    facets = job_type("MODEL") | ({"sql": {"query": sql}} if sql else {})
    events = run(time, f"model.shop.{name}", inputs, [output], end, job_facets=facets, **options)
    if end == "FAIL":
        events[-1]["outputs"] = []
    return events


def checks(time, table, run_facets=None, **results):
    """One table's tests in the default mode. Each result is pass, fail, warn or skipped."""
    assertions = [
        {"name": name, "success": result == "pass", "severity": "warn" if result == "warn" else "error"}
        | ({} if result == "skipped" else {"actual": "0" if result == "pass" else "3"})
        for name, result in results.items()
    ]
    end = "FAIL" if {"fail", "skipped"} & set(results.values()) else "COMPLETE"
    events = run(time, f"{table}.test", [table], [], end, run_facets=run_facets, job_facets=job_type("TEST"))
    events[-1]["inputs"] = [dataset(table, dataQualityAssertions={"assertions": assertions})]
    return events


class Invocation:
    """Each node runs a minute after the one before it. `under` is an event of the enclosing task."""

    def __init__(self, time, under=None):
        self.time, self.run_id, self.facets = time, str(uuid.uuid4()), under and parent(under)
        self.events = [self._own("START")]

    def model(self, name, inputs=(), end="COMPLETE", **options):
        self.time += MINUTE
        self.events += model(self.time, name, inputs, end, run_facets=parent(self.events[0]), **options)
        return self

    def checks(self, table, **results):
        self.time += MINUTE
        self.events += checks(self.time, table, parent(self.events[0]), **results)
        return self

    def end(self):
        self.time += MINUTE
        failed = any(sent["eventType"] == "FAIL" for sent in self.events)
        return [*self.events, self._own("FAIL" if failed else "COMPLETE")]

    def _own(self, kind):
        return event(kind, self.time, "dbt-run-shop", self.run_id, [], [], self.facets, job_type("JOB"))
