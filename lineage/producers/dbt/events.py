"""Reads the events of `dbt-ol`, in its default mode and with --consume-structured-logs."""

import re

from msgspec import Struct, field

from lineage.environments import environment_of_target
from lineage.facts import Batch, Facts, JobKind, JobSpec, ScheduledRun, State, Storage, Trigger
from lineage.names import Name, key_of, scheme_of
from lineage.producers.dbt.runs import DbtRuns
from lineage.producers.dbt.sql import batch_window, reads_nothing, target_of_build
from lineage.producers.dbt.tests import read_test
from lineage.producers.dbt.variables import named_days
from lineage.producers.event import Event, EventDataset, clean_name, prose, timestamp_or_none
from lineage.producers.openlineage import job_type_of
from lineage.text import storable

NAME = "dbt"
RECONCILER = DbtRuns()
ARTIFACTS_PRODUCER = "urn:hopwatch:dbt-artifacts"
# What artifacts tell and no facet of dbt-ol has a place for.
ARTIFACTS_FACET = "hopwatch_dbt"

KINDS = {"JOB": JobKind.INVOCATION, "TEST": JobKind.TEST}
STORAGE = {"view": Storage.VIEW, "ephemeral": Storage.EPHEMERAL}
RESOURCES = ("model", "seed", "snapshot", "test", "unit_test")
REPLACED_WHOLE = {"table", "view", "seed", "materialized_view"}
# Their adapters report the rows of every table that they create.
COUNTS_ROWS = ("postgres", "bigquery")
AUDIT_SUFFIX = "_dbt_test__audit"
_MODE_SUFFIX = re.compile(r"(\.build)?(\.run|\.snapshot|\.test)?$")
_COMMAND_ERROR = re.compile(r"Command `\S+ (\w+)` failed")
_COLOURS = re.compile(r"\x1b\[[\d;]*m")


class NodeFacet(Struct):
    # A unit test's facet is empty.
    unique_id: str | None = None
    database: str | None = None
    schema: str | None = None
    alias: str | None = None

    @property
    def table(self) -> str:
        return storable(".".join(part for part in (self.database, self.schema, self.alias) if part))


class DbtRunFacet(Struct):
    invocation_id: str = ""
    project_name: str | None = None
    profile_name: str | None = None
    full_refresh: bool | None = None


class ArtifactsFacet(Struct):
    command: str | None = None
    target: str | None = None
    profile: str | None = None
    vars: str | None = None
    # No run around its invocation can name a data interval, so a date in `vars` does.
    standalone: bool = False
    # The options that chose the invocation's nodes, quoted for a shell.
    selection: str | None = None
    empty: bool = False
    # It ran under `hopwatch dbt`, which may have seen it stop before all its nodes had a result.
    wrapped: bool = False
    cut_short: bool = False
    loaded_batches: list[tuple[str, str]] = []
    failed_batches: list[tuple[str, str]] = []


class IncrementalConfig(Struct):
    strategy: str | None = None
    # A model can insist on, or refuse, a full refresh.
    full_refresh: bool | None = None


class ModelConfig(Struct):
    materialized: str | None = None
    incremental: IncrementalConfig | None = None

    @property
    def may_have_batches(self) -> bool:
        strategy = self.incremental.strategy if self.incremental else "microbatch"
        return self.materialized in (None, "incremental") and strategy == "microbatch"


class ModelFacet(Struct):
    config: ModelConfig = field(default_factory=ModelConfig)


def sent(event: Event, integration: str) -> bool:
    return integration == NAME or (integration == "generic" and "/integration/dbt" in event.producer)


