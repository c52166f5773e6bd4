"""The parts of dbt's manifest.json, run_results.json and sources.json that are read."""

from typing import Any

from msgspec import Struct, field

from lineage.breadth_first import reachable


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


class Node(Struct):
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


class Exposure(Struct):
    name: str
    label: str | None = None
    type: str | None = None
    url: str | None = None
    owner: ExposureOwner = field(default_factory=ExposureOwner)
    depends_on: DependsOn = field(default_factory=DependsOn)


class Manifest(Struct):
    metadata: Metadata
    nodes: dict[str, Node]
    sources: dict[str, Node] = {}
    exposures: dict[str, Exposure] = {}

    def tables_under(self, unique_ids: list[str]) -> list[Node]:
        """The nodes, with each ephemeral model replaced by what it reads."""

        def inlined(unique_id: str) -> list[str]:
            node = self.nodes.get(unique_id)
            return node.depends_on.nodes if node and node.is_ephemeral else []

        found = (self.nodes.get(each) or self.sources.get(each) for each in reachable(unique_ids, inlined))
        return [node for node in found if node and not node.is_ephemeral]


class Timing(Struct):
    name: str
    started_at: str | None = None
    completed_at: str | None = None


class AdapterResponse(Struct):
    rows_affected: int | None = None


class Result(Struct):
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
    results: list[Result]
    args: Arguments = field(default_factory=Arguments)

    def span_of(self, result: Result | None) -> tuple[str, str]:
        """A node that never ran has no times, and takes the invocation's end."""
        last, end = result.timing[-1] if result and result.timing else Timing(""), self.metadata.generated_at
        return last.started_at or end, last.completed_at or end


def _as_text(value: Any) -> str | None:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value) if value else None
