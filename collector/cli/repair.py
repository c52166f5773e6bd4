"""The command that has Airflow carry out an incident's rerun plan."""

import sys
import time
from typing import TYPE_CHECKING, Annotated

import typer

from collector import clock
from collector.cli.options import Exit, IdArgument
from collector.cli.output import say
from collector.cli.source import Source, user, with_source
from sql.errors import StoreUnavailableError

if TYPE_CHECKING:
    from monitors.repairs.records import Repair

POLL_SECONDS = 2
# A server that is restarted takes the repair up again.
PATIENCE_SECONDS = 600
STYLES = {"succeeded": "green", "failed": "bold red", "manual": "yellow"}
ENDINGS = {
    "succeeded": "The repair has succeeded. The incident resolves once the runs' events have arrived.",
    "failed": "The repair has stopped at a step that failed. No later step was started.",
    "stopped": "The repair was stopped. What Airflow has begun goes on.",
    "handed_over": "The next step is yours. Afterwards, `hopwatch repair {incident}` offers what is left.",
}


@with_source
def repair(
    source: Source,
    incident: IdArgument,
    yes: Annotated[bool, typer.Option("--yes", help="Start without asking.")] = False,
    stop: Annotated[bool, typer.Option("--stop", help="Start no further step of a running repair.")] = False,
) -> None:
    """Show an incident's rerun plan with Airflow's dry run, and once you confirm, carry it out."""
    from collector.operations.repairs import Repairs

    if stop:
        source.show(source.call(Repairs.stop, incident, by=user()), _print_ending)
        return
    found = source.call(Repairs.repair, incident)
    if not source.as_json:
        _print_plan(found)
    if found.state == "planned" and (
        yes or (found.can_start and not source.as_json and _is_confirmed(found))
    ):
        found = source.call(Repairs.repair, found.incident, yes=True, plan=found.plan, by=user())
    found = _followed(source, found)
    source.show(found, _print_ending)
    raise typer.Exit(Exit.FINE if found.state in ("planned", "succeeded") else Exit.FAILING)


def _is_confirmed(plan: "Repair") -> bool:
    if sys.stdin.isatty():
        return typer.confirm("Start it?")
    say(f"Nothing was started. To start it: hopwatch repair {plan.incident} --yes")
    return False


def _followed(source: Source, found: "Repair") -> "Repair":
    """Without `--url` there may be no server, so the command takes the steps too."""
    from collector.operations.repairs import Repairs
    from monitors.repairs.runner import RepairRunner

    runner = None if source.url else RepairRunner(source.app.config.airflow)
    shown, heard_at = [(step.state, step.error) for step in found.steps], time.monotonic()
    while found.state == "running":
        try:
            if runner:
                runner.advance(source.app.store, found, clock.now)
            found, heard_at = source.call(Repairs.progress, found.incident), time.monotonic()
        except StoreUnavailableError:
            if time.monotonic() - heard_at > PATIENCE_SECONDS:
                raise
        for index, step in enumerate(found.steps):
            if step.state != "sending" and shown[index : index + 1] != [(step.state, step.error)]:
                shown[index : index + 1] = [(step.state, step.error)]
                if not source.as_json:
                    say(
                        f"Step {index + 1}: ",
                        (step.state, STYLES.get(step.state, "")),
                        f"  {step.error or ''}",
                    )
        time.sleep(POLL_SECONDS if found.state == "running" else 0)
    return found


def _print_plan(found: "Repair") -> None:
    if not found.steps:
        say(f"Incident {found.incident} has nothing to rerun.")
    for number, step in enumerate(found.steps, 1):
        state = "" if step.state == "pending" else f"{step.state}: "
        say(
            f"{number}. ",
            (step.job.name, "bold"),
            "  ",
            (state, STYLES.get(step.state, "")),
            step.description,
        )
        for command in step.commands if step.action is None else ():
            say(f"     {command}")
        if step.error:
            say((f"     {step.error}", "red"))


def _print_ending(found: "Repair") -> None:
    if found.state in ENDINGS:
        say(ENDINGS[found.state].format(incident=found.incident))
