"""Turns dbt's own artifacts into OpenLineage events, for teams that do not run `dbt-ol`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from uuid import NAMESPACE_URL, uuid5

import msgspec
from msgspec import Struct, structs

from lineage.producers import projects
from lineage.producers.dbt.artifacts import (
    COMMANDS_THAT_RUN,
    FAILED,
    TESTS,
    Arguments,
    Json,
    Manifest,
    ManifestNode,
    Metadata,
    NodeResult,
    Results,
)
from lineage.producers.dbt.events import ARTIFACTS_FACET, ARTIFACTS_PRODUCER, without_colours
from lineage.producers.event import timestamp_or_none
from lineage.timestamps import EARLIEST

# `reused`, `no-op` and any status that dbt adds later end with OTHER, as they do in dbt-ol.
ENDINGS = (
    dict.fromkeys(("success", "pass", "warn"), "COMPLETE")
    | dict.fromkeys(FAILED, "FAIL")
    | {"skipped": "ABORT"}
)
NOT_QUERIED = "dbt could not query it, or did not select it"


class Wrapping(Struct):
    """What `hopwatch dbt` knows of an invocation, beyond its artifacts."""

    run_id: str
    job_namespace: str
    dataset_namespace: str
    started_at: str
    arguments: Arguments
    parent: Json | None = None
    invocation_id: str | None = None
    ended_at: str | None = None
    # Why it exited with a failure, where no node's result says so.
    error: str | None = None


@dataclass(frozen=True)
class Converter:
    manifest: Manifest
    job_namespace: str
    dataset_namespace: str
    wrapping: Wrapping | None = None

    def events(self, runs: Results | None, freshness: Results | None) -> Iterator[Json]:
        if runs and runs.args.which not in COMMANDS_THAT_RUN:
            # `dbt compile` and `dbt docs generate` report success for models that they did not build.
            runs = None
        ran = {result.unique_id for result in runs.results} if runs else set()
        # Never before the invocation, which shows that the nodes it did not run still existed.
        times = [self.manifest.metadata.generated_at, *([runs.started_at] if runs else [])]
        yield from self._definitions(ran, max(times, key=lambda time: timestamp_or_none(time) or EARLIEST))
        yield from self._exposures()
        yield from self._project()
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
        for node in self.manifest.built:
            if node.unique_id not in ran:
                yield self._event(event_time) | self._work(node)

    def _project(self) -> Iterator[Json]:
        manifest, built = self.manifest, self.manifest.built
        # A snapshot or a package may build into one schema from every target, so the commonest is taken.
        places = Counter((node.database or "", node.schema or "") for node in built)
        home = max(
            built, key=lambda node: (places[node.database or "", node.schema or ""], node.table), default=None
        )
        if home is None:
            return
        sources = [
            projects.ProjectSource(source.table, source.owner, _thresholds(source))
            for source in sorted(manifest.sources.values(), key=lambda source: source.table)
        ]
        tables = {node.table: manifest.owner_of(node) for node in sorted(built, key=lambda node: node.table)}
        whole = projects.Project(
            self._job_name, sorted([*manifest.nodes, *manifest.unit_tests]), tables, sources
        )
        facets = {projects.FACET: msgspec.to_builtins(whole)}
        dataset = {"namespace": self.dataset_namespace, "name": home.table, "facets": facets}
        yield self._event(manifest.metadata.generated_at) | {"dataset": dataset}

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
        wrapping, job = self.wrapping, {"namespace": self.job_namespace, "name": self._job_name}
        if wrapping:
            # dbt's own arguments name the target only if the command did.
            runs = structs.replace(
                runs, args=structs.replace(runs.args, target=runs.args.target or wrapping.arguments.target)
            )
        parent = {"parent": {"run": {"runId": self._own_run(runs)["runId"]}, "job": job}}
        errors = [wrapping.error] if wrapping and wrapping.error else []
        for result in runs.results:
            node = self.manifest.nodes.get(result.unique_id) or self.manifest.unit_tests.get(result.unique_id)
            if node and node.resource_type in TESTS:
                work = self._test(node, _assertion(node, result), self.manifest.tested_by(node))
                yield from self._run(runs, result, work, parent)
            elif node and node.is_built:
                rows = result.adapter_response.rows_affected if result.status == "success" else None
                yield from self._run(runs, result, self._work(node, rows), parent)
            elif result.status in FAILED:
                # A hook, or whatever else has no job of its own.
                errors.append(result.message or f"{result.unique_id} failed")
        yield self.invocation_start(runs)
        run = _with_error(self._own_run(runs), "\n".join(errors))
        ending = {"eventType": "FAIL" if errors or runs.has_failures else "COMPLETE", "run": run}
        yield self._invocation_event((wrapping and wrapping.ended_at) or runs.metadata.generated_at) | ending

    def invocation_start(self, runs: Results | None = None) -> Json:
        """A wrapper sends it before there are results, so then it takes nothing from them."""
        if wrapping := self.wrapping:
            runs = Results(Metadata(wrapping.started_at), [], wrapping.arguments)
        assert runs
        return self._invocation_event(runs.started_at) | {"eventType": "START", "run": self._own_run(runs)}

    @property
    def _job_name(self) -> str:
        return f"dbt-run-{self.manifest.metadata.project_name}"

    def _invocation_event(self, event_time: str) -> Json:
        job = {"namespace": self.job_namespace, "name": self._job_name, "facets": _job_type("JOB")}
        return self._event(event_time) | {"job": job}

    def _own_run(self, runs: Results) -> Json:
        if (wrapping := self.wrapping) is None:
            return {
                "runId": _run_id(runs, self._job_name),
                "facets": self._facets(runs, selection=runs.args.selection),
            }
        is_cut_short = bool(wrapping.error and runs.results)
        facets = self._facets(
            runs, selection=wrapping.arguments.selection, wrapped=True, cut_short=is_cut_short
        )
        return {
            "runId": wrapping.run_id,
            "facets": facets | ({"parent": wrapping.parent} if wrapping.parent else {}),
        }

    def _facets(self, runs: Results, **more: object) -> Json:
        has_parent = self.wrapping and self.wrapping.parent
        return runs.facets(standalone=bool(runs.args.vars) and not has_parent, **more)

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
        is_empty = runs.args.empty and not result.unique_id.startswith("seed.")
        facets = self._facets(runs, empty=is_empty, wrapped=self.wrapping is not None)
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
        if owner := self.manifest.owner_of(node):
            facets["ownership"] = {"owners": [{"name": owner}]}
        if node.columns:
            facets["schema"] = {
                "fields": [{"name": name, "type": column.data_type} for name, column in node.columns.items()]
            }
        return {"namespace": self.dataset_namespace, "name": node.table, "facets": facets}

    def _event(self, event_time: str) -> Json:
        return {"eventTime": event_time, "producer": ARTIFACTS_PRODUCER}


def _thresholds(source: ManifestNode) -> projects.SourceFreshness | None:
    seconds = [limit.seconds if limit else None for limit in source.thresholds]
    if source.freshness is None or all(limit is None for limit in seconds):
        return None
    warn, error = seconds
    return projects.SourceFreshness(source.loaded_at_field, warn, error, source.freshness.filter)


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
