"""Verdicts in the terminal. A trace gives the status, each cause with its path, then what to run."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from collector.cli.output import say, when
from lineage.attempts import Step
from lineage.producers.registry import merged_steps
from lineage.schedules.overruns import Overrun
from lineage.status.faults import CauseKind, Status
from lineage.text import counted, listed, shorten
from lineage.timestamps import format_duration
from lineage.trace.answers import Cause, MissedJobs, Trace
from monitors.incidents.titles import headline

STYLES = {
    Status.HEALTHY: "bold green",
    Status.AT_RISK: "bold yellow",
    Status.BROKEN: "bold red",
    Status.UNKNOWN: "bold",
}
MESSAGE_LINES = 6
PATH_STEPS = 10
MOST_GAPS = 8
MOST_STALE = 8


def print_trace(trace: Trace) -> None:
    say(
        (trace.status.replace("_", " ").upper(), STYLES[trace.status]),
        "  ",
        (trace.dataset.name, "bold"),
        (f"  {trace.dataset.namespace}", "dim"),
    )
    for cause in trace.causes:
        say()
        print_cause(cause, trace.at)
    if not trace.causes and trace.built_at and trace.built_by:
        say(f"Built {when(trace.built_at, trace.at)} by {trace.built_by.name}.")
    print_overruns(trace.overrunning, trace.at)
    for decision in trace.decisions:
        subject = decision.job.name if decision.job else f"the {decision.check} check"
        verb = "Accepted" if decision.action == "accept" else "Retired"
        say(
            f"{verb} {subject}, by {decision.decided_by or 'someone'} at "
            f"{when(decision.decided_at, trace.at)}: {decision.reason}"
        )
    if trace.symptoms:
        say()
        say(("Failing because of this", "bold"))
        for each in trace.symptoms:
            say(f"  {each.check} on {each.dataset.name}: {each.message}")
    print_steps(trace.rerun)
    if trace.runbook and trace.causes:
        say()
        say(("Runbook  ", "bold"), trace.runbook)
    _print_gaps(trace)


def print_cause(cause: Cause, now: datetime) -> None:
    note = "  (fixed, waiting for rebuild)" if cause.fixed else ""
    note += "  (at risk only)" if cause.effect is Status.AT_RISK and not cause.fixed else ""
    say(("Cause: ", "bold"), (headline(cause), STYLES[cause.effect]), note)
    lines = [shorten(line.rstrip(), 300) for line in cause.message.strip().splitlines() if line.strip()]
    if len(lines) > MESSAGE_LINES:
        lines = [*lines[: MESSAGE_LINES - 2], "…", lines[-1]]
    facts = [("why" if index == 0 else "", line) for index, line in enumerate(lines)]
    facts += [
        ("changed" if index == 0 else "", each.message)
        for index, each in enumerate(cause.changes[:MESSAGE_LINES])
    ]
    facts += [
        ("due" if cause.kind is CauseKind.MISSED else "since", when(cause.since, now)),
        ("last good", when(cause.last_good, now) if cause.last_good else ""),
        ("owner", cause.owner or ""),
        ("log", cause.log_url or ""),
    ]
    for label, text in facts:
        if text:
            say(("│ " if cause.path else "  ", "dim"), (f"{label:<10}", "dim"), text)
    names = [each.name for each in cause.path]
    if len(names) > PATH_STEPS:
        names = [*names[: PATH_STEPS - 4], f"… {len(names) - PATH_STEPS + 1} more", *names[-3:]]
    for depth, name in enumerate(names):
        say(("   " * depth + "└─ ", "dim"), name)


def print_missed(answer: MissedJobs, now: datetime, caution: str) -> None:
    if not answer.missed:
        say("No run is missing.", caution)
    for each in answer.missed:
        say(("MISSED", "bold red"), "  ", (each.job.name, "bold"), (f"  {each.job.namespace}", "dim"))
        say(("  due       ", "dim"), f"{when(each.due_at, now)}; {counted(each.count, 'run')} missed")
        say(("  schedule  ", "dim"), f"{each.schedule} ({each.source})")
        stale = listed([dataset.name for dataset in each.datasets], MOST_STALE, "\n")
        for index, name in enumerate(stale.splitlines()):
            say(("            " if index else "  stale     ", "dim"), name)
    print_overruns(answer.overrunning, now)


def print_overruns(overruns: Sequence[Overrun], now: datetime) -> None:
    for each in overruns:
        usual = format_duration(timedelta(seconds=each.usual_seconds))
        say(("OVERRUNNING", "bold yellow"), "  ", (each.job.name, "bold"), (f"  {each.job.namespace}", "dim"))
        say(("  started   ", "dim"), f"{when(each.started_at, now)}; it usually takes {usual}")


def print_steps(steps: Sequence[Step]) -> None:
    lines = merged_steps(steps)
    if lines:
        say()
        say(("Rerun" + (", each after the one before has finished" if len(lines) > 1 else ""), "bold"))
    for step in lines:
        # Comments, so that the whole block can be pasted.
        if step.note:
            say((f"  # {step.note}", "dim"))
        say((f"  {step.command}", "cyan") if step.command else f"  # run {step.job}")


def _print_gaps(trace: Trace) -> None:
    if trace.gaps:
        say()
        say(("Cannot see", "bold"))
    for gap in trace.gaps[:MOST_GAPS]:
        say(f"  {gap.dataset.name}: {gap.message}")
        say((f"    {gap.fix}", "dim"))
    if len(trace.gaps) > MOST_GAPS:
        say(f"  and {len(trace.gaps) - MOST_GAPS} more; --json lists them all")
