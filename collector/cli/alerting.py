"""`hopwatch silence` and `hopwatch alerts`."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from collector.cli.options import DEFAULT_DB, AsJson, ConfigFile, Db, Exit, Url, duration, instant
from collector.cli.sources import on_call, remote, user

if TYPE_CHECKING:
    from monitors.alerts.silences import Mute

silence_app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Hold alerts back for a while.")
alerts_app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Check the alert routes.")


@silence_app.command()
def add(
    reason: Annotated[str, typer.Option(help="Why, for whoever is on call next.")],
    lasting: Annotated[timedelta | None, typer.Option("--for", parser=duration, metavar="DURATION")] = None,
    until: Annotated[datetime | None, typer.Option(parser=instant, metavar="TIME")] = None,
    start: Annotated[
        datetime | None, typer.Option(parser=instant, metavar="TIME", help="Default: now.")
    ] = None,
    incident: Annotated[int | None, typer.Option(min=1, max=2**62)] = None,
    dataset: Annotated[str | None, typer.Option(metavar="PATTERN")] = None,
    job: Annotated[str | None, typer.Option(metavar="PATTERN")] = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Silence an incident, datasets or jobs. What is still open at the end is announced then."""
    from collector.cli.output import print_json
    from monitors.alerts.silences import Mute

    if url:
        body = {
            "reason": reason,
            "incident": incident,
            "dataset": dataset,
            "job": job,
            "start": start,
            "until": until,
            "by": user(),
        }
        mute = remote(url).post(
            "silences", Mute, body | {"duration": lasting and f"{lasting / timedelta(minutes=1):.4f}m"}
        )
    else:
        mute = on_call(db, config).silence(
            reason=reason,
            incident=incident,
            dataset=dataset,
            job=job,
            start=start,
            until=until,
            duration=lasting,
            by=user(),
        )
    print_json(mute) if as_json else _print([mute])


@silence_app.command("list")
def list_silences(
    as_json: AsJson = False, url: Url = None, db: Db = DEFAULT_DB, config: ConfigFile = None
) -> None:
    """List the silences that are running or planned."""
    from collector.cli.output import print_json
    from monitors.alerts.silences import MuteList

    answer = remote(url).get("silences", MuteList) if url else on_call(db, config).silences()
    print_json(answer) if as_json else _print(answer.silences)


@silence_app.command()
def end(
    silence: Annotated[int, typer.Argument(metavar="ID", min=0, max=2**62)],
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """End a silence now."""
    from monitors.alerts.silences import MuteList

    answer = (
        remote(url).post(f"silences/{silence}/end", MuteList, {})
        if url
        else on_call(db, config).end_silence(silence)
    )
    _print(answer.silences)


@alerts_app.command("test")
def trial(
    route: Annotated[int | None, typer.Option(help="Only this route, counting from 1.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Send a trial alert to every route. A pager really pages, and is then resolved."""
    from collector import clock
    from collector.cli.output import print_json, say
    from collector.installation import read_config
    from monitors.alerts.trial import Trial, send_trial

    if url:
        answer = remote(url).post("alerts/test" + ("" if route is None else f"?route={route}"), Trial, {})
    else:
        answer = send_trial(read_config(config).alerts.routes, route, clock.now())
    if as_json:
        print_json(answer)
    for each in [] if as_json else answer.results:
        say(
            f"Route {each.route}, {each.to}: ",
            (each.error, "bold red") if each.error else ("delivered", "green"),
        )
    raise typer.Exit(Exit.FAILING if any(each.error for each in answer.results) else Exit.FINE)


@alerts_app.command()
def undelivered(
    as_json: AsJson = False, url: Url = None, db: Db = DEFAULT_DB, config: ConfigFile = None
) -> None:
    """List the messages that are stuck, and those of the last week that were given up."""
    from collector.cli.output import print_json, say
    from lineage.instants import format_instant
    from monitors.alerts.outbox import DeliveryList

    answer = remote(url).get("alerts/undelivered", DeliveryList) if url else on_call(db, config).undelivered()
    if as_json:
        print_json(answer)
    elif not answer.deliveries:
        say("Nothing is stuck or lost.")
    for each in [] if as_json else answer.deliveries:
        about = f" of incident {each.incident}" if each.incident else ""
        fate = "never reached" if each.state == "failed" else "has not reached"
        say(
            f"{format_instant(each.created_at)}  `{each.event}`{about} {fate} {each.to}: ",
            (each.last_error or "it is still queued", "red"),
        )
    raise typer.Exit(Exit.FAILING if answer.deliveries else Exit.FINE)


def _print(silences: "list[Mute]") -> None:
    from collector.cli.output import say
    from lineage.instants import format_instant

    for each in silences:
        what = ", ".join(
            f"{key} {value}" for key in ("incident", "dataset", "job") if (value := getattr(each, key))
        )
        say(
            f"{each.id}  {what}, from {format_instant(each.starts_at)} until "
            f"{format_instant(each.ends_at)}: {each.reason}"
        )
    if not silences:
        say("Nothing is silenced.")