def refine(event: Event, facts: Facts) -> Facts | None:
    spec, job_type = facts.spec, job_type_of(event)
    if job_type == "SQL":
        return _read_statement(event, facts)
    spec.kind = KINDS.get(job_type) or _kind_by_name(spec.job.name, job_type)
    spec.secondhand = event.producer == ARTIFACTS_PRODUCER
    invocation = event.run_facets.get("dbt_run", DbtRunFacet) or DbtRunFacet()
    artifacts = event.run_facets.get(ARTIFACTS_FACET, ArtifactsFacet) or ArtifactsFacet()
    node = _node(event, spec)
    node_id = storable(node.unique_id) if node and node.unique_id else None
    facts.detail.error = facts.detail.error and without_colours(facts.detail.error)
    if event.event_type in ("ABORT", "OTHER") and spec.kind is not JobKind.INVOCATION:
        facts.state = State.BLOCKED
    for dataset, use in (
        *zip(event.inputs, spec.inputs, strict=False),
        *zip(event.outputs, spec.outputs, strict=False),
    ):
        config = _config_of(dataset)
        if config.materialized:
            use.storage = STORAGE.get(config.materialized, Storage.TABLE)
            use.overwrites = config.materialized in REPLACED_WHOLE
    spec.is_buffered = artifacts.wrapped
    days = named_days(artifacts.vars or "", event.event_time) if artifacts.standalone else None
    if days and spec.kind is not JobKind.TEST:
        facts.detail.period = ScheduledRun(
            Trigger.UNKNOWN, None, logical_date=days.start.isoformat(), named_until=days.end
        )
        facts.scheduled_job = None
    spec.environment = environment_of_target(artifacts.target)
    if spec.kind is JobKind.TEST:
        read_test(event, facts)
        spec.home = _home_of_test(spec, node)
    elif spec.kind is JobKind.MODEL:
        spec.node_id = node_id
        _read_build(event, facts, invocation, artifacts)
        if node and node.alias and spec.inputs and not spec.outputs:
            spec.presumed_output = Name(spec.inputs[0].dataset.namespace, node.table)
    spec.handle = _handle(facts, node_id, invocation, artifacts)
    if job_type == "SEED":
        spec.kind = JobKind.SEED
    if node and node.unique_id:
        # The job's name differs between the two modes, and is the same in dev and production.
        facts.job_id = key_of(spec.job.namespace, node.unique_id, node.table, spec.kind)
    is_work = spec.kind is JobKind.INVOCATION or (node and spec.kind is not JobKind.TEST)
    if is_work and invocation.invocation_id:
        facts.detail.work_key = key_of(invocation.invocation_id, (node and node.unique_id) or "")
    return facts


def without_colours(text: str) -> str:
    """A unit test's message is a diff for the terminal."""
    return _COLOURS.sub("", text).strip()


def _read_statement(event: Event, facts: Facts) -> Facts | None:
    """A node's own events carry its datasets and its error. Its SQL shows the target, --empty and batches."""
    node, sql = facts.detail.parent, facts.query.text if facts.query else ""
    is_built = node is not None and node.name.startswith(("model.", "snapshot."))
    # The statement of a failed batch never ends.
    if node is None or not is_built or facts.state not in (State.START, State.FAIL):
        return None
    window, facts.detail.is_dry_run = batch_window(sql), reads_nothing(sql)
    target = target_of_build(sql)
    if not (window or target or facts.detail.is_dry_run):
        return None
    facts.detail.batches = [Batch(*window, is_loaded=facts.state is not State.FAIL)] if window else []
    invocation = event.run_facets.get("dbt_run", DbtRunFacet) or DbtRunFacet()
    job = clean_name(node.namespace, f"dbt-sql-{prose(invocation.project_name, 200) or 'project'}")
    # One job for all of a project's statements. It never fails, because their nodes do that.
    facts.spec = JobSpec(job, NAME, JobKind.STATEMENT, handle={"target": target} if target else {})
    facts.job_id, facts.state, facts.query = facts.spec.job.key, State.COMPLETE, None
    return facts


def _read_build(event: Event, facts: Facts, invocation: DbtRunFacet, artifacts: ArtifactsFacet) -> None:
    spec, detail = facts.spec, facts.detail
    spec.query_names_inputs = facts.query is not None
    is_complete = facts.state is State.COMPLETE
    detail.is_dry_run = is_complete and (
        artifacts.empty or bool(facts.query and reads_nothing(facts.query.text))
    )
    for windows, is_loaded in ((artifacts.loaded_batches, True), (artifacts.failed_batches, False)):
        bounds = ((timestamp_or_none(start), timestamp_or_none(end)) for start, end in windows)
        detail.batches += [Batch(start, end, is_loaded) for start, end in bounds if start and end]
    if artifacts.empty:
        detail.batches = []
    config = _config_of(event.outputs[0]) if event.outputs else ModelConfig()
    if event.event_type == "OTHER":
        # Sent for `reused`, `no-op`, `partial success` and whatever dbt adds next. See `DbtRuns.ended`.
        detail.wrote_nothing = True
        detail.may_have_failed = config.may_have_batches
        if spec.secondhand:
            facts.state = State.COMPLETE
    insisted = config.incremental.full_refresh if config.incremental else None
    is_refreshed = invocation.full_refresh if insisted is None else insisted
    for use in spec.outputs:
        use.overwrites |= config.materialized == "incremental" and bool(is_refreshed)
    if is_complete and facts.query and not spec.secondhand and config.materialized == "table":
        _read_missing_count(event.outputs[0], facts)


