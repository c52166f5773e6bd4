"""Traces, lists, column lineage and impact in the terminal."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from collector.cli.output import notes, say, when
from lineage.attempts import Step
from lineage.doctor.checkup import Checkup
from lineage.environments import PRODUCTION
from lineage.explore.columns import ColumnEdge, ColumnGraph, ColumnName
from lineage.explore.impact import Impact
from lineage.explore.listing import DatasetPage, JobList, RunPage
from lineage.forecast.eta import Eta, Readiness, delays_of
from lineage.producers.registry import merged_steps
from lineage.schedules.overruns import Overrun
from lineage.status.faults import CauseKind, Status
from lineage.text import counted, first_line, listed, shorten
from lineage.timestamps import format_duration, format_timestamp
from lineage.trace.answers import Cause, MissedJobs, Trace
from monitors.alerts.messages import headline, listed_intervals

STATUS_STYLES = {
    Status.HEALTHY: "bold green",
    Status.AT_RISK: "bold yellow",
    Status.BROKEN: "bold red",
    Status.UNKNOWN: "bold",
}
ETA_STYLES = {Readiness.AT_RISK: "bold yellow", Readiness.LATE: "bold red", Readiness.UNKNOWN: "bold"}
MESSAGE_LINES = 6
PATH_STEPS = 10
MOST_GAPS = 8
MOST_STALE = 8

OUTCOME_STYLES = {"succeeded": "green", "failed": "bold red", "lost": "bold red", "running": ""}


def print_eta(eta: Eta) -> None:
    style = ETA_STYLES.get(eta.status, "bold green")
    say(
        (eta.status.replace("_", " ").upper(), style),
        "  ",
        (eta.dataset.name, "bold"),
        notes(eta.dataset.namespace),
    )
    say(eta.message)
    if eta.earliest and eta.latest and eta.earliest != eta.latest:
        say(f"80% range: {format_timestamp(eta.earliest)} to {format_timestamp(eta.latest)}")
    if eta.ready_by:
        say(f"Deadline: {when(eta.ready_by, eta.at)}")
    if eta.path:
        say()
        say(("Critical path", "bold"), notes("times in UTC"))
    width = max((len(step.job.name) for step in eta.path), default=0)
    for step in eta.path:
        name = step.job.name.ljust(width), "bold yellow" if step.job == eta.bottleneck else ""
        times = f"{step.started_at:%H:%M} to {step.ended_at:%H:%M}"
        say("  ", name, f"  {step.state:7}  {times}", notes(delays_of(step)))


def print_trace(trace: Trace) -> None:
    traced = trace.dataset or trace.job
    assert traced
    say(
        (trace.status.replace("_", " ").upper(), STATUS_STYLES[trace.status]),
        "  ",
        (traced.name, "bold"),
        (f"  {traced.namespace}", "dim"),
    )
    for cause in trace.causes:
        say()
        print_cause(cause, trace.at)
    if not trace.causes and trace.built_at and trace.built_by:
        say(f"Built {when(trace.built_at, trace.at)} by {trace.built_by.name}.")
    elif not trace.causes and trace.job:
        last = (
            f"It last succeeded {when(trace.built_at, trace.at)}."
            if trace.built_at
            else "No run has succeeded."
        )
        say(
            last, " It has been retired or removed." * bool(trace.built_at and trace.status is Status.UNKNOWN)
        )
    if trace.lateness:
        say(("Deadline  ", "bold yellow"), trace.lateness)
    print_overruns(trace.overrunning, trace.at)
    for decision in trace.decisions:
        subject = decision.job.name if decision.job else f"the {decision.check} check"
        subject += f" for {format_timestamp(decision.interval)}" if decision.interval else ""
        verb = "Accepted" if decision.action == "accept" else "Retired"
        say(
            f"{verb} {subject}, by {decision.decided_by or 'someone'} at "
            f"{when(decision.decided_at, trace.at)}: {decision.reason}"
        )
    if trace.symptoms:
        say()
        say(("Failing because of this", "bold"))
        for symptom in trace.symptoms:
            say(f"  {symptom.check} on {symptom.dataset.name}: {symptom.message}")
    print_steps(trace.rerun)
    if trace.runbook and trace.causes:
        say()
        say(("Runbook  ", "bold"), trace.runbook)
    _print_gaps(trace)


def print_cause(cause: Cause, now: datetime, waiting_for: str | None = None) -> None:
    note = f"  (fixed, waiting for {waiting_for or 'rebuild'})" if cause.fixed else ""
    note += "  (at risk only)" if cause.effect is Status.AT_RISK and not cause.fixed else ""
    say(("Cause: ", "bold"), (headline(cause), STATUS_STYLES[cause.effect]), note)
    lines = [shorten(line.rstrip(), 300) for line in cause.message.strip().splitlines() if line.strip()]
    if len(lines) > MESSAGE_LINES:
        lines = [*lines[: MESSAGE_LINES - 2], "…", lines[-1]]
    facts = [("why" if index == 0 else "", line) for index, line in enumerate(lines)]
    facts += [
        ("changed" if index == 0 else "", change.message)
        for index, change in enumerate(cause.changes[:MESSAGE_LINES])
    ]
    facts += [
        ("due" if cause.kind is CauseKind.MISSED else "since", when(cause.since, now)),
        ("intervals", listed_intervals(cause.intervals)),
        ("last good", when(cause.last_good, now) if cause.last_good else ""),
        ("owner", cause.owner or ""),
        ("log", cause.log_url or ""),
    ]
    for label, text in facts:
        if text:
            say(("│ " if cause.path else "  ", "dim"), (f"{label:<10}", "dim"), text)
    names = [dataset.name for dataset in cause.path]
    if len(names) > PATH_STEPS:
        names = [*names[: PATH_STEPS - 4], f"… {len(names) - PATH_STEPS + 1} more", *names[-3:]]
    for depth, name in enumerate(names):
        say(("   " * depth + "└─ ", "dim"), name)


def print_missed(answer: MissedJobs, now: datetime, caution: str) -> None:
    if not answer.missed:
        say("No run is missing.", caution)
    for job in answer.missed:
        say(("MISSED", "bold red"), "  ", (job.job.name, "bold"), (f"  {job.job.namespace}", "dim"))
        say(("  due       ", "dim"), f"{when(job.due_at, now)}; {counted(job.count, 'run')} missed")
        say(("  schedule  ", "dim"), f"{job.schedule} ({job.source})")
        if job.message:
            say(("  why       ", "dim"), first_line(job.message))
        stale = listed([dataset.name for dataset in job.datasets], MOST_STALE, "\n")
        for index, name in enumerate(stale.splitlines()):
            say(("            " if index else "  stale     ", "dim"), name)
    print_overruns(answer.overrunning, now)


def print_overruns(overruns: Sequence[Overrun], now: datetime) -> None:
    for overrun in overruns:
        usual = format_duration(timedelta(seconds=overrun.usual_seconds))
        say(
            ("OVERRUNNING", "bold yellow"),
            "  ",
            (overrun.job.name, "bold"),
            (f"  {overrun.job.namespace}", "dim"),
        )
        say(("  started   ", "dim"), f"{when(overrun.started_at, now)}; it usually takes {usual}")


def print_steps(steps: Sequence[Step]) -> None:
    lines = merged_steps(steps)
    if lines:
        say()
        say(("Rerun" + (", each after the one before has finished" if len(lines) > 1 else ""), "bold"))
    for step in lines:
        for line in step.lines:
            say((f"  {line}", "cyan" if line == step.command else "dim"))


def print_datasets(page: DatasetPage, caution: str) -> None:
    for dataset in page.datasets:
        details = notes(
            dataset.dataset.namespace,
            dataset.environment if dataset.environment != PRODUCTION else None,
            dataset.owner,
            f"learning {', '.join(dataset.learning)}" if dataset.learning else None,
        )
        say((f"{dataset.status:<9}", STATUS_STYLES[dataset.status]), dataset.dataset.name, details)
    _print_end(len(page.datasets), "dataset", page.next_offset, caution)


def print_jobs(page: JobList, caution: str) -> None:
    for job in page.jobs:
        outcome = "retired" if job.retired else job.outcome or "never ran"
        details = notes(
            job.job.namespace,
            job.environment if job.environment != PRODUCTION else None,
            job.schedule,
            job.owner,
        )
        owed = f"  {counted(job.open_intervals, 'interval')} missing" if job.open_intervals else ""
        late = ("  next run missed" if job.missed else "", "bold red")
        say(_outcome(outcome), job.job.name, late, (owed, "bold red"), details)
    _print_end(len(page.jobs), "job", page.next_offset, caution)


def print_runs(page: RunPage) -> None:
    for run in page.runs:
        took = format_duration(run.ended_at - run.started_at) if run.ended_at else None
        error = f"  {shorten(first_line(run.error), 120)}" if run.error else ""
        say(
            _outcome(run.outcome),
            format_timestamp(run.started_at),
            notes(took, run.trigger, run.run_id),
            error,
        )
    _print_end(len(page.runs), "run", page.next_offset)


def print_columns(graph: ColumnGraph) -> None:
    say((graph.dataset.name, "bold"), notes(graph.dataset.namespace))
    for column in graph.columns:
        say("  ", (column.name, "bold"), notes(column.type))
        start = ColumnName(graph.dataset, column.name)
        _print_branches(graph.upstream, start, upstream=True)
        _print_branches(graph.downstream, start, upstream=False)
    if not graph.upstream and not graph.downstream:
        say("No event has sent column lineage for it.")
    if graph.untraced:
        say(
            "Also built from these tables, without column lineage: "
            f"{', '.join(dataset.name for dataset in graph.untraced)}"
        )


def print_impact(impact: Impact) -> None:
    subject = impact.subject
    name = subject.name + (f".{subject.column}" if subject.column else "")
    say(
        (name, "bold"),
        f" feeds {counted(len(impact.datasets), 'dataset')} and {counted(len(impact.jobs), 'job')}.",
    )
    _heading("Consumers", impact.consumers)
    for consumer in impact.consumers:
        consequence = f": {consumer.consequence}" if consumer.consequence else ""
        say(
            "  ",
            (consumer.consumer, "bold"),
            consequence,
            notes(f"{consumer.kind or 'use'} of {consumer.dataset.name}", consumer.owner, consumer.url),
        )
    _heading("Datasets, by distance", impact.datasets)
    for dataset in impact.datasets:
        columns = f" ({', '.join(dataset.columns or ['any column'])})" if subject.column else ""
        say(f"  {dataset.depth}  {dataset.dataset.name}{columns}", notes(dataset.owner))
    _heading("Jobs", impact.jobs)
    for job in impact.jobs:
        say(f"  {job.depth}  {job.job.name}", notes(job.owner))
    _heading("Owners", impact.owners)
    for owner in impact.owners:
        say(f"  {owner}")


def print_checkup(checkup: Checkup, caution: str) -> None:
    for problem in checkup.findings:
        say((problem.message, "bold"))
        say(f"  {problem.fix}")
        # Not indented, so that it can be pasted.
        for line in (problem.config or "").splitlines():
            say((line, "cyan"))
        say()
    say(
        f"{counted(len(checkup.findings), 'problem')}."
        if checkup.findings
        else f"Found nothing that makes answers wrong.{caution}"
    )


def _print_gaps(trace: Trace) -> None:
    if trace.gaps:
        say()
        say(("Cannot see", "bold"))
    for gap in trace.gaps[:MOST_GAPS]:
        say(f"  {gap.dataset.name}: {gap.message}")
        say((f"    {gap.fix}", "dim"))
    if len(trace.gaps) > MOST_GAPS:
        say(f"  and {len(trace.gaps) - MOST_GAPS} more; --json lists them all")


def _print_branches(edges: Sequence[ColumnEdge], start: ColumnName, *, upstream: bool) -> None:
    def key(column: ColumnName) -> tuple[object, str]:
        return column.dataset, column.column.lower()

    by_near_end: dict[object, list[ColumnEdge]] = {}
    for edge in edges:
        by_near_end.setdefault(key(edge.target if upstream else edge.source), []).append(edge)
    stack = [(edge, 2) for edge in reversed(by_near_end.pop(key(start), []))]
    while stack:
        edge, depth = stack.pop()
        far = edge.source if upstream else edge.target
        details = notes("indirect" if edge.indirect else None, edge.job.name if edge.job else None)
        say(f"{'  ' * depth}{'←' if upstream else '→'} {far.dataset.name}.{far.column}", details)
        stack += [(branch, depth + 1) for branch in reversed(by_near_end.pop(key(far), []))]


def _heading(title: str, items: Sequence[object]) -> None:
    if items:
        say()
        say((title, "bold"))


def _outcome(outcome: str) -> tuple[str, str]:
    return f"{outcome:<15}", OUTCOME_STYLES.get(outcome, "yellow")


def _print_end(count: int, noun: str, next_offset: int | None, caution: str = "") -> None:
    if next_offset is not None:
        say((f"There are more: --offset {next_offset}", "dim"))
    elif not count:
        say(f"No {noun} matches.", caution)
