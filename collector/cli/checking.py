"""Commands that query the warehouses."""

from typing import TYPE_CHECKING, Annotated

import typer

from collector.cli.options import DEFAULT_DB, AsJson, At, ConfigFile, Db, Exit, Url
from collector.cli.sources import local, remote

if TYPE_CHECKING:
    from monitors.checks.results import CheckResult

STYLES = {"pass": "green", "warn": "yellow", "fail": "bold red", "error": "bold magenta", "learning": "dim"}


def check(
    dataset: Annotated[
        str | None, typer.Argument(help="A table from the config, or a suffix. Default: all.")
    ] = None,
    at: At = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Run the config's checks now. Results are kept, unless --at is given."""
    from collector.cli.output import print_json
    from monitors.checks.results import CheckResults

    if url:
        answer = remote(url).post("check", CheckResults, {"dataset": dataset, "at": at})
    else:
        answer = local(db, config).check(dataset, at)
    if as_json:
        print_json(answer)
    else:
        print_results(answer.results)
    raise typer.Exit(exit_for(answer.results))


def print_results(results: "list[CheckResult]") -> None:
    from collector.cli.output import say
    from lineage.text import shorten

    for each in results:
        say(
            (f"{each.status.upper():<9}", STYLES[each.status]),
            (each.dataset, "bold"),
            f"  {each.check}  {each.message}",
        )
        for row in each.sample or ():
            cells = (f"{key}={'NULL' if value is None else value}" for key, value in row.items())
            say((f"{'':9}{shorten(', '.join(cells), 200)}", "dim"))


def exit_for(results: "list[CheckResult]") -> Exit:
    statuses = {each.status.value for each in results}
    return Exit.FAILING if "fail" in statuses else Exit.CANNOT_TELL if "error" in statuses else Exit.FINE