def _read_missing_count(table: EventDataset, facts: Facts) -> None:
    """The default mode leaves out a count of zero. For an unknown count it sends the facet, but empty."""
    statistics = table.io_facets.raw("outputStatistics")
    is_zero = statistics is None or (
        isinstance(statistics, dict) and statistics.get("size") and statistics.get("rowCount") is None
    )
    if is_zero and scheme_of(table.name.namespace) in COUNTS_ROWS:
        facts.detail.row_counts.append((table.name, 0))


def _handle(
    facts: Facts, node_id: str | None, invocation: DbtRunFacet, artifacts: ArtifactsFacet
) -> dict[str, str]:
    spec, name = facts.spec, facts.spec.job.name
    is_usual_profile = invocation.profile_name == invocation.project_name
    handle = {
        "command": artifacts.command or "",
        "target": artifacts.target or "",
        "profile": artifacts.profile or ("" if is_usual_profile else invocation.profile_name or ""),
        "vars": artifacts.vars or "",
        "cut_short": "yes" * artifacts.cut_short,
    }
    if spec.kind is JobKind.INVOCATION:
        # Only with structured logs does an invocation send an error.
        failed = None if spec.secondhand else _COMMAND_ERROR.match(facts.detail.error or "")
        handle |= {"selection": artifacts.selection or "", "wrapped": "yes" * artifacts.wrapped} | (
            {"command": failed[1], "mode": "logs"} if failed else {}
        )
    else:
        handle["select"] = _selector(node_id or name)
        if (
            spec.kind is JobKind.TEST
            and name.endswith(".test")
            and not handle["select"].startswith("source:")
        ):
            # The default mode reports all the tests of a model as one job, under the model's node.
            handle["select"] += ",resource_type:test"
        if facts.detail.is_dry_run and invocation.full_refresh:
            handle["refresh"] = "--full-refresh"
        if name.endswith(".freshness") and spec.secondhand:
            handle["command"] = "source freshness"
        elif not spec.secondhand and (suffix := _MODE_SUFFIX.search(name)) and suffix[0]:
            handle["command"] = suffix[0].split(".")[1]
        elif not spec.secondhand and spec.query_names_inputs and node_id not in (None, name):
            handle["command"] = "run"
        if not spec.secondhand and _is_named_by_id(name, node_id):
            handle["mode"] = "logs"
    return {key: text for key, value in handle.items() if (text := prose(value))}


def _is_named_by_id(name: str, node_id: str | None) -> bool:
    """As with structured logs. The default mode names only singular tests so."""
    return name.startswith("unit_test.") or (
        name == node_id and not (name.startswith("test.") and name.count(".") < 3)
    )


def _node(event: Event, spec: JobSpec) -> NodeFacet | None:
    node = event.job_facets.get("dbt_node", NodeFacet)
    return node if node and node.unique_id else _node_by_name(spec)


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
    return (
        JobKind.TEST if name.endswith(".test") or name.startswith(("test.", "unit_test.")) else JobKind.MODEL
    )


def _config_of(dataset: EventDataset) -> ModelConfig:
    model = dataset.facets.get("dbt_model", ModelFacet)
    return model.config if model else ModelConfig()


def _home_of_test(spec: JobSpec, node: NodeFacet | None) -> Name | None:
    """A source is shared, but the schema in which a test would store its failures is the target's."""
    if not (node and node.schema and spec.inputs) or (node.unique_id or "").startswith("source."):
        return None
    parts = (node.database, node.schema.removesuffix(AUDIT_SUFFIX), node.alias or "test")
    return Name(spec.inputs[0].dataset.namespace, storable(".".join(filter(None, parts))))


def _selector(identifier: str) -> str:
    resource, *path = identifier.split(".")
    if resource == "source" and len(path) >= 3:
        return "source:" + ".".join(path[1:])
    if resource == "unit_test" and len(path) >= 3:
        return f"{path[1]},test_type:unit"
    if resource in RESOURCES and len(path) >= 2:
        return path[1] if resource == "test" else ".".join(path[1:])
    return _MODE_SUFFIX.sub("", identifier, count=1).rpartition(".")[2]
