"""The command that replays a volume check over the past."""

from collections import Counter
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from collector.cli.checking import STYLES
from collector.cli.options import DatasetName, Exit
from collector.cli.sources import Source, with_source
from lineage.text import counted

if TYPE_CHECKING:
    from monitors.volume.backtest import Backtest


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
    from monitors.volume.backtest import Backtest

    if source.url:
        span = {"from": start, "to": end}
        answer = source.remote.get("backtest", Backtest, dataset=dataset, check=check, **span)
    else:
        from collector.checking import backtest_volume

        answer = backtest_volume(source.site, dataset, check, start, end)
    source.show(answer, lambda each: _print(each, every_bucket=every_bucket))
    # A fault in the past is the answer that was asked for, and no failure of the present.
    raise typer.Exit(Exit.FINE)


def _print(answer: "Backtest", *, every_bucket: bool) -> None:
    from zoneinfo import ZoneInfo

    from collector.cli.output import say

    is_hourly, zone = answer.bucket == "1h", ZoneInfo(answer.timezone)
    unit, layout = ("hour", "%a %Y-%m-%d %H:%M") if is_hourly else ("day", "%a %Y-%m-%d")
    say((answer.dataset, "bold"), f"  {answer.check}, by the {unit} in {answer.timezone}")
    for status, group in groupby(answer.buckets, key=lambda each: each.status):
        label, buckets = (f"{status.upper():<9}", STYLES[status]), list(group)
        if every_bucket or status in ("warn", "fail") or len(buckets) == 1:
            for each in buckets:
                say(label, each.message)
        else:
            first, last = (f"{each.start.astimezone(zone):{layout}}" for each in (buckets[0], buckets[-1]))
            say(label, (f"{first} to {last}, {counted(len(buckets), unit)}", "dim"))
    tally = Counter(each.status.value for each in answer.buckets)
    shares = ", ".join(f"{tally[status]:,} {status}" for status in STYLES if tally[status])
    say(f"{counted(len(answer.buckets), unit)}: {shares}.")
