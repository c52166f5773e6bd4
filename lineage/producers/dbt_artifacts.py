"""Turns dbt's own artifacts into OpenLineage events, for teams that do not run `dbt-ol`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from msgspec import Struct, field

from lineage.producers.dbt import ARTIFACTS_PRODUCER
from lineage.traversal import reachable

Json = dict[str, Any]

BUILT = ("model", "seed", "snapshot")
COMMANDS_THAT_RUN = (None, "build", "run", "test", "seed", "snapshot", "retry", "clone")
ENDINGS = {
    "success": "COMPLETE",
    "pass": "COMPLETE",
    "warn": "COMPLETE",
    "skipped": "ABORT",
    "no-op": "ABORT",
}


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
    meta: dict[str, Any] | None = None


class TestMetadata(Struct):
    name: str | None = None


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


class NodeResult(Struct):
    unique_id: str
    status: str
    timing: list[Timing] = []
    message: str | None = None
    error: str | None = None
    failures: int | None = None
    max_loaded_at: str | None = None
    adapter_response: AdapterResponse = field(default_factory=AdapterResponse)


class Arguments(Struct):
    which: str | None = None


class Results(Struct):
    """Both run_results.json and sources.json."""

    metadata: Metadata
    results: list[NodeResult]
    args: Arguments = field(default_factory=Arguments)

    def span_of(self, result: NodeResult | None) -> tuple[str, str]:
        """A node that never ran has no times, and takes the invocation's end."""
        last, end = result.timing[-1] if result and result.timing else Timing(""), self.metadata.generated_at
        return last.started_at or end, last.completed_at or end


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
        yield from self._definitions(ran)
        yield from self._exposures()
        if runs:
            yield from self._invocation(runs)
        for result in freshness.results if freshness else ():
            if freshness and (source := self.manifest.sources.get(result.unique_id)):
                yield from self._freshness(freshness, result, source)

    def _definitions(self, ran: set[str]) -> Iterator[Json]:
        for node in self.manifest.nodes.values():
            if node.resource_type in BUILT and node.unique_id not in ran and not node.is_ephemeral:
                yield self._event(self.manifest.metadata.generated_at) | self._work(node)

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

    def _invocation(self, runs: Results) -> Iterator[Json]:
        name = f"dbt-run-{self.manifest.metadata.project_name}"
        job = {"namespace": self.job_namespace, "name": name}
        parent = {"parent": {"run": {"runId": _run_id(runs, name)}, "job": job}}
        results = [
            (result, node) for result in runs.results if (node := self.manifest.nodes.get(result.unique_id))
        ]
        for result, node in results:
            if node.resource_type == "test":
                tested = self.manifest.tables_under(
                    [node.attached_node] if node.attached_node else node.depends_on.nodes
                )
                work = self._test(node, _assertion(node, result), tested)
            elif node.resource_type in BUILT and not node.is_ephemeral:
                work = self._work(node, result.adapter_response.rows_affected)
            else:
                continue
            yield from self._run(runs, result, work, parent)
        failed = any(result.status not in ENDINGS for result in runs.results)
        started_at = runs.metadata.invocation_started_at or min(
            runs.span_of(run_result)[0] for run_result in [None, *runs.results]
        )
        run = {
            "runId": _run_id(runs, name),
            "facets": {"dbt_run": {"invocation_id": runs.metadata.invocation_id}},
        }
        own = {"job": job | {"facets": _job_type("JOB")}, "run": run}
        yield self._event(started_at) | own | {"eventType": "START"}
        yield self._event(runs.metadata.generated_at) | own | {"eventType": "FAIL" if failed else "COMPLETE"}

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
        facets = parent | {"dbt_run": {"invocation_id": runs.metadata.invocation_id}}
        run = {"runId": _run_id(runs, result.unique_id), "facets": facets}
        yield self._event(started_at) | work | {"eventType": "START", "run": run}
        ending = ENDINGS.get(result.status, "FAIL")
        if ending == "FAIL" and (message := result.message or result.error):
            run = run | {"facets": facets | {"errorMessage": {"message": message}}}
        yield self._event(ended_at) | work | {"eventType": ending, "run": run}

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
        facets: Json = {"dbt_model": {"config": {"materialized": node.config.materialized}}}
        if node.owner:
            facets["ownership"] = {"owners": [{"name": node.owner}]}
        if node.columns:
            facets["schema"] = {
                "fields": [{"name": name, "type": column.data_type} for name, column in node.columns.items()]
            }
        return {"namespace": self.dataset_namespace, "name": node.table, "facets": facets}

    def _event(self, event_time: str) -> Json:
        return {"eventTime": event_time, "producer": ARTIFACTS_PRODUCER}


def _assertion(test: ManifestNode, result: NodeResult) -> Json:
    warns = result.status == "warn" or (test.config.severity or "").lower() == "warn"
    about = {
        "name": test.name,
        "assertion": test.test_metadata.name or "singular",
        "column": test.column_name,
    }
    return about | _verdict(result, failed=result.status in ("warn", "fail", "error"), warns=warns)


def _verdict(result: NodeResult, *, failed: bool, warns: bool) -> Json:
    """A test that was skipped, or a source that could not be queried, has no `success`."""
    if not failed:
        return {"success": True} if result.status in ("pass", "success") else {}
    actual = result.message if result.failures is None else f"{result.failures} failing rows"
    return {"success": False, "severity": "warn" if warns else "error", "actual": actual or result.status}


def _job_type(kind: str) -> Json:
    return {"jobType": {"integration": "DBT", "jobType": kind, "processingType": "BATCH"}}


def _run_id(runs: Results, name: str) -> str:
    """The same on every import, so that importing twice changes nothing."""
    return str(uuid5(NAMESPACE_URL, f"dbt:{runs.metadata.invocation_id}:{name}"))
