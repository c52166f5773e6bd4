"""`hopwatch silence`."""

from datetime import datetime, timedelta
from typing import Annotated, Any

import typer

from collector.cli.groups import group
from collector.cli.incidents import board
from collector.cli.options import Id, Reason, duration, instant
from collector.cli.sources import Source, user, with_source
from sql.errors import InputError

app = group("Hold alerts back for a while.")


@app.command()
@with_source
def add(
    source: Source,
    reason: Reason,
    lasting: Annotated[
        timedelta | None, typer.Option("--for", parser=duration, metavar="DURATION", help="Such as 2h.")
    ] = None,
    until: Annotated[
        datetime | None, typer.Option(parser=instant, metavar="TIME", help="In place of --for.")
    ] = None,
    start: Annotated[
        datetime | None, typer.Option(parser=instant, metavar="TIME", help="Default: now.")
    ] = None,
    incident: Annotated[int | None, typer.Option(min=1, max=2**62, metavar="ID")] = None,
    dataset: Annotated[str | None, typer.Option(metavar="PATTERN", help="A name, or one with *.")] = None,
    job: Annotated[str | None, typer.Option(metavar="PATTERN", help="A DAG covers its tasks.")] = None,
) -> None:
    """Silence an incident, datasets or jobs. What is still open at the end is announced then."""
    from collector.cli.alert_text import print_new_silence
    from monitors.alerts.silences import Mute

    if (lasting is None) == (until is None):
        raise InputError("Say when the silence ends: either --for 2h, or --until TIME.")
    asked: dict[str, Any] = {"incident": incident, "dataset": dataset, "job": job}
    asked |= {"reason": reason, "start": start, "until": until, "by": user()}
    if source.url:
        minutes = None if lasting is None else f"{lasting / timedelta(minutes=1):.4f}m"
        mute = source.remote.post("silences", Mute, asked | {"duration": minutes})
    else:
        mute = source.on_call.silence(**asked, duration=lasting)
    source.show(mute, lambda each: print_new_silence(each, board(source)))


@app.command("list")
@with_source
def list_silences(source: Source) -> None:
    """List the silences that are running or planned."""
    from collector.cli.alert_text import print_silences
    from monitors.alerts.silences import MuteList

    answer = source.remote.get("silences", MuteList) if source.url else source.on_call.silences()
    source.show(answer, print_silences)


@app.command()
@with_source
def end(source: Source, silence: Id) -> None:
    """End a silence now."""
    from monitors.alerts.silences import MuteList

    if source.url:
        answer = source.remote.post(f"silences/{silence}/end", MuteList, {})
    else:
        answer = source.on_call.end_silence(silence)
    source.confirm(answer, f"Silence {silence} has ended, which leaves {len(answer.silences) or 'none'}.")
