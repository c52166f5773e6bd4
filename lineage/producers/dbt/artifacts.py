"""Turns dbt's own artifacts into OpenLineage events, for teams that do not run `dbt-ol`."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from msgspec import Struct, field

from lineage.producers.dbt.events import ARTIFACTS_FACET, ARTIFACTS_PRODUCER, without_colours
from lineage.producers.event import timestamp_or_none
from lineage.redaction import redact
from lineage.timestamps import EARLIEST
from lineage.traversal import reachable

Json = dict[str, Any]

BUILT = ("model", "seed", "snapshot")
COMMANDS_THAT_RUN = (None, "build", "run", "test", "seed", "snapshot", "retry", "clone")
TESTS = ("test", "unit_test")
FAILED = ("error", "fail", "runtime error", "partial success")
# `reused`, `no-op` and any status that dbt adds later end with OTHER, as they do in dbt-ol.
ENDINGS = (
    dict.fromkeys(("success", "pass", "warn"), "COMPLETE")
    | dict.fromkeys(FAILED, "FAIL")
    | {"skipped": "ABORT"}
)
LONGEST_VARS = 500
NOT_QUERIED = "dbt could not query it, or did not select it"
_SECRET = re.compile(r"secret|passw|pwd|token|credential|key|auth", re.IGNORECASE)
_TESTED_SOURCE = re.compile(r"""source\(\s*['"](.+?)['"]\s*,\s*['"](.+?)['"]""")


class Metadata(Struct):
    generated_at: str
    invocation_id: str = ""
    invocation_started_at: str | None = None
    project_name: str | None = "project"
    adapter_type: str | None = None


class DependsOn(Struct):
    nodes: list[str] = []


class NodeConfig(Struct):
    materialized: str | None = None
    severity: str | None = None
    full_refresh: bool | None = None
    meta: dict[str, Any] | None = None


class TestArguments(Struct):
    model: str = ""


class TestMetadata(Struct):
    name: str | None = None
    kwargs: TestArguments = field(default_factory=TestArguments)


class Threshold(Struct):
    count: int | None = None


class Freshness(Struct):
    warn_after: Threshold | None = None
    error_after: Threshold | None = None


class DocumentedColumn(Struct):
    data_type: str | None = None


class ManifestNode(Struct):
    unique_id: str
    name: str
    resource_type: str
    database: str | None = None
    schema: str | None = None
    alias: str | None = None
    identifier: str | None = None
    config: NodeConfig = field(default_factory=NodeConfig)
    meta: dict[str, Any] | None = None
    depends_on: DependsOn = field(default_factory=DependsOn)
    columns: dict[str, DocumentedColumn] = {}
    compiled_code: str | None = None
    attached_node: str | None = None
    column_name: str | None = None
    test_metadata: TestMetadata = field(default_factory=TestMetadata)
    source_name: str | None = None
    freshness: Freshness | None = None

    @property
    def has_freshness(self) -> bool:
        limits = (self.freshness.warn_after, self.freshness.error_after) if self.freshness else ()
        return any(limit and limit.count is not None for limit in limits)

    @property
    def table(self) -> str:
        return ".".join(
            filter(None, (self.database, self.schema, self.alias or self.identifier or self.name))
        )

    @property
    def is_ephemeral(self) -> bool:
        return self.config.materialized == "ephemeral"

    @property
    def owner(self) -> str | None:
        return _as_text((self.meta or {}).get("owner") or (self.config.meta or {}).get("owner"))


class ExposureOwner(Struct):
    name: str | None = None
    email: Any = None

    @property
    def contact(self) -> str | None:
        return _as_text(self.email) or self.name


class ManifestExposure(Struct):
    name: str
    label: str | None = None
    type: str | None = None
    url: str | None = None
    owner: ExposureOwner = field(default_factory=ExposureOwner)
    depends_on: DependsOn = field(default_factory=DependsOn)


class Manifest(Struct):
    metadata: Metadata
    nodes: dict[str, ManifestNode]
    sources: dict[str, ManifestNode] = {}
    exposures: dict[str, ManifestExposure] = {}
    unit_tests: dict[str, ManifestNode] = {}

    def tested_by(self, test: ManifestNode) -> list[ManifestNode]:
        """A test of a source has no `attached_node`, and may refer to a second table."""
        tables = self.tables_under([test.attached_node] if test.attached_node else test.depends_on.nodes)
        named = _TESTED_SOURCE.search(test.test_metadata.kwargs.model)
        return [
            table for table in tables if named and (table.source_name, table.name) == named.groups()
        ] or tables

    def tables_under(self, unique_ids: list[str]) -> list[ManifestNode]:
        """The nodes, with each ephemeral model replaced by what it reads."""

        def inlined(unique_id: str) -> list[str]:
            node = self.nodes.get(unique_id)
            return node.depends_on.nodes if node and node.is_ephemeral else []

        found = (
            self.nodes.get(node_id) or self.sources.get(node_id) for node_id in reachable(unique_ids, inlined)
        )
        return [node for node in found if node and not node.is_ephemeral]


class Timing(Struct):
    name: str
    started_at: str | None = None
    completed_at: str | None = None


class AdapterResponse(Struct):
    rows_affected: int | None = None


class BatchResults(Struct):
    successful: list[tuple[str, str]] = []
    failed: list[tuple[str, str]] = []


class NodeResult(Struct):
    unique_id: str
    status: str = ""
    batch_results: BatchResults | None = None
    timing: list[Timing] = []
    message: str | None = None
    error: str | None = None
    failures: int | None = None
    max_loaded_at: str | None = None
    adapter_response: AdapterResponse = field(default_factory=AdapterResponse)


class Arguments(Struct):
    which: str | None = None
    target: str | None = None
    profile: str | None = None
    vars: Any = None
    select: list[str] | str | None = None
    exclude: list[str] | str | None = None
    selector: str | None = None
    empty: bool | None = None
    full_refresh: bool | None = None

    @property
    def selection(self) -> str:
        options = {"--select": self.select, "--exclude": self.exclude, "--selector": self.selector}
        return " ".join(
            shlex.join([option, *(value if isinstance(value, str) else " ".join(value)).split()])
            for option, value in options.items()
            if value
        )

    @property
    def safe_vars(self) -> str | None:
        """They end up in alerts, so all are left out if one looks like a secret."""
        text = self.vars if isinstance(self.vars, str) else json.dumps(self.vars, sort_keys=True)
        is_safe = len(text) <= LONGEST_VARS and not _SECRET.search(text) and redact(text) == text
        return text if self.vars and text != "{}" and is_safe else None


class Results(Struct):
    """Both run_results.json and sources.json."""

    metadata: Metadata
    results: list[NodeResult]
    args: Arguments = field(default_factory=Arguments)

    def span_of(self, result: NodeResult | None) -> tuple[str, str]:
        """A node that never ran has no times, and takes the invocation's end."""
        last, end = result.timing[-1] if result and result.timing else Timing(""), self.metadata.generated_at
        started_at, ended_at = (
            time if time and timestamp_or_none(time) else end for time in (last.started_at, last.completed_at)
        )
        return started_at, ended_at

    @property
    def started_at(self) -> str:
        return self.metadata.invocation_started_at or min(
            self.span_of(result)[0] for result in [None, *self.results]
        )

    @property
    def ended_at(self) -> datetime:
        return timestamp_or_none(self.metadata.generated_at) or EARLIEST

    def facets(self, **more: Any) -> Json:
        args = self.args
        own = {"command": args.which, "target": args.target, "profile": args.profile, "vars": args.safe_vars}
        invocation = {"invocation_id": self.metadata.invocation_id, "full_refresh": args.full_refresh}
        return {"dbt_run": _given(invocation), ARTIFACTS_FACET: _given(own | more)}


def _given(values: Json) -> Json:
    return {key: value for key, value in values.items() if value}


def _as_text(value: Any) -> str | None:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value) if value else None


@dataclass(frozen=True)
class Converter:
    manifest: Manifest
    job_namespace: str
    dataset_namespace: str

    def events(self, runs: Results | None, freshness: Results | None) -> Iterator[Json]:
        if runs and runs.args.which not in COMMANDS_THAT_RUN:
            # `dbt compile` and `dbt docs generate` report success for models that they did not build.
            runs = None
        ran = {result.unique_id for result in runs.results} if runs else set()
        # Never before the invocation, which shows that the nodes it did not run still existed.
        times = [self.manifest.metadata.generated_at, *([runs.started_at] if runs else [])]
        yield from self._definitions(ran, max(times, key=lambda time: timestamp_or_none(time) or EARLIEST))
        yield from self._exposures()
        if runs:
            yield from self.invocation(runs)
        if freshness:
            results = {result.unique_id: result for result in freshness.results}
            for source in self.manifest.sources.values():
                # dbt leaves a source that it could not query out of the file.
                if source.unique_id in results or source.has_freshness:
                    absent = NodeResult(source.unique_id, "skipped", error=NOT_QUERIED)
                    yield from self._freshness(freshness, results.get(source.unique_id, absent), source)

    def _definitions(self, ran: set[str], event_time: str) -> Iterator[Json]:
        for node in self.manifest.nodes.values():
            if node.resource_type in BUILT and node.unique_id not in ran and not node.is_ephemeral:
                yield self._event(event_time) | self._work(node)

    def _exposures(self) -> Iterator[Json]:
        listed: dict[str, list[Json]] = {}
        for exposure in self.manifest.exposures.values():
            entry = {
                "name": exposure.label or exposure.name,
                "type": exposure.type,
                "url": exposure.url,
                "owner": exposure.owner.contact,
            }
            for table in self.manifest.tables_under(exposure.depends_on.nodes):
                listed.setdefault(table.unique_id, []).append(entry)
        for table in self.manifest.tables_under(list(listed)):
            dataset = self._dataset(table) | {
                "facets": {"dbt_exposures": {"exposures": listed[table.unique_id]}}
            }
            yield self._event(self.manifest.metadata.generated_at) | {"dataset": dataset}

    def invocation(self, runs: Results) -> Iterator[Json]:
        name = f"dbt-run-{self.manifest.metadata.project_name}"
        job = {"namespace": self.job_namespace, "name": name}
        parent = {"parent": {"run": {"runId": _run_id(runs, name)}, "job": job}}
        errors = []
        for result in runs.results:
            node = self.manifest.nodes.get(result.unique_id) or self.manifest.unit_tests.get(result.unique_id)
            if node and node.resource_type in TESTS:
                work = self._test(node, _assertion(node, result), self.manifest.tested_by(node))
                yield from self._run(runs, result, work, parent)
            elif node and node.resource_type in BUILT and not node.is_ephemeral:
                rows = result.adapter_response.rows_affected if result.status == "success" else None
                yield from self._run(runs, result, self._work(node, rows), parent)
            elif result.status in FAILED:
                # A hook, or whatever else has no job of its own.
                errors.append(result.message or f"{result.unique_id} failed")
        failed = any(result.status in FAILED for result in runs.results)
        run = {"runId": _run_id(runs, name), "facets": runs.facets(selection=runs.args.selection)}
        own = {"job": job | {"facets": _job_type("JOB")}}
        yield self._event(runs.started_at) | own | {"eventType": "START", "run": run}
        ending = {"eventType": "FAIL" if failed else "COMPLETE", "run": _with_error(run, "\n".join(errors))}
        yield self._event(runs.metadata.generated_at) | own | ending

    def _freshness(self, runs: Results, result: NodeResult, source: ManifestNode) -> Iterator[Json]:
        assertion = {"assertion": "source_freshness", "name": f"source_freshness_{source.name}"}
        assertion |= _verdict(
            result, failed=result.status in ("warn", "error"), warns=result.status == "warn"
        )
        if result.max_loaded_at and "actual" in assertion:
            assertion["actual"] = f"a newest row from {result.max_loaded_at}"
        work = self._test(source, assertion, [source])
        work["job"]["name"] += ".freshness"
        work["job"]["facets"]["dbt_node"]["alias"] = "freshness"
        yield from self._run(runs, result, work, {})

    def _run(self, runs: Results, result: NodeResult, work: Json, parent: Json) -> Iterator[Json]:
        started_at, ended_at = runs.span_of(result)
        facets = runs.facets(empty=runs.args.empty and not result.unique_id.startswith("seed."))
        run = {"runId": _run_id(runs, result.unique_id), "facets": parent | facets}
        yield self._event(started_at) | work | {"eventType": "START", "run": run}
        ending = ENDINGS.get(result.status, "OTHER")
        if batches := result.batch_results:
            told = {"loaded_batches": batches.successful, "failed_batches": batches.failed}
            run = run | {"facets": parent | facets | {ARTIFACTS_FACET: facets[ARTIFACTS_FACET] | told}}
        error = (result.message if ending == "FAIL" else None) or result.error
        yield self._event(ended_at) | work | {"eventType": ending, "run": _with_error(run, error)}

    def _work(self, node: ManifestNode, rows: int | None = None) -> Json:
        output = self._dataset(node) | {"outputFacets": {"outputStatistics": {"rowCount": rows}}}
        inputs = [self._dataset(table) for table in self.manifest.tables_under(node.depends_on.nodes)]
        job = self._job(node, node.resource_type.upper())
        if node.compiled_code:
            job["facets"]["sql"] = {
                "query": node.compiled_code,
                "dialect": self.manifest.metadata.adapter_type,
            }
        return {"job": job, "inputs": inputs, "outputs": [output]}

    def _test(self, node: ManifestNode, assertion: Json, tested: list[ManifestNode]) -> Json:
        facets = {"facets": {"dataQualityAssertions": {"assertions": [assertion]}}}
        return {"job": self._job(node, "TEST"), "inputs": [self._dataset(table) | facets for table in tested]}

    def _job(self, node: ManifestNode, kind: str) -> Json:
        about = {
            "unique_id": node.unique_id,
            "database": node.database,
            "schema": node.schema,
            "alias": node.alias,
        }
        return {
            "namespace": self.job_namespace,
            "name": node.unique_id,
            "facets": _job_type(kind) | {"dbt_node": about},
        }

    def _dataset(self, node: ManifestNode) -> Json:
        config: Json = {"materialized": node.config.materialized}
        if node.config.full_refresh is not None:
            config["incremental"] = {"full_refresh": node.config.full_refresh}
        facets: Json = {"dbt_model": {"config": config}}
        if node.owner:
            facets["ownership"] = {"owners": [{"name": node.owner}]}
        if node.columns:
            facets["schema"] = {
                "fields": [{"name": name, "type": column.data_type} for name, column in node.columns.items()]
            }
        return {"namespace": self.dataset_namespace, "name": node.table, "facets": facets}

    def _event(self, event_time: str) -> Json:
        return {"eventTime": event_time, "producer": ARTIFACTS_PRODUCER}


def _with_error(run: Json, message: str | None) -> Json:
    return run | {"facets": run["facets"] | {"errorMessage": {"message": message}}} if message else run


def _assertion(test: ManifestNode, result: NodeResult) -> Json:
    warns = result.status == "warn" or (test.config.severity or "").lower() == "warn"
    about = {
        "name": test.name,
        "assertion": test.test_metadata.name or ("singular" if test.resource_type == "test" else "unit"),
        "column": test.column_name,
    }
    return about | _verdict(result, failed=result.status in ("warn", "fail", "error"), warns=warns)


def _verdict(result: NodeResult, *, failed: bool, warns: bool) -> Json:
    """A test that was skipped, or a source that could not be queried, has no `success`."""
    if not failed:
        return {"success": True} if result.status in ("pass", "success") else {}
    # A unit test's message shows the rows that differ.
    is_counted = result.failures is not None and not result.unique_id.startswith("unit_test.")
    actual = (
        f"{result.failures} failing rows"
        if is_counted
        else without_colours(result.message or result.error or "")
    )
    return {"success": False, "severity": "warn" if warns else "error", "actual": actual or result.status}


def _job_type(kind: str) -> Json:
    return {"jobType": {"integration": "DBT", "jobType": kind, "processingType": "BATCH"}}


def _run_id(runs: Results, name: str) -> str:
    """The same on every import, so that importing twice changes nothing."""
    return str(uuid5(NAMESPACE_URL, f"dbt:{runs.metadata.invocation_id}:{name}"))
