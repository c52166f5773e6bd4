"""Masks answers from the time that a column is classified until a sweep or a write masks the stored rows."""

from dataclasses import replace
from typing import Any, TypeVar

from collector.app import App
from lineage.names import ends_with
from lineage.trace.answers import Cause, Symptom, Trace
from monitors.checks.base import CheckStatus
from monitors.checks.history import CheckResult
from monitors.checks.masking import masked_row
from monitors.contracts.status import RuleStatus
from monitors.gates.answers import Gate
from monitors.gates.quarantine import QuarantinedRow
from monitors.stored_masks import Scrubber, pending_scrubber

Item = TypeVar("Item", bound=Cause | CheckResult | Gate | QuarantinedRow | RuleStatus | Symptom)


def masked(app: App, items: list[Item]) -> list[Item]:
    scrubber = pending_scrubber(app.store, app.config, app.catalog.policies) if items else None
    return [_masked(app, scrubber, item) for item in items] if scrubber else items


def masked_trace(app: App, trace: Trace) -> Trace:
    return replace(trace, causes=masked(app, trace.causes), symptoms=masked(app, trace.symptoms))


def _masked(app: App, scrubber: Scrubber, item: Any) -> Any:
    match item:
        case QuarantinedRow():
            masked_in = app.catalog.policies.masked_in
            columns = masked_in(item.dataset) | masked_in(item.table or item.dataset)
            return replace(item, row=masked_row(item.row, columns))
        case Gate() if item.finished_at:
            return item.finished(
                [scrubber.gate_result(result, item.table) for result in item.results], item.finished_at
            )
        case CheckResult():
            treatment = scrubber.treatment(item.dataset, item.check, item.type or "")
            item = replace(item, value=None, low=None, high=None) if treatment.hides_value else item
            message = treatment.message(item.status, item.message)
            return replace(item, message=message, sample=treatment.sample(item.sample))
        case RuleStatus():
            treatment = scrubber.treatment(item.table, item.check, item.type)
            value = None if treatment.hides_value else item.value
            return replace(item, message=treatment.message(item.status, item.message), value=value)
        case Cause() | Symptom() if item.dataset:
            message = item.message
            for monitor in app.monitors:
                if monitor.name == item.check and ends_with(item.dataset.name, monitor.table):
                    treatment = scrubber.treatment(monitor.table, monitor.name, monitor.check.type)
                    message = treatment.message(CheckStatus.FAIL, message)
            return replace(item, message=message)
    return item
