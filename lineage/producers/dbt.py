"""Reads the events of `dbt-ol`, in its default mode and with --consume-structured-logs."""

import re

from msgspec import Struct, field

from lineage.facts import Assertion, DatasetRef, Facts, JobKind, JobSpec, State, Storage
from lineage.names import Name, key_of
from lineage.producers.dbt_runs import DbtRuns
from lineage.producers.event import Event, EventDataset
from lineage.producers.openlineage import job_type_of
from lineage.text import storable

NAME = "dbt"
RECONCILER = DbtRuns()
ARTIFACTS_PRODUCER = "urn:hopwatch:dbt-artifacts"

KINDS = {"JOB": JobKind.INVOCATION, "TEST": JobKind.TEST}
STORAGE = {"view": Storage.VIEW, "ephemeral": Storage.EPHEMERAL}
RESOURCES = ("model", "seed", "snapshot", "test")
REPLACED_WHOLE = {"table", "view", "seed", "materialized_view"}
_MODE_SUFFIX = re.compile(r"(\.build)?(\.run|\.snapshot|\.test)?$")


class NodeFacet(Struct):
    unique_id: str
    database: str | None = None
    schema: str | None = None
    alias: str | None = None

    @property
    def table(self) -> str:
        return storable(".".join(part for part in (self.database, self.schema, self.alias) if part))


class DbtRunFacet(Struct):
    invocation_id: str


class ModelConfig(Struct):
    materialized: str | None = None


class ModelFacet(Struct):
    config: ModelConfig = field(default_factory=ModelConfig)


def sent(event: Event, integration: str) -> bool:
    return integration == NAME or (integration == "generic" and "/integration/dbt" in event.producer)


def refine(event: Event, facts: Facts) -> Facts | None:
    spec, job_type = facts.spec, job_type_of(event)
    if job_type == "SQL":
        # One statement of a node. The node's own events carry its datasets and its error.
        return None
    spec.kind = KINDS.get(job_type) or _kind_by_name(spec.job.name, job_type)
    if event.event_type in ("ABORT", "OTHER") and spec.kind is not JobKind.INVOCATION:
        facts.state = State.BLOCKED
    for dataset, use in (
        *zip(event.inputs, spec.inputs, strict=False),
        *zip(event.outputs, spec.outputs, strict=False),
    ):
        _read_materialization(dataset, use)
    spec.secondhand = event.producer == ARTIFACTS_PRODUCER
    node = event.job_facets.get("dbt_node", NodeFacet) or _node_by_name(spec)
    if spec.kind is JobKind.TEST:
        _read_test(facts)
    elif spec.kind is JobKind.MODEL:
        spec.query_names_inputs = facts.query is not None
        if node and node.alias and spec.inputs and not spec.outputs:
            spec.presumed_output = Name(spec.inputs[0].dataset.namespace, node.table)
    if spec.kind is not JobKind.INVOCATION:
        spec.handle = {"select": _selector(storable(node.unique_id) if node else spec.job.name)}
    if job_type == "SEED":
        spec.kind = JobKind.SEED
    if node:
        # The job's name differs between the two modes, and is the same in dev and production.
        facts.job_id = key_of(spec.job.namespace, node.unique_id, node.table, spec.kind)
    is_work = spec.kind is JobKind.INVOCATION or (node and spec.kind is not JobKind.TEST)
    if is_work and (invocation := event.run_facets.get("dbt_run", DbtRunFacet)):
        facts.detail.work_key = key_of(invocation.invocation_id, node.unique_id if node else "")
    return facts


def _node_by_name(spec: JobSpec) -> NodeFacet | None:
    """Older releases send no `dbt_node`, but their default job names are database.schema.package.model."""
    suffix = _MODE_SUFFIX.search(spec.job.name)
    parts = spec.job.name[: suffix.start() if suffix else None].split(".")
    if len(parts) != 4 or parts[0] in RESOURCES or spec.kind is JobKind.INVOCATION:
        return None
    resource = "snapshot" if spec.job.name.endswith(".snapshot") else "model"
    return NodeFacet(f"{resource}.{parts[2]}.{parts[3]}", parts[0], parts[1], parts[3])


def _kind_by_name(name: str, job_type: str) -> JobKind:
    if job_type:
        return JobKind.MODEL
    if name.startswith("dbt-run-"):
        return JobKind.INVOCATION
    return JobKind.TEST if name.endswith(".test") or name.startswith("test.") else JobKind.MODEL


def _read_materialization(dataset: EventDataset, use: DatasetRef) -> None:
    if model := dataset.facets.get("dbt_model", ModelFacet):
        use.storage = STORAGE.get(model.config.materialized or "", Storage.TABLE)
        use.overwrites = model.config.materialized in REPLACED_WHOLE


def _read_test(facts: Facts) -> None:
    # Structured logs list an audit table whether or not failures are stored.
    facts.spec.outputs = []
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


def _selector(identifier: str) -> str:
    resource, *path = identifier.split(".")
    if resource == "source" and len(path) >= 3:
        return "source:" + ".".join(path[1:])
    if resource in RESOURCES and len(path) >= 2:
        return path[1] if resource == "test" else ".".join(path[1:])
    return _MODE_SUFFIX.sub("", identifier, count=1).rpartition(".")[2]
