"""Sends onward the results of scheduled checks."""

from collections.abc import Sequence

from monitors.checks.runner import Judged
from monitors.emitting.config import OpenLineageConfig
from monitors.emitting.reports import Outcome, Report, measures_whole_table
from monitors.emitting.sender import sender_for


def emit_checks(config: OpenLineageConfig | None, judged: Sequence[Judged]) -> None:
    """The results are all of one table."""
    if config and judged and "checks" in config.send:
        monitor, at = judged[0].monitor, judged[0].evaluated_at
        identity = f"{monitor.key}:{at.isoformat()}"
        outcomes = [_outcome(each) for each in judged]
        sender_for(config).submit(Report(f"checks.{monitor.dataset.name}", identity, at, at, outcomes))


def _outcome(judged: Judged) -> Outcome:
    monitor, check, verdict = judged.monitor, judged.monitor.check, judged.verdict
    columns = getattr(check, "columns", None) or (getattr(check, "column", None),)
    return Outcome(
        dataset=monitor.dataset,
        check=monitor.name,
        type=check.type,
        status=verdict.status.value,
        severity=check.severity,
        column=next(iter(columns)) if len(columns) == 1 else None,
        value=verdict.value,
        message=verdict.message,
        failing_rows=verdict.failing_rows,
        is_whole_table=measures_whole_table(monitor, judged.evaluated_at),
    )
