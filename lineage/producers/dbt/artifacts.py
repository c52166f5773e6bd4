"""The parts of dbt's manifest and results that are read."""

import json
import re
import shlex
from datetime import datetime
from typing import Any

from msgspec import Struct, field

from lineage.producers.dbt.events import ARTIFACTS_FACET
from lineage.producers.event import timestamp_or_none
from lineage.redaction import redact
from lineage.timestamps import EARLIEST
from lineage.traversal import reachable

Json = dict[str, Any]

COMMANDS_THAT_RUN = (None, "build", "run", "test", "seed", "snapshot", "retry", "clone")
TESTS = ("test", "unit_test")
FAILED = ("error", "fail", "runtime error", "partial success")
PERIODS = {"minute": 60, "hour": 3600, "day": 86400}
LONGEST_VARS = 500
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
    group: str | None = None


class TestArguments(Struct):
    model: str = ""


class TestMetadata(Struct):
    name: str | None = None
    kwargs: TestArguments = field(default_factory=TestArguments)


class Threshold(Struct):
    count: int | None = None
    period: str | None = None

    @property
    def seconds(self) -> int | None:
        return (
            self.count * PERIODS[self.period] if self.count is not None and self.period in PERIODS else None
        )


class Freshness(Struct):
    warn_after: Threshold | None = None
    error_after: Threshold | None = None
    filter: str | None = None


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
    source_meta: dict[str, Any] | None = None
    freshness: Freshness | None = None
    loaded_at_field: str | None = None

    @property
    def thresholds(self) -> tuple[Threshold | None, ...]:
        return (self.freshness.warn_after, self.freshness.error_after) if self.freshness else ()

    @property
    def has_freshness(self) -> bool:
        return any(limit and limit.count is not None for limit in self.thresholds)

    @property
    def table(self) -> str:
        return ".".join(
            filter(None, (self.database, self.schema, self.alias or self.identifier or self.name))
        )

    @property
    def is_ephemeral(self) -> bool:
        return self.config.materialized == "ephemeral"

    @property
    def is_built(self) -> bool:
        """Whether it becomes a table or a view."""
        return self.resource_type in ("model", "seed", "snapshot") and not self.is_ephemeral

    @property
    def owner(self) -> str | None:
        owners = ((meta or {}).get("owner") for meta in (self.meta, self.config.meta, self.source_meta))
        return _as_text(next(filter(None, owners), None))


class ExposureOwner(Struct):
    name: str | None = None
    email: Any = None

    @property
    def contact(self) -> str | None:
        return _as_text(self.email) or self.name


class Group(Struct):
    name: str
    owner: ExposureOwner = field(default_factory=ExposureOwner)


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
    groups: dict[str, Group] = {}

    @property
    def built(self) -> list[ManifestNode]:
        return [node for node in self.nodes.values() if node.is_built]

    def owner_of(self, node: ManifestNode) -> str | None:
        groups = (group for group in self.groups.values() if group.name == node.config.group)
        return node.owner or next((group.owner.name or group.owner.contact for group in groups), None)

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

    @property
    def has_failures(self) -> bool:
        return any(result.status in FAILED for result in self.results)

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
    if isinstance(value, dict):
        return _as_text(value.get("name") or value.get("email"))
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value) if value else None
