"""Sends the results of checks and gates onward as OpenLineage events.

The client library is slow to load, so it is imported only when there is something to send.
"""

import atexit
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from queue import Full, Queue
from typing import Any, cast
from uuid import NAMESPACE_URL, uuid5
from zoneinfo import ZoneInfo

from lineage.names import Name
from lineage.producers.event import prose
from lineage.producers.openlineage import PRODUCER, RUN_FACET
from monitors.alerts.channels.base import DeliveryError, request
from monitors.alerts.deadlines import DeadlineError, within
from monitors.checks.monitor import Monitor
from monitors.checks.runner import Evaluation
from monitors.config.sections import OpenLineageConfig
from monitors.gates.answers import Gate

MOST_WAITING = 1000
SECONDS_AT_EXIT = 2
SECONDS_TO_LOAD = 30
SECONDS_BEFORE_RETRIES = (0.1, 0.6)
# None is a connection that failed.
RETRIED_STATUSES = (None, 502, 503, 504)

logger = logging.getLogger(__name__)

# The spec has no "warn": that is a failure whose severity is warn.
STATUSES = {"pass": "pass", "warn": "fail", "fail": "fail", "error": "error", "learning": "skip"}


@dataclass(frozen=True)
class ExportedResult:
    dataset: Name
    check: str
    type: str
    status: str
    severity: str
    column: str | None
    value: float | None
    message: str
    failing_rows: int | None
    # False if the value is that of some rows only, and so must not pass for the table's.
    is_whole_table: bool


@dataclass(frozen=True)
class ExportedRun:
    job: str
    # Gives the run its id, so a report that is sent twice is still one run.
    identity: str
    started_at: datetime
    ended_at: datetime
    outcomes: Sequence[ExportedResult]
    details: Mapping[str, str | int | None] = field(default_factory=dict)


def emit_checks(config: OpenLineageConfig | None, results: Sequence[Evaluation]) -> None:
    """The results are all of one table."""
    if config and results and "checks" in config.send:
        monitor, at = results[0].monitor, results[0].evaluated_at
        identity = f"{monitor.key}:{at.isoformat()}"
        outcomes = [_outcome(result) for result in results]
        sender_for(config).submit(ExportedRun(f"checks.{monitor.dataset.name}", identity, at, at, outcomes))


def emit_gate(config: OpenLineageConfig | None, gate: Gate, monitors: Sequence[Monitor]) -> None:
    """The gate has finished, and these are the monitors that it ran."""
    if config and "gates" in config.send and (report := _gate_run(gate, monitors)).outcomes:
        sender_for(config).submit(report)


class Sender:
    """Sends from a thread of its own, so that no receiver can slow or fail a check."""

    def __init__(self, config: OpenLineageConfig) -> None:
        self._config = config
        self._waiting: Queue[ExportedRun] = Queue(MOST_WAITING)
        self._problem: str | None = None
        self._has_loaded = threading.Event()
        threading.Thread(target=self._work, name="sending to OpenLineage", daemon=True).start()

    def submit(self, report: ExportedRun) -> None:
        try:
            self._waiting.put_nowait(report)
        except Full:
            self._note("too many are waiting")

    def flush(self, seconds: float) -> bool:
        """Whether everything was sent, or given up on, in that time."""
        with self._waiting.all_tasks_done:
            return self._waiting.all_tasks_done.wait_for(lambda: not self._waiting.unfinished_tasks, seconds)

    def finish(self) -> None:
        """The grace is for the receiver, so it starts once the library, which is slow to load, is there."""
        self._has_loaded.wait(SECONDS_TO_LOAD)
        if not self.flush(SECONDS_AT_EXIT):
            self._note(f"no answer within {SECONDS_AT_EXIT} s of exiting")

    def _work(self) -> None:
        while True:
            report = self._waiting.get()
            try:
                self._send(report)
                self._note(None)
            except (DeadlineError, DeliveryError) as error:
                self._note(str(error))
            except Exception as error:
                # The error's text may hold the address, which may be a secret.
                self._note(type(error).__name__)
            finally:
                self._has_loaded.set()
                self._waiting.task_done()

    def _send(self, report: ExportedRun) -> None:
        events = _events(report, self._config.namespace)
        self._has_loaded.set()
        for event in events:
            self._post(event)

    def _post(self, body: bytes) -> None:
        """Not with the client's own transport, whose timeout starts again with each byte of the answer."""
        config = self._config
        headers = {"Authorization": f"Bearer {config.api_key.get_secret_value()}"} if config.api_key else {}
        for pause in (*SECONDS_BEFORE_RETRIES, None):
            try:
                within(config.timeout, self, lambda: request("POST", config.endpoint, body, headers))
                return
            except (DeadlineError, DeliveryError) as error:
                if pause is None or (
                    isinstance(error, DeliveryError) and error.status not in RETRIED_STATUSES
                ):
                    raise
                time.sleep(pause)

    def _note(self, problem: str | None) -> None:
        if problem and not self._problem:
            logger.warning("Results are not reaching openlineage.url, and are dropped: %s.", problem)
        elif self._problem and not problem:
            logger.warning("Results are reaching openlineage.url again.")
        self._problem = problem


@cache
def sender_for(config: OpenLineageConfig) -> Sender:
    # It logs whole events when debugging.
    logging.getLogger("openlineage").setLevel(logging.ERROR)
    sender = Sender(config)
    atexit.register(sender.finish)
    return sender


def _measures_whole_table(monitor: Monitor, at: datetime) -> bool:
    """A `not_null` with sentinels counts more than NULLs, and a `row_count` may count only new rows."""
    check = monitor.check
    is_other = getattr(check, "sentinels", ()) or getattr(check, "since_interval", False)
    return not (check.where or monitor.scope or check.period(at, ZoneInfo(monitor.timezone)) or is_other)


