"""The weekly review of SLOs."""

from typing import TYPE_CHECKING, Annotated

import typer

from collector.cli.options import At, Exit
from collector.cli.sources import Source, with_source

if TYPE_CHECKING:
    from monitors.slos.review import Review

STYLES = {"ok": "green", "warn": "yellow", "page": "bold red", "no_data": "magenta"}


@with_source
def slo(
    source: Source,
    gate: Annotated[
        bool, typer.Option("--gate", help="Exit 1 if a budget is spent, and 3 if an SLO has no data.")
    ] = False,
    at: At = None,
) -> None:
    """Review every SLO, least error budget first."""
    from monitors.slos.review import Review

    answer = source.remote.get("slos", Review, at=at) if source.url else source.site.slos(at)
    source.show(answer, _print)
    if gate and any(each.spent for each in answer.slos):
        raise typer.Exit(Exit.FAILING)
    if gate and (not answer.slos or any(each.level == "no_data" for each in answer.slos)):
        raise typer.Exit(Exit.CANNOT_TELL)


def _print(answer: "Review") -> None:
    from collector.cli.output import say
    from monitors.checks.numbers import percent

    if not answer.slos:
        say("The config has no SLOs. Add `slos` to an entry under `datasets`, or check --config.")
    for each in answer.slos:
        budget = f"{each.budget_remaining:,} of {each.budget_total:,} failures left"
        say(
            (f"{each.level.replace('_', ' ').upper():<8}", STYLES[each.level]),
            (f"{each.dataset} {each.indicator}  ", "bold"),
            (f"SPENT: {each.spending}", "bold red") if each.spent else budget,
        )
        attained = "nothing" if each.attainment is None else percent(each.attainment)
        facts = [f"{attained} attained of {percent(each.target)} in {each.window_days:g} days"]
        facts += [f"burning at {each.burn:,.1f}x"] if each.burn else []
        facts += [f"{percent(each.coverage)} of slots observed"] if each.coverage is not None else []
        say(" " * 8, "; ".join(facts))
        owner = f"  [{each.owner}]" if each.owner else ""
        say((f"{'':8}{each.consumer}: {each.consequence}{owner}", "dim"))
    for flag in answer.flags:
        say(("Note: ", "yellow"), flag)
