"""`hopwatch alerts`."""

from typing import TYPE_CHECKING, Annotated

import typer

from collector.cli.groups import group
from collector.cli.options import DEFAULT_URL, Exit
from collector.cli.sources import Source, with_source
from sql.errors import InputError

if TYPE_CHECKING:
    from monitors.alerts.trial import Trial

app = group("Check the alert routes.")


@app.command("test")
@with_source
def trial(
    source: Source,
    route: Annotated[int | None, typer.Option(help="Only this route, counting from 1.")] = None,
) -> None:
    """Send a trial alert to every route. A pager really pages, and is then resolved."""
    from collector import clock
    from collector.config_file import read_config
    from monitors.alerts.trial import Trial, send_trial

    if source.url:
        answer = source.remote.post("alerts/test" + ("" if route is None else f"?route={route}"), Trial, {})
    elif routes := read_config(source.config).alerts.routes:
        answer = send_trial(routes, route, clock.now())
    else:
        raise InputError(
            "The config has no alerts.routes. Add one, or check --config.\n"
            f"To try the --webhook of a running server, add --url {DEFAULT_URL}."
        )
    source.show(answer, _print_trial)
    raise typer.Exit(Exit.FAILING if any(each.error for each in answer.results) else Exit.FINE)


@app.command()
@with_source
def undelivered(source: Source) -> None:
    """List the messages that are stuck, and those of the last week that were given up."""
    from collector.cli.alert_text import print_undelivered
    from monitors.alerts.outbox import DeliveryList

    if source.url:
        answer = source.remote.get("alerts/undelivered", DeliveryList)
    else:
        answer = source.on_call.undelivered()
    source.show(answer, print_undelivered)
    raise typer.Exit(Exit.FAILING if answer.deliveries else Exit.FINE)


def _print_trial(answer: "Trial") -> None:
    from collector.cli.output import say

    for each in answer.results:
        outcome = (each.error, "bold red") if each.error else ("delivered", "green")
        say(f"Route {each.route}, {each.to}: ", outcome)