def _outcome(result: Evaluation) -> ExportedResult:
    monitor, check, measured = result.monitor, result.monitor.check, result.result
    columns = getattr(check, "columns", None) or (getattr(check, "column", None),)
    return ExportedResult(
        dataset=monitor.dataset,
        check=monitor.name,
        type=check.type,
        status=measured.status.value,
        severity=check.severity,
        column=next(iter(columns)) if len(columns) == 1 else None,
        value=measured.value,
        message=measured.message,
        failing_rows=measured.failing_rows,
        is_whole_table=_measures_whole_table(monitor, result.evaluated_at),
    )


def _gate_run(gate: Gate, monitors: Sequence[Monitor]) -> ExportedRun:
    ended_at = gate.finished_at or gate.submitted_at
    in_part = {monitor.name for monitor in monitors if not _measures_whole_table(monitor, ended_at)}
    outcomes = [
        ExportedResult(
            dataset=Name(result.namespace, result.name),
            check=result.check,
            type=result.type,
            status=result.status,
            severity=result.severity,
            column=result.column,
            value=result.value,
            message=result.message,
            failing_rows=result.failing_rows,
            is_whole_table=not gate.scope and result.check not in in_part,
        )
        for result in gate.results
        if result.namespace and result.name
    ]
    details: dict[str, str | int | None] = {
        "gateId": gate.id,
        "contract": gate.contract,
        "mode": gate.mode.value,
        "stop": gate.stop,
        "scope": gate.scope,
        "url": gate.url,
    }
    if run := gate.run:
        details |= {"dagId": run.dag_id, "dagRunId": run.run_id, "taskId": run.task_id}
    # Without its version, so that a new version of a contract is not a new job.
    subject = gate.contract.rpartition("@v")[0] or gate.contract if gate.contract else gate.dataset
    return ExportedRun(f"gate.{subject}", gate.id, gate.submitted_at, ended_at, outcomes, details)


def _events(report: ExportedRun, namespace: str) -> list[bytes]:
    """Only inputs are named, since checking writes nothing. The run fails only if it could not measure."""
    from openlineage.client.event_v2 import InputDataset, Job, Run, RunEvent, RunState
    from openlineage.client.facet_v2 import RunFacet
    from openlineage.client.generated.job_type_job import JobTypeJobFacet
    from openlineage.client.serde import Serde

    by_dataset: dict[Name, list[ExportedResult]] = defaultdict(list)
    for outcome in report.outcomes:
        by_dataset[outcome.dataset].append(outcome)
    mark = cast(RunFacet, RunFacet(producer=PRODUCER).with_additional_properties(**report.details))
    run = Run(str(uuid5(NAMESPACE_URL, f"{PRODUCER}:{report.identity}")), {RUN_FACET: mark})
    kind = JobTypeJobFacet(processingType="BATCH", integration="HOPWATCH", jobType="TEST", producer=PRODUCER)
    job = Job(namespace, report.job, {"jobType": kind})

    def event(state: RunState, at: datetime, inputs: list[InputDataset]) -> bytes:
        sent = RunEvent(
            eventType=state, eventTime=at.isoformat(), run=run, job=job, inputs=inputs, producer=PRODUCER
        )
        return Serde.to_json(sent).encode()

    named = [InputDataset(dataset.namespace, dataset.name) for dataset in by_dataset]
    checked = [
        InputDataset(dataset.namespace, dataset.name, inputFacets=_facets(outcomes))
        for dataset, outcomes in by_dataset.items()
    ]
    end = (
        RunState.FAIL if any(outcome.status == "error" for outcome in report.outcomes) else RunState.COMPLETE
    )
    return [event(RunState.START, report.started_at, named), event(end, report.ended_at, checked)]


def _facets(outcomes: Sequence[ExportedResult]) -> dict[str, Any]:
    from openlineage.client.generated import data_quality_assertions_dataset as facet

    assertions = [
        facet.Assertion(
            assertion=outcome.type,
            name=outcome.check,
            column=outcome.column,
            success=outcome.status == "pass",
            status=STATUSES[outcome.status],
            severity="warn" if outcome.status == "warn" else outcome.severity,
            description=prose(outcome.message),
            actual=None if outcome.value is None else f"{outcome.value:.15g}",
            params={"failingRows": outcome.failing_rows},
        )
        for outcome in outcomes
    ]
    metrics = _metrics([outcome for outcome in outcomes if outcome.is_whole_table])
    return {
        "dataQualityAssertions": facet.DataQualityAssertionsDatasetFacet(assertions, producer=PRODUCER),
        **metrics,
    }


def _metrics(outcomes: Sequence[ExportedResult]) -> dict[str, Any]:
    from openlineage.client.generated import data_quality_metrics_input_dataset as facet

    rows = None
    columns: dict[str, facet.ColumnMetrics] = defaultdict(facet.ColumnMetrics)
    for outcome in outcomes:
        match outcome.type, outcome.column, outcome.value:
            case "row_count", _, int() | float() as value:
                rows = int(value)
            case "not_null", str(column), _ if outcome.failing_rows is not None:
                columns[column].nullCount = outcome.failing_rows
            case "distinct_count", str(column), int() | float() as value:
                columns[column].distinctCount = int(value)
            case "min", str(column), int() | float() as value:
                columns[column].min = value
            case "max", str(column), int() | float() as value:
                columns[column].max = value
    metrics = facet.DataQualityMetricsInputDatasetFacet(dict(columns), rowCount=rows, producer=PRODUCER)
    return {"dataQualityMetrics": metrics} if columns or rows is not None else {}
