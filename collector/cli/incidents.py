"""Commands on incidents, silences and alerts."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from collector.cli.options import DEFAULT_URL, Exit, IdArgument, Reason, duration, group, timestamp
from collector.cli.output import say
from collector.cli.source import Source, user, with_source
from sql.errors import InputError, NotFoundError

if TYPE_CHECKING:
    from monitors.alerts.delivery import RouteTest

incident_group = group("Look at one incident, act on it, or open one.")

Note = Annotated[str | None, typer.Option("--note", help="For the timeline.")]

silence_group = group("Hold alerts back for a while.")

alerts_group = group("Check the alert routes.")


@with_source
def incidents(
    source: Source,
    resolved: Annotated[bool, typer.Option("--all", help="Include resolved incidents.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=1000)] = 100,
) -> None:
    """List the incidents that the server has opened, and any alert that it could not deliver."""
    from collector.cli.incident_output import print_board
    from collector.operations.incidents import OnCall

    answer = source.call(OnCall.incidents, resolved=resolved, limit=limit)
    source.show(answer, lambda _: print_board(answer, source.caution()))
    if not all(incident.resolved_at for incident in answer.incidents):
        raise typer.Exit(Exit.FAILING)
    raise typer.Exit(Exit.FINE if answer.is_sweeping else Exit.CANNOT_TELL)


@incident_group.command()
@with_source
def show(source: Source, incident: IdArgument) -> None:
    """Show its cause, whom it affects, what to rerun, and its timeline."""
    from collector.cli.incident_output import print_incident
    from collector.operations.incidents import OnCall

    with _mentioning_empty_store(source):
        answer = source.call(OnCall.incident, incident)
    source.show(answer, print_incident)


@incident_group.command("ack", hidden=True)
@incident_group.command()
@with_source
def acknowledge(source: Source, incident: IdArgument, note: Note = None) -> None:
    """Say that you are on it. Reminders stop, and pagers stop escalating."""
    _act(source, incident, "acknowledge", note)


@incident_group.command()
@with_source
def mitigate(source: Source, incident: IdArgument, note: Note = None) -> None:
    """Record that consumers are protected, though the root cause is not fixed."""
    _act(source, incident, "mitigate", note)


@incident_group.command()
@with_source
def resolve(source: Source, incident: IdArgument, note: Note = None) -> None:
    """Close it by hand. A new failure opens a new incident."""
    _act(source, incident, "resolve", note)


@incident_group.command()
@with_source
def review(
    source: Source,
    incident: IdArgument,
    verdict: Annotated[Literal["right", "too_strict", "too_loose", "missing_indicator"], typer.Argument()],
    note: Note = None,
) -> None:
    """Record whether the alert was right, too strict or too loose, or an indicator was missing."""
    _act(source, incident, "review", note, verdict)


@incident_group.command("note")
@with_source
def add_note(source: Source, incident: IdArgument, text: str) -> None:
    """Add a note to its timeline."""
    _act(source, incident, "note", text)


@incident_group.command("open")
@with_source
def open_incident(
    source: Source,
    summary: Annotated[str, typer.Argument(help="What the consumer saw.")],
    dataset: str | None = None,
    severity: Literal["warn", "page"] = "warn",
) -> None:
    """Open an incident that a consumer reported."""
    from collector.cli.incident_output import print_state
    from collector.operations.incidents import OnCall
    from monitors.alerts.messages import Severity

    answer = source.call(
        OnCall.open, summary=summary, dataset=dataset, severity=Severity(severity), by=user()
    )
    source.show(answer, print_state)


@silence_group.command()
@with_source
def add(
    source: Source,
    reason: Reason,
    lasting: Annotated[
        timedelta | None, typer.Option("--for", parser=duration, metavar="DURATION", help="Such as 2h.")
    ] = None,
    until: Annotated[
        datetime | None, typer.Option(parser=timestamp, metavar="TIME", help="In place of --for.")
    ] = None,
    start: Annotated[
        datetime | None, typer.Option(parser=timestamp, metavar="TIME", help="Default: now.")
    ] = None,
    incident: Annotated[int | None, typer.Option(min=1, max=2**62, metavar="ID")] = None,
    dataset: Annotated[str | None, typer.Option(metavar="PATTERN", help="A name, or one with *.")] = None,
    job: Annotated[str | None, typer.Option(metavar="PATTERN", help="A DAG covers its tasks.")] = None,
    namespace: Annotated[
        str | None, typer.Option(help="Only that of the dataset, or else of the job.")
    ] = None,
) -> None:
    """Silence an incident, datasets or jobs. What is still open at the end sends its alert then."""
    from collector.cli.incident_output import print_new_silence
    from collector.operations.incidents import OnCall

    if (lasting is None) == (until is None):
        raise InputError("Say when the silence ends: either --for 2h, or --until TIME.")
    silence = source.call(
        OnCall.silence,
        reason=reason,
        by=user(),
        incident=incident,
        dataset=dataset,
        job=job,
        namespace=namespace,
        start=start,
        until=until,
        duration=lasting,
    )
    source.show(silence, lambda _: print_new_silence(silence, source.call(OnCall.incidents, limit=1000)))


@silence_group.command("list")
@with_source
def list_silences(source: Source) -> None:
    """List the silences that are running or planned."""
    from collector.cli.incident_output import print_silences
    from collector.operations.incidents import OnCall

    source.show(source.call(OnCall.silences), print_silences)


@silence_group.command()
@with_source
def end(source: Source, silence: IdArgument) -> None:
    """End a silence now."""
    from collector.operations.incidents import OnCall

    answer = source.call(OnCall.end_silence, silence, by=user())
    source.confirm(answer, f"Silence {silence} has ended. Other silences: {len(answer.silences) or 'none'}.")


@alerts_group.command("test")
@with_source
def send_test(
    source: Source,
    route: Annotated[int | None, typer.Option(help="Only this route, counting from 1.")] = None,
) -> None:
    """Send a test alert to every route. A pager really pages, and is then resolved."""
    from collector.operations.incidents import AlertRoutes

    if not (source.url or source.declared.alerts.routes):
        raise InputError(
            "The config has no alerts.routes. Add one, or check --config.\n"
            f"To try the --webhook of a running server, add --url {DEFAULT_URL}."
        )
    answer = source.call(AlertRoutes.test, route)
    source.show(answer, _print_test_results)
    raise typer.Exit(Exit.FAILING if any(result.error for result in answer.results) else Exit.FINE)


@alerts_group.command()
@with_source
def undelivered(source: Source) -> None:
    """List the messages that are stuck, and those of the last week that were given up."""
    from collector.cli.incident_output import print_undelivered
    from collector.operations.incidents import OnCall

    answer = source.call(OnCall.undelivered)
    source.show(answer, lambda _: print_undelivered(answer, source.caution()))
    raise typer.Exit(Exit.FAILING if answer.deliveries else Exit.FINE)


def _act(source: Source, incident: int, action: str, note: str | None, verdict: str | None = None) -> None:
    from collector.cli.incident_output import print_state
    from collector.operations.incidents import OnCall
    from monitors.incidents.actions import IncidentAction, ReviewVerdict

    rating = ReviewVerdict(verdict) if verdict else None
    with _mentioning_empty_store(source):
        answer = source.call(
            OnCall.act, incident, IncidentAction(action), note=note, verdict=rating, by=user()
        )
    done = {"note": "Noted.", "review": "The review is recorded."}.get(action)
    source.show(answer, lambda _: print_state(answer, done))


@contextmanager
def _mentioning_empty_store(source: Source) -> Iterator[None]:
    try:
        yield
    except NotFoundError as error:
        raise NotFoundError(f"{error}{source.caution()}") from None


def _print_test_results(answer: "RouteTest") -> None:

    for result in answer.results:
        outcome = (result.error, "bold red") if result.error else ("delivered", "green")
        say(f"Route {result.route}, {result.to}: ", outcome)
