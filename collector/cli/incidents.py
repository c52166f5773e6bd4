"""`hopwatch incidents`, and `hopwatch incident`: look at one, and act on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from collector.cli.groups import group
from collector.cli.options import Exit, Id
from collector.cli.sources import Source, user, with_source
from sql.errors import NotFoundError

if TYPE_CHECKING:
    from collector.briefing import Board

app = group("Look at one incident, act on it, or open one.")

Note = Annotated[str | None, typer.Option("--note", help="For the timeline.")]


@with_source
def incidents(
    source: Source,
    resolved: Annotated[bool, typer.Option("--all", help="Include resolved incidents.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=1000)] = 100,
) -> None:
    """List the incidents that the server has opened, and any alert that it could not deliver."""
    from collector.cli.incident_text import print_board

    answer = board(source, resolved=resolved, limit=limit)
    source.show(answer, lambda each: print_board(each, source.caution()))
    if not all(each.resolved_at for each in answer.incidents):
        raise typer.Exit(Exit.FAILING)
    raise typer.Exit(Exit.FINE if answer.is_sweeping else Exit.CANNOT_TELL)


def board(source: Source, *, resolved: bool = False, limit: int = 1000) -> "Board":
    from collector.briefing import Board

    if source.url:
        return source.remote.get("incidents", Board, resolved=resolved, limit=limit)
    return source.on_call.incidents(resolved=resolved, limit=limit)


@app.command()
@with_source
def show(source: Source, incident: Id) -> None:
    """Show its cause, whom it affects, what to rerun, and its timeline."""
    from collector.briefing import Briefing
    from collector.cli.incident_text import print_incident

    if source.url:
        answer = source.remote.get(f"incidents/{incident}", Briefing)
    else:
        with _doubting_the_store(source):
            answer = source.on_call.incident(incident)
    source.show(answer, print_incident)


@app.command("ack", hidden=True)
@app.command()
@with_source
def acknowledge(source: Source, incident: Id, note: Note = None) -> None:
    """Say that you are on it. Reminders stop, and pagers stop escalating."""
    _act(source, incident, "acknowledge", note)


@app.command()
@with_source
def mitigate(source: Source, incident: Id, note: Note = None) -> None:
    """Say that consumers are shielded, though the cause stands."""
    _act(source, incident, "mitigate", note)


@app.command()
@with_source
def resolve(source: Source, incident: Id, note: Note = None) -> None:
    """Close it by hand. A new failure opens a new incident."""
    _act(source, incident, "resolve", note)


@app.command()
@with_source
def review(
    source: Source,
    incident: Id,
    verdict: Annotated[Literal["right", "too_strict", "too_loose", "missing_indicator"], typer.Argument()],
    note: Note = None,
) -> None:
    """Record whether the alert was right, too strict or too loose, or an indicator was missing."""
    _act(source, incident, "review", note, verdict)


@app.command("note")
@with_source
def add_note(source: Source, incident: Id, text: str) -> None:
    """Add a note to its timeline."""
    _act(source, incident, "note", text)


@app.command("open")
@with_source
def open_incident(
    source: Source,
    summary: Annotated[str, typer.Argument(help="What the consumer saw.")],
    dataset: str | None = None,
    severity: Literal["warn", "page"] = "warn",
) -> None:
    """Open an incident that a consumer reported."""
    from collector.briefing import Briefing
    from collector.cli.incident_text import print_state
    from monitors.incidents.records import Severity

    report: dict[str, Any] = {
        "summary": summary,
        "dataset": dataset,
        "severity": Severity(severity),
        "by": user(),
    }
    answer = (
        source.remote.post("incidents", Briefing, report) if source.url else source.on_call.open(**report)
    )
    source.show(answer, print_state)


def _act(source: Source, incident: int, action: str, note: str | None, verdict: str | None = None) -> None:
    from collector.briefing import Briefing
    from collector.cli.incident_text import print_state
    from monitors.incidents.actions import Action, ReviewVerdict

    step: dict[str, Any] = {"note": note, "verdict": verdict and ReviewVerdict(verdict), "by": user()}
    if source.url:
        answer = source.remote.post(f"incidents/{incident}/{action}", Briefing, step)
    else:
        with _doubting_the_store(source):
            answer = source.on_call.act(incident, Action(action), **step)
    done = {"note": "Noted.", "review": "The review is recorded."}.get(action)
    source.show(answer, lambda each: print_state(each, done))


@contextmanager
def _doubting_the_store(source: Source) -> Iterator[None]:
    try:
        yield
    except NotFoundError as error:
        raise NotFoundError(f"{error}{source.caution()}") from None
