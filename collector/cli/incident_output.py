"""Incidents, silences and deliveries in the terminal."""

from collector import clock
from collector.cli.lineage_output import print_cause, print_steps
from collector.cli.output import say, when
from collector.operations.incidents import Board, IncidentDetail, Remedy
from lineage.text import counted, listed
from lineage.timestamps import format_timestamp
from monitors.alerts.outbox import Delivery, DeliveryList
from monitors.alerts.silences import Silence, SilenceList

FAULT_LASTS = "It was resolved by hand, but the fault is still there."
UNROUTED = "This page matches no route, so nobody was notified. Add one under alerts.routes."
MOST_AFFECTED = 20

MOST_COVERED = 20


def print_board(board: Board, caution: str) -> None:
    for incident in {incident.id: incident for incident in (*board.incidents, *board.dismissed)}.values():
        _print_summary(incident)
    if not board.incidents:
        say("No incident is open.", caution)
    if not board.is_sweeping:
        since = f"since {when(board.swept_at, clock.now())}" if board.swept_at else "yet"
        say((f"No `hopwatch serve` has looked for faults {since}, so this list may lack some.", "bold red"))
    if board.incidents:
        say(("`hopwatch incident show ID` gives the cause, and what to run.", "dim"))


def print_incident(incident: IncidentDetail) -> None:
    _print_summary(incident)
    if incident.merged_into:
        say(f"  It is now part of another: `hopwatch incident show {incident.merged_into}`.")
    say()
    print_cause(incident.cause, clock.now(), incident.waiting_for)
    _print_affected(incident)
    if incident.fault_lasts or not incident.resolved_at:
        print_steps(incident.rerun)
    if incident.runbook:
        say(("Runbook  ", "bold"), incident.runbook)
    _print_timeline(incident)
    if not incident.merged_into:
        _print_responses(incident)


def print_state(incident: IncidentDetail, done: str | None = None) -> None:
    """`done` is for a step that leaves the state as it was."""
    say(f"{done} " if done else "", f"Incident {incident.id} is {incident.state}: {incident.heading}")
    if incident.fault_lasts:
        say(("As of the last sweep, the fault is still there.", "yellow"))
        _print_remedies(incident.remedies)


def print_silences(answer: SilenceList) -> None:
    for silence in answer.silences:
        _print_silence(silence)
    if not answer.silences:
        say("Nothing is silenced.")


def print_new_silence(silence: Silence, board: Board) -> None:
    """A pattern with a typo is a valid one, so this says what it caught."""
    _print_silence(silence)
    if covered := [
        str(incident.id)
        for incident in board.incidents
        if silence.id in (own.id for own in incident.silences)
    ]:
        say(f"It covers {counted(len(covered), 'open incident')}: {listed(covered, MOST_COVERED)}.")
    else:
        say(("It covers no incident that is open now.", "yellow"))


def print_undelivered(answer: DeliveryList, caution: str) -> None:
    if not answer.deliveries:
        say(f"Nothing is stuck or lost.{caution}")
    for delivery in answer.deliveries:
        about = f" of incident {delivery.incident}" if delivery.incident else ""
        say(
            f"{format_timestamp(delivery.created_at)}  `{delivery.event}`{about} {fate_of(delivery)}: ",
            (delivery.last_error or "it is still queued", "red"),
        )


def span_of(silence: Silence) -> str:
    start = f"from {format_timestamp(silence.starts_at)} " if silence.starts_at > clock.now() else ""
    return f"{start}until {format_timestamp(silence.ends_at)}"


def fate_of(delivery: Delivery) -> str:
    return f"{'never reached' if delivery.state == 'failed' else 'has not reached'} {delivery.to}"


def _print_summary(incident: IncidentDetail) -> None:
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
    if incident.unrouted_page:
        say((f"  {UNROUTED}", "bold red"))
    for silence in incident.silences:
        say((f"  Silenced {span_of(silence)}: {silence.reason} (silence {silence.id})", "dim"))
    for delivery in incident.undelivered:
        attempts = counted(delivery.attempts, "attempt")
        say((f"  `{delivery.event}` {fate_of(delivery)} in {attempts}: {delivery.last_error}", "red"))


def _print_affected(incident: IncidentDetail) -> None:
    if incident.slos or incident.datasets:
        say()
        say(("Affected", "bold"))
    for impact in incident.slos:
        say((f"  {impact.consumer}", "bold"), f": {impact.consequence} ({impact.dataset} {impact.indicator})")
    for name in listed([dataset.name for dataset in incident.datasets], MOST_AFFECTED, "\n").splitlines():
        say(f"  {name}")


def _print_timeline(incident: IncidentDetail) -> None:
    say()
    say(("Timeline", "bold"))
    for entry in incident.story:
        say(
            (f"  {format_timestamp(entry.at)}  ", "dim"),
            entry.action,
            f" by {entry.by}" if entry.by else "",
            f": {entry.note}" if entry.note else "",
        )
    for delivery in (delivery for delivery in incident.deliveries if delivery.state == "sent"):
        say((f"  `{delivery.event}` was delivered to {delivery.to}", "dim"))
    if incident.untold:
        say((f"  {incident.untold}", "dim"))


def _print_responses(incident: IncidentDetail) -> None:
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
    for remedy in remedies:
        say((f"  # {remedy.purpose}", "dim"))
        say((f"  {remedy.command}", "cyan"))


def _print_silence(silence: Silence) -> None:
    what = (
        f"{key} {value}"
        for key in ("incident", "dataset", "job", "namespace")
        if (value := getattr(silence, key))
    )
    say((f"Silence {silence.id}  ", "bold"), f"{', '.join(what)}, {span_of(silence)}: {silence.reason}")
