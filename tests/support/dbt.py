"""Builds the events of dbt-ol, with only the facets that the rules read."""

import json
import uuid

import pytest

from lineage.producers.dbt.folders import Placement, read_artifacts
from tests.support.events import MINUTE, NAMESPACE, at, dataset, event, parent, run

WAREHOUSE = "postgres://warehouse:5432"
MODES = ("default", "logs", "artifacts")
ENDS = {"error": "FAIL", "fail": "FAIL", "skipped": "ABORT"} | dict.fromkeys(("reused", "no-op"), "OTHER")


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


class Project:
    """The invocations of one project in one of dbt's three modes, as the real tools report them."""

    def __init__(self, mode, folder=None, **reads):
        """`reads` gives each model's inputs. A name that is no model is a table of the source `raw`."""
        self.mode, self.folder, self.reads = mode, folder, reads
        # For artifacts: a model's materialization and its SQL, which an invocation's `vars` fill in.
        self.models = {}

    def invoke(self, time, results=None, *, schema="marts", database="db", fails=False, tests=None, **args):
        """A result is a status, or the rows of a success. `tests` gives the status of each model's test."""
        results = dict.fromkeys(self.reads, 10) if results is None else results
        place = {"database": database, "schema": schema}
        if self.mode == "artifacts":
            return self._from_artifacts(time, results, tests or {}, place, fails, args)
        return self._from_dbt_ol(time, results, tests or {}, place, fails)

    def _table(self, name, place):
        prefix = f"{place['database']}.{place['schema']}" if name in self.reads else "db.raw"
        return dataset(f"{prefix}.{name}", WAREHOUSE, dbt_model={"config": {"materialized": "table"}})

    def _from_dbt_ol(self, time, results, tests, place, fails):
        invocation, is_default = Invocation(time), self.mode == "default"

        def add(job, kind, node, inputs, outputs, end, **facets):
            invocation.time += MINUTE
            facets |= job_type(kind) | {"dbt_node": node}
            inside = parent(invocation.events[0])
            invocation.events += run(
                invocation.time, job, inputs, outputs, end, run_facets=inside, job_facets=facets
            )

        for name, result in results.items():
            node = {"unique_id": f"model.shop.{name}", "alias": name} | place
            table, end = self._table(name, place), ENDS.get(result, "COMPLETE")
            inputs = [self._table(source, place) for source in self.reads[name]]
            if not is_default:
                add(node["unique_id"], "MODEL", node, inputs, [table], end)
            elif result != "skipped":
                counted = {"outputFacets": {"outputStatistics": {"rowCount": result}}} if result else {}
                outputs = [table | counted] if end == "COMPLETE" else []
                job = f"{place['database']}.{place['schema']}.shop.{name}.build.run"
                add(job, "MODEL", node, inputs, outputs, end, sql={"query": "select 1"})
        for name, result in tests.items():
            measured = {} if result == "skipped" else {"actual": "0" if result == "pass" else "3"}
            assertion = {"name": f"unique_{name}", "success": result == "pass"} | measured
            table = self._table(name, place) | {
                "facets": {"dataQualityAssertions": {"assertions": [assertion]}}
            }
            if not is_default:
                job = f"test.shop.unique_{name}.0a"
                node = place | {
                    "unique_id": job,
                    "schema": f"{place['schema']}_dbt_test__audit",
                    "alias": "unique",
                }
                add(job, "TEST", node, [table], [], ENDS.get(result, "COMPLETE"))
                continue
            node = {"unique_id": f"model.shop.{name}", "alias": name} | place
            if name not in self.reads:
                node = {"unique_id": f"source.shop.raw.{name}", "database": "db", "schema": "raw"}
            job = f"{table['name']}.build.test"
            add(job, "TEST", node, [table], [], "COMPLETE" if result == "pass" else "FAIL")
        *events, last = invocation.end()
        if fails or last["eventType"] == "FAIL":
            error = {} if is_default else {"errorMessage": {"message": "Command `dbt build` failed at 03:00"}}
            last |= {"eventType": "FAIL", "run": last["run"] | {"facets": error}}
        return [*events, last]

    def _from_artifacts(self, time, results, tests, place, fails, args):
        def node_id(name):
            return f"model.shop.{name}" if name in self.reads else f"source.shop.raw.{name}"

        def node(unique_id, name, reads, **more):
            about = {"unique_id": unique_id, "name": name, "resource_type": unique_id.partition(".")[0]}
            needs = {"depends_on": {"nodes": [node_id(source) for source in reads]}}
            return about | place | needs | {"config": {"materialized": "table"}} | more

        nodes = [node(node_id(name), name, reads) for name, reads in self.reads.items()]
        for built in (built for built in nodes if built["name"] in self.models):
            materialized, sql = self.models[built["name"]]
            built |= {"config": {"materialized": materialized}, "compiled_code": sql.format(**args["vars"])}
        nodes += [node(f"test.shop.unique_{name}.0a", f"unique_{name}", [name]) for name in tests]
        raw = {source for reads in self.reads.values() for source in reads} - self.reads.keys()
        sources = [node(node_id(name), name, [], database="db", schema="raw") for name in raw]
        statuses = {node_id(name): result for name, result in results.items()}
        statuses |= {f"test.shop.unique_{name}.0a": result for name, result in tests.items()}
        statuses |= {"operation.shop.on-run-end-0": "error"} if fails else {}
        rows = []
        for index, (unique_id, result) in enumerate(statuses.items(), 1):
            moment = at(time + index * MINUTE).isoformat()
            is_count = isinstance(result, int)
            rows.append(
                {"unique_id": unique_id, "status": "success" if is_count else result}
                | {"timing": [{"name": "execute", "started_at": moment, "completed_at": moment}]}
                | {"adapter_response": {"rows_affected": result} if is_count else {}}
            )
        about = {"invocation_id": str(uuid.uuid4()), "project_name": "shop", "adapter_type": "postgres"}
        about |= {"invocation_started_at": at(time).isoformat(), "generated_at": at(time).isoformat()}
        manifest = {"metadata": about, "nodes": _by_id(nodes), "sources": _by_id(sources)}
        ended = about | {"generated_at": at(time + (len(rows) + 1) * MINUTE).isoformat()}
        ran = {"metadata": ended, "results": rows, "args": {"which": "build"} | args}
        return from_artifacts(self.folder, {"manifest": manifest, "run_results": ran})


def _by_id(nodes):
    return {node["unique_id"]: node for node in nodes}


def from_artifacts(folder, files):
    """The events that `hopwatch ingest` makes of a target folder with these files."""
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    found = [(folder / f"{name}.json", name.replace("_", "-")) for name in files]
    _, events = read_artifacts(found, Placement(WAREHOUSE, NAMESPACE, list, list), pytest.fail)
    return [json.loads(line) for line in events]
