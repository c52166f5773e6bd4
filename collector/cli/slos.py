"""The weekly review of SLOs."""

from typing import Annotated

import typer

from collector.cli.options import DEFAULT_DB, AsJson, At, ConfigFile, Db, Exit, Url
from collector.cli.sources import local, remote

STYLES = {"ok": "green", "warn": "yellow", "page": "bold red", "no_data": "magenta"}


def slo(
    gate: Annotated[
        bool, typer.Option("--gate", help="Exit 1 if a budget is spent, and 3 if an SLO has no data.")
    ] = False,
    at: At = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Review every SLO, least error budget first."""
    from collector.cli.output import print_json, say
    from monitors.checks.numbers import percent
    from monitors.slos.review import Review

    answer = remote(url).get("slos", Review, at=at) if url else local(db, config).slos(at)
    if as_json:
        print_json(answer)
    elif not answer.slos:
        say("The config has no SLOs. Add `slos` to an entry under `datasets`, or check --config.")
    for each in [] if as_json else answer.slos:
        budget = f"{each.budget_remaining:,} of {each.budget_total:,} failures left"
        say(
            (f"{each.level.replace('_', ' ').upper():<8}", STYLES[each.level]),
            (f"{each.dataset} {each.indicator}", "bold"),
            "  ",
            (f"SPENT: {each.spending}", "bold red") if each.spent else budget,
        )
        facts = [
            f"{'nothing' if each.attainment is None else percent(each.attainment)} attained of "
            f"{percent(each.target)} in {each.window_days:g} days"
        ]
        facts += [f"burning at {each.burn:,.1f}x"] if each.burn else []
        facts += [f"{percent(each.coverage)} of slots observed"] if each.coverage is not None else []
        say(" " * 8, "; ".join(facts))
        say(
            (
                f"{'':8}{each.consumer}: {each.consequence}" + (f"  [{each.owner}]" if each.owner else ""),
                "dim",
            )
        )
    for flag in [] if as_json else answer.flags:
        say(("Note: ", "yellow"), flag)
    if gate and any(each.spent for each in answer.slos):
        raise typer.Exit(Exit.FAILING)
    if gate and (not answer.slos or any(each.level == "no_data" for each in answer.slos)):
        raise typer.Exit(Exit.CANNOT_TELL)
