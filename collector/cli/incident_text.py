"""An incident in the terminal."""

from collector import clock
from collector.cli.output import say, when
from collector.cli.trace_tree import print_cause, print_steps
from lineage.instants import format_instant
from lineage.text import counted
from monitors.incidents.listing import IncidentAnswer


def print_summary(incident: IncidentAnswer) -> None:
    style = "green" if incident.resolved_at else "bold red" if incident.severity == "page" else "bold yellow"
    say(
        (f"{incident.severity.upper()}, {incident.state}", style),
        f"  {incident.id}  opened {when(incident.opened_at, clock.now())}",
    )
    say(f"  {incident.title}")
    for each in (each for each in incident.deliveries if each.last_error):
        fate = "never reached" if each.state == "failed" else "has not reached"
        say(
            (
                f"`{each.event}` {fate} {each.to} in {counted(each.attempts, 'attempt')}: {each.last_error}",
                "red",
            )
        )


def print_incident(incident: IncidentAnswer) -> None:
    print_summary(incident)
    if incident.merged_into:
        say(f"  It is now part of incident {incident.merged_into}.")
    say()
    print_cause(incident.cause, clock.now())
    for harm in incident.slos:
        say(("Harms ", "bold"), f"{harm.consumer} ({harm.dataset} {harm.indicator}): {harm.consequence}")
    print_steps([] if incident.resolved_at else incident.rerun)
    if incident.runbook:
        say(("Runbook  ", "bold"), incident.runbook)
    say()
    say(("Timeline", "bold"))
    for entry in incident.timeline:
        say(
            (f"  {format_instant(entry.at)}  ", "dim"),
            entry.action,
            f" by {entry.by}" if entry.by else "",
            f": {entry.note}" if entry.note else "",
        )
    for each in (each for each in incident.deliveries if each.state == "sent"):
        say((f"  `{each.event}` was delivered to {each.to}", "dim"))
