"""Commands that query the warehouses."""

from typing import TYPE_CHECKING, Annotated

import typer

from collector.cli.options import At, Exit
from collector.cli.sources import Source, with_source

if TYPE_CHECKING:
    from monitors.checks.results import CheckResult

STYLES = {"pass": "green", "warn": "yellow", "fail": "bold red", "error": "bold magenta", "learning": "dim"}


@with_source
def check(
    source: Source,
    dataset: Annotated[
        str | None, typer.Argument(help="A table from the config, or a suffix. Default: all.")
    ] = None,
    at: At = None,
) -> None:
    """Run the config's checks now. Results are kept, unless --at is given."""
    from monitors.checks.results import CheckResults

    if source.url:
        answer = source.remote.post("check", CheckResults, {"dataset": dataset, "at": at})
    else:
        from collector.checking import check_now

        answer = check_now(source.site, dataset, at)
    source.show(answer, lambda each: print_results(each.results))
    raise typer.Exit(exit_for(answer.results))


def print_results(results: "list[CheckResult]") -> None:
    from collector.cli.output import row_text, say

    for each in results:
        say(
            (f"{each.status.upper():<9}", STYLES[each.status]),
            (each.dataset, "bold"),
            f"  {each.check}  {each.message}",
        )
        for row in each.sample or ():
            say((f"{'':9}{row_text(row)}", "dim"))


def exit_for(results: "list[CheckResult]") -> Exit:
    statuses = {each.status.value for each in results}
    return Exit.FAILING if "fail" in statuses else Exit.CANNOT_TELL if "error" in statuses else Exit.FINE
