"""`hopwatch incident`: look at one incident, and act on it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from collector.cli.options import DEFAULT_DB, AsJson, ConfigFile, Db, Url
from collector.cli.sources import on_call, remote, user

if TYPE_CHECKING:
    from monitors.incidents.listing import IncidentAnswer

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Look at one incident, act on it, or open one."
)

Id = Annotated[int, typer.Argument(metavar="ID", min=0, max=2**62)]
Note = Annotated[str | None, typer.Option("--note", help="For the timeline.")]
STEPS = {
    "acknowledge": "Say that you are on it. Reminders stop, and pagers stop escalating.",
    "mitigate": "Say that consumers are shielded, though the cause stands.",
    "resolve": "Close it by hand. A new failure opens a new incident.",
}


@app.command()
def show(
    incident: Id, as_json: AsJson = False, url: Url = None, db: Db = DEFAULT_DB, config: ConfigFile = None
) -> None:
    """Show its cause, what to rerun, its timeline and its deliveries."""
    from collector.cli.incident_text import print_incident
    from collector.cli.output import print_json
    from monitors.incidents.listing import IncidentAnswer

    answer = (
        remote(url).get(f"incidents/{incident}", IncidentAnswer)
        if url
        else on_call(db, config).incident(incident)
    )
    (print_json if as_json else print_incident)(answer)


def _add_step(action: str, help_text: str) -> None:
    def step(
        incident: Id,
        note: Note = None,
        as_json: AsJson = False,
        url: Url = None,
        db: Db = DEFAULT_DB,
        config: ConfigFile = None,
    ) -> None:
        _confirm(_act(incident, action, note, None, url, db, config), as_json)

    app.command(action, help=help_text)(step)
    if action == "acknowledge":
        app.command("ack", hidden=True)(step)


for name, text in STEPS.items():
    _add_step(name, text)


@app.command()
def review(
    incident: Id,
    verdict: Annotated[Literal["right", "too_strict", "too_loose", "missing_indicator"], typer.Argument()],
    note: Note = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Record whether the SLO was right, too strict or too loose, or an indicator was missing."""
    _confirm(_act(incident, "review", note, verdict, url, db, config), as_json)


@app.command("note")
def add_note(
    incident: Id,
    text: str,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Add a note to its timeline."""
    _confirm(_act(incident, "note", text, None, url, db, config), as_json)


@app.command("open")
def open_incident(
    summary: Annotated[str, typer.Argument(help="What the consumer saw.")],
    dataset: str | None = None,
    severity: Literal["warn", "page"] = "warn",
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Open an incident that a consumer reported."""
    from monitors.incidents.listing import IncidentAnswer
    from monitors.incidents.records import Severity

    if url:
        answer = remote(url).post(
            "incidents",
            IncidentAnswer,
            {"summary": summary, "dataset": dataset, "severity": severity, "by": user()},
        )
    else:
        answer = on_call(db, config).open(
            summary=summary, dataset=dataset, severity=Severity(severity), by=user()
        )
    _confirm(answer, as_json)


def _act(
    incident: int,
    action: str,
    note: str | None,
    verdict: str | None,
    url: str | None,
    db: str,
    config: Path | None,
) -> "IncidentAnswer":
    from monitors.incidents.actions import Action, ReviewVerdict
    from monitors.incidents.listing import IncidentAnswer

    if url:
        return remote(url).post(
            f"incidents/{incident}/{action}", IncidentAnswer, {"note": note, "verdict": verdict, "by": user()}
        )
    return on_call(db, config).act(
        incident, Action(action), note=note, by=user(), verdict=ReviewVerdict(verdict) if verdict else None
    )


def _confirm(answer: "IncidentAnswer", as_json: bool) -> None:
    from collector.cli.output import print_json, say

    print_json(answer) if as_json else say(f"Incident {answer.id} is {answer.state}: {answer.title}")
