"""Commands that run checks, backtest them, and review SLOs."""

from collections import Counter
from itertools import groupby
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from collector.cli.options import AtOption, DatasetName, Exit
from collector.cli.output import CHECK_STYLES, row_text, say
from collector.cli.source import Source, with_source
from lineage.text import counted

if TYPE_CHECKING:
    from monitors.anomaly.volume import Backtest
    from monitors.checks.history import CheckResult
    from monitors.slos.review import SloReview

SLO_STYLES = {"ok": "green", "warn": "yellow", "page": "bold red", "no_data": "magenta"}


@with_source
def check(
    source: Source,
    dataset: Annotated[
        str | None, typer.Argument(help="A table from the config, or a suffix. Default: all.")
    ] = None,
    at: AtOption = None,
) -> None:
    """Run the config's checks now. Results are kept, unless --at is given."""
    from collector.operations.checks import Checks

    answer = source.call(Checks.check, dataset, at)
    source.show(answer, lambda _: print_results(answer.results))
    raise typer.Exit(exit_for(answer.results))


def print_results(results: "list[CheckResult]") -> None:

    for result in results:
        say(
            (f"{result.status.upper():<9}", CHECK_STYLES[result.status]),
            (result.dataset, "bold"),
            f"  {result.check}  {result.message}",
        )
        for row in result.sample or ():
            say((f"{'':9}{row_text(row)}", "dim"))


def exit_for(results: "list[CheckResult]") -> Exit:
    statuses = {result.status.value for result in results}
    return Exit.FAILING if "fail" in statuses else Exit.CANNOT_TELL if "error" in statuses else Exit.FINE


@with_source
def backtest(
    source: Source,
    dataset: DatasetName,
    start: Annotated[
        str, typer.Option("--from", metavar="TIME", help="ISO 8601; by default in the dataset's zone.")
    ],
    end: Annotated[str, typer.Option("--to", metavar="TIME", help="Not included.")],
    check: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the table's first volume check.")
    ] = None,
    every_bucket: Annotated[bool, typer.Option("--all", help="Give quiet buckets a line each too.")] = False,
) -> None:
    """Show what a volume check would have said of each past hour or day. Nothing is stored or sent."""
    from collector.operations.checks import Checks

    answer = source.call(Checks.backtest, dataset, start, end, check)
    source.show(answer, lambda _: _print_backtest(answer, every_bucket=every_bucket))


@with_source
def slo(
    source: Source,
    gate: Annotated[
        bool, typer.Option("--gate", help="Exit 1 if a budget is spent, and 3 if an SLO has no data.")
    ] = False,
    at: AtOption = None,
) -> None:
    """Review every SLO, least error budget first."""
    from collector.operations.checks import Slos

    answer = source.call(Slos.review, at)
    source.show(answer, _print_review)
    if gate and any(slo.spent for slo in answer.slos):
        raise typer.Exit(Exit.FAILING)
    if gate and (not answer.slos or any(slo.level == "no_data" for slo in answer.slos)):
        raise typer.Exit(Exit.CANNOT_TELL)


def _print_backtest(answer: "Backtest", *, every_bucket: bool) -> None:

    is_hourly, zone = answer.bucket == "1h", ZoneInfo(answer.timezone)
    unit, layout = ("hour", "%a %Y-%m-%d %H:%M") if is_hourly else ("day", "%a %Y-%m-%d")
    say((answer.dataset, "bold"), f"  {answer.check}, by the {unit} in {answer.timezone}")
    for status, group in groupby(answer.buckets, key=lambda bucket: bucket.status):
        label, buckets = (f"{status.upper():<9}", CHECK_STYLES[status]), list(group)
        if every_bucket or status in ("warn", "fail") or len(buckets) == 1:
            for bucket in buckets:
                say(label, bucket.message)
        else:
            first, last = (
                f"{bucket.start.astimezone(zone):{layout}}" for bucket in (buckets[0], buckets[-1])
            )
            say(label, (f"{first} to {last}, {counted(len(buckets), unit)}", "dim"))
    tally = Counter(bucket.status.value for bucket in answer.buckets)
    shares = ", ".join(f"{tally[status]:,} {status}" for status in CHECK_STYLES if tally[status])
    say(f"{counted(len(answer.buckets), unit)}: {shares}.")


def _print_review(answer: "SloReview") -> None:
    from monitors.checks.limits import percent

    if not answer.slos:
        say("The config has no SLOs. Add `slos` to an entry under `datasets`, or check --config.")
    for slo in answer.slos:
        budget = f"{slo.budget_remaining:,} of {slo.budget_total:,} failures left"
        say(
            (f"{slo.level.replace('_', ' ').upper():<8}", SLO_STYLES[slo.level]),
            (f"{slo.dataset} {slo.indicator}  ", "bold"),
            (f"SPENT: {slo.spending}", "bold red") if slo.spent else budget,
        )
        attained = "nothing" if slo.attainment is None else percent(slo.attainment)
        facts = [f"{attained} attained of {percent(slo.target)} in {slo.window_days:g} days"]
        facts += [f"burning at {slo.burn:,.1f}x"] if slo.burn else []
        facts += [f"{percent(slo.coverage)} of intervals observed"] if slo.coverage is not None else []
        say(" " * 8, "; ".join(facts))
        owner = f"  [{slo.owner}]" if slo.owner else ""
        say((f"{'':8}{slo.consumer}: {slo.consequence}{owner}", "dim"))
    for flag in answer.flags:
        say(("Note: ", "yellow"), flag)
