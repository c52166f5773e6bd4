"""Incidents in the terminal."""

from collector import clock
from collector.briefing import Board, Briefing
from collector.cli.alert_text import fate_of, span_of
from collector.cli.output import say, when
from collector.cli.trace_tree import print_cause, print_steps
from collector.remedies import Remedy
from lineage.text import counted, listed
from lineage.timestamps import format_timestamp

FAULT_LASTS = "It was resolved by hand, but the fault is still there."
MOST_AFFECTED = 20


def print_board(board: Board, caution: str) -> None:
    for each in {each.id: each for each in (*board.incidents, *board.dismissed)}.values():
        _print_summary(each)
    if not board.incidents:
        say("No incident is open.", caution)
    if not board.is_sweeping:
        since = f"since {when(board.swept_at, clock.now())}" if board.swept_at else "yet"
        say((f"No `hopwatch serve` has looked for faults {since}, so this list may lack some.", "bold red"))
    if board.incidents:
        say(("`hopwatch incident show ID` gives the cause, and what to run.", "dim"))


def print_incident(incident: Briefing) -> None:
    _print_summary(incident)
    if incident.merged_into:
        say(f"  It is now part of another: `hopwatch incident show {incident.merged_into}`.")
    say()
    print_cause(incident.cause, clock.now())
    _print_affected(incident)
    if incident.fault_lasts or not incident.resolved_at:
        print_steps(incident.rerun)
    if incident.runbook:
        say(("Runbook  ", "bold"), incident.runbook)
    _print_timeline(incident)
    if not incident.merged_into:
        _print_responses(incident)


def print_state(incident: Briefing, done: str | None = None) -> None:
    """`done` is for a step that leaves the state as it was."""
    say(f"{done} " if done else "", f"Incident {incident.id} is {incident.state}: {incident.heading}")
    if incident.fault_lasts:
        say(("As of the last look, the fault is still there.", "yellow"))
        _print_remedies(incident.remedies)


def _print_summary(incident: Briefing) -> None:
    is_over = incident.resolved_at and not incident.fault_lasts
    style = "green" if is_over else "bold red" if incident.severity == "page" else "bold yellow"
    say(
        (f"Incident {incident.id}  ", "bold"),
        (f"{incident.severity.upper()}, {'merged' if incident.merged_into else incident.state}", style),
        f"  opened {when(incident.opened_at, clock.now())}",
    )
    say(f"  {incident.title}")
    if incident.fault_lasts:
        say((f"  {FAULT_LASTS}", "yellow"))
    for mute in incident.silences:
        say((f"  Silenced {span_of(mute)}: {mute.reason} (silence {mute.id})", "dim"))
    for each in incident.undelivered:
        attempts = counted(each.attempts, "attempt")
        say((f"  `{each.event}` {fate_of(each)} in {attempts}: {each.last_error}", "red"))


def _print_affected(incident: Briefing) -> None:
    if incident.slos or incident.datasets:
        say()
        say(("Affected", "bold"))
    for harm in incident.slos:
        say((f"  {harm.consumer}", "bold"), f": {harm.consequence} ({harm.dataset} {harm.indicator})")
    for name in listed([each.name for each in incident.datasets], MOST_AFFECTED, "\n").splitlines():
        say(f"  {name}")


def _print_timeline(incident: Briefing) -> None:
    say()
    say(("Timeline", "bold"))
    for entry in incident.story:
        say(
            (f"  {format_timestamp(entry.at)}  ", "dim"),
            entry.action,
            f" by {entry.by}" if entry.by else "",
            f": {entry.note}" if entry.note else "",
        )
    for each in (each for each in incident.deliveries if each.state == "sent"):
        say((f"  `{each.event}` was delivered to {each.to}", "dim"))
    if incident.untold:
        say((f"  {incident.untold}", "dim"))


def _print_responses(incident: Briefing) -> None:
    steps = []
    if incident.state == "open":
        steps.append(Remedy("To stop reminders", f"hopwatch incident acknowledge {incident.id}"))
    steps += incident.remedies
    if not (incident.resolved_at or incident.silences):
        silence = f"hopwatch silence add --incident {incident.id} --for 2h --reason WHY"
        steps.append(Remedy("To hold its alerts back", silence))
    if steps:
        say()
        say(("Respond, with any of these", "bold"))
        _print_remedies(steps)


def _print_remedies(remedies: list[Remedy]) -> None:
    for each in remedies:
        say((f"  # {each.purpose}", "dim"))
        say((f"  {each.command}", "cyan"))
