"""Incidents, silences and deliveries in the terminal."""

from typing import TYPE_CHECKING

from collector import clock
from collector.briefing import Board, Briefing, Remedy
from collector.cli.output import say, when
from collector.cli.trace_tree import print_cause, print_steps
from lineage.instants import format_instant
from lineage.text import counted, listed
from monitors.alerts.outbox import Delivery, DeliveryList
from monitors.alerts.silences import Mute, MuteList

if TYPE_CHECKING:
    # It loads every channel and the config, which a question to a server has no use for.
    from monitors.alerts.trial import Trial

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


def print_silences(answer: MuteList) -> None:
    for each in answer.silences:
        _print_silence(each)
    if not answer.silences:
        say("Nothing is silenced.")


def print_new_silence(mute: Mute, board: Board) -> None:
    """A pattern with a typo is a valid one, so this says what it caught."""
    _print_silence(mute)
    if covered := [str(each.id) for each in board.incidents if mute.id in (own.id for own in each.silences)]:
        say(f"It covers {counted(len(covered), 'open incident')}: {listed(covered, MOST_AFFECTED)}.")
    else:
        say(("It covers no incident that is open now.", "yellow"))


def print_trial(trial: "Trial") -> None:
    for each in trial.results:
        outcome = (each.error, "bold red") if each.error else ("delivered", "green")
        say(f"Route {each.route}, {each.to}: ", outcome)


def print_undelivered(answer: DeliveryList) -> None:
    if not answer.deliveries:
        say("Nothing is stuck or lost.")
    for each in answer.deliveries:
        about = f" of incident {each.incident}" if each.incident else ""
        say(
            f"{format_instant(each.created_at)}  `{each.event}`{about} {_fate(each)}: ",
            (each.last_error or "it is still queued", "red"),
        )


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
        say((f"  Silenced {_span(mute)}: {mute.reason} (silence {mute.id})", "dim"))
    for each in (each for each in incident.deliveries if each.last_error):
        attempts = counted(each.attempts, "attempt")
        say((f"  `{each.event}` {_fate(each)} in {attempts}: {each.last_error}", "red"))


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
            (f"  {format_instant(entry.at)}  ", "dim"),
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


def _print_silence(mute: Mute) -> None:
    what = (f"{key} {value}" for key in ("incident", "dataset", "job") if (value := getattr(mute, key)))
    say((f"Silence {mute.id}  ", "bold"), f"{', '.join(what)}, {_span(mute)}: {mute.reason}")


def _span(mute: Mute) -> str:
    start = f"from {format_instant(mute.starts_at)} " if mute.starts_at > clock.now() else ""
    return f"{start}until {format_instant(mute.ends_at)}"


def _fate(delivery: Delivery) -> str:
    return f"{'never reached' if delivery.state == 'failed' else 'has not reached'} {delivery.to}"
