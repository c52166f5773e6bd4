"""Words a report as OpenLineage events. Imported only when there is something to send."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import cast
from uuid import NAMESPACE_URL, uuid5

from openlineage.client.event_v2 import InputDataset, Job, Run, RunEvent, RunState
from openlineage.client.facet_v2 import RunFacet
from openlineage.client.generated.base import InputDatasetFacet
from openlineage.client.generated.data_quality_assertions_dataset import (
    Assertion,
    DataQualityAssertionsDatasetFacet,
)
from openlineage.client.generated.data_quality_metrics_input_dataset import (
    ColumnMetrics,
    DataQualityMetricsInputDatasetFacet,
)
from openlineage.client.generated.job_type_job import JobTypeJobFacet

from lineage.names import Name
from lineage.producers.event import prose
from lineage.producers.openlineage import PRODUCER, RUN_FACET
from monitors.emitting.reports import Outcome, Report

# The spec has no "warn": that is a failure whose severity is warn.
STATUSES = {"pass": "pass", "warn": "fail", "fail": "fail", "error": "error", "learning": "skip"}


def events_of(report: Report, namespace: str) -> list[RunEvent]:
    """Only inputs are named, since checking writes nothing. The run fails only if it could not measure."""
    by_dataset: dict[Name, list[Outcome]] = defaultdict(list)
    for outcome in report.outcomes:
        by_dataset[outcome.dataset].append(outcome)
    mark = cast(RunFacet, RunFacet(producer=PRODUCER).with_additional_properties(**report.details))
    run = Run(str(uuid5(NAMESPACE_URL, f"{PRODUCER}:{report.identity}")), {RUN_FACET: mark})
    kind = JobTypeJobFacet(processingType="BATCH", integration="HOPWATCH", jobType="TEST", producer=PRODUCER)
    job = Job(namespace, report.job, {"jobType": kind})

    def event(state: RunState, at: datetime, inputs: list[InputDataset]) -> RunEvent:
        return RunEvent(
            eventType=state, eventTime=at.isoformat(), run=run, job=job, inputs=inputs, producer=PRODUCER
        )

    named = [InputDataset(each.namespace, each.name) for each in by_dataset]
    judged = [
        InputDataset(each.namespace, each.name, inputFacets=_facets(outcomes))
        for each, outcomes in by_dataset.items()
    ]
    end = RunState.FAIL if any(each.status == "error" for each in report.outcomes) else RunState.COMPLETE
    return [event(RunState.START, report.started_at, named), event(end, report.ended_at, judged)]


def _facets(outcomes: Sequence[Outcome]) -> dict[str, InputDatasetFacet]:
    assertions = DataQualityAssertionsDatasetFacet([_assertion(each) for each in outcomes], producer=PRODUCER)
    metrics = _metrics([each for each in outcomes if each.is_whole_table])
    return {"dataQualityAssertions": assertions, **({"dataQualityMetrics": metrics} if metrics else {})}


def _assertion(outcome: Outcome) -> Assertion:
    return Assertion(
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


def _metrics(outcomes: Sequence[Outcome]) -> DataQualityMetricsInputDatasetFacet | None:
    rows = None
    columns: dict[str, ColumnMetrics] = defaultdict(ColumnMetrics)
    for each in outcomes:
        match each.type, each.column, each.value:
            case "row_count", _, int() | float() as value:
                rows = int(value)
            case "not_null", str(column), _ if each.failing_rows is not None:
                columns[column].nullCount = each.failing_rows
            case "distinct_count", str(column), int() | float() as value:
                columns[column].distinctCount = int(value)
            case "min", str(column), int() | float() as value:
                columns[column].min = value
            case "max", str(column), int() | float() as value:
                columns[column].max = value
    if rows is None and not columns:
        return None
    return DataQualityMetricsInputDatasetFacet(dict(columns), rowCount=rows, producer=PRODUCER)
