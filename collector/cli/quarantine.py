"""`hopwatch quarantine`: the rows that gates have set aside."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from collector.cli.groups import group
from collector.cli.sources import Source, user, with_source
from lineage.text import counted
from lineage.timestamps import format_timestamp

if TYPE_CHECKING:
    from monitors.gates.quarantine import RowPage

app = group("List and resolve quarantined rows.")

Ids = Annotated[list[int] | None, typer.Argument(metavar="[ID]...")]
Dataset = Annotated[str | None, typer.Option("--dataset", help="The published table, or a suffix.")]
Check = Annotated[str | None, typer.Option("--check", help="The check's name.")]
Contract = Annotated[str | None, typer.Option("--contract", help="The contract's id.")]


@app.command("list")
@with_source
def list_(
    source: Source,
    dataset: Dataset = None,
    check: Check = None,
    contract: Contract = None,
    state: Annotated[Literal["open", "resolved", "all"], typer.Option("--state")] = "open",
    limit: Annotated[int, typer.Option("--limit", help="At most 1000.")] = 50,
    before: Annotated[int | None, typer.Option("--before", metavar="ID", help="The next page.")] = None,
) -> None:
    """List them, newest first."""
    from monitors.gates.quarantine import RowFilter, RowPage, list_rows
    from monitors.gates.request import validated

    wanted = validated(
        RowFilter, dataset=dataset, check=check, contract=contract, state=state, limit=limit, before=before
    )
    if source.url:
        page = source.remote.get("quarantine", RowPage, **wanted.model_dump())
    else:
        with source.site.store.read() as connection:
            page = list_rows(connection, wanted)
    source.show(page, lambda each: _print(each, "row" if state == "all" else f"{state} row"))


@app.command()
@with_source
def resolve(
    source: Source,
    ids: Ids = None,
    dataset: Dataset = None,
    check: Check = None,
    contract: Contract = None,
    note: Annotated[str | None, typer.Option("--note", help="What was done about them.")] = None,
) -> None:
    """Mark rows as dealt with: by id, or all that match. The warehouse is not touched."""
    from collector.gating import Gating
    from monitors.gates.quarantine import Resolution, Resolved
    from monitors.gates.request import validated

    asked = validated(
        Resolution, ids=ids, dataset=dataset, check=check, contract=contract, note=note, by=user()
    )
    if source.url:
        answer = source.remote.post("quarantine/resolve", Resolved, asked.model_dump())
    else:
        answer = Gating(source.site).resolve(asked)
    source.confirm(answer, f"Resolved {counted(answer.resolved, 'row')}.")


@app.command()
@with_source
def reopen(
    source: Source, ids: Ids = None, dataset: Dataset = None, check: Check = None, contract: Contract = None
) -> None:
    """Undo `resolve`."""
    from collector.gating import Gating
    from monitors.gates.quarantine import Reopened, Resolution
    from monitors.gates.request import validated

    asked = validated(Resolution, ids=ids, dataset=dataset, check=check, contract=contract)
    if source.url:
        answer = source.remote.post("quarantine/reopen", Reopened, asked.model_dump())
    else:
        answer = Gating(source.site).reopen(asked)
    source.confirm(answer, f"Reopened {counted(answer.reopened, 'row')}.")


def _print(page: "RowPage", noun: str) -> None:
    from collector.cli.output import row_text, say

    for each in page.rows:
        say(f"{each.id:<7} ", (each.dataset, "bold"), f"  {each.check}  {row_text(each.row)}")
        if each.resolved_at:
            by = f" by {each.resolved_by}" if each.resolved_by else ""
            note = f": {each.note}" if each.note else ""
            say((f"{'':8}Resolved{by} at {format_timestamp(each.resolved_at)}{note}", "dim"))
    more = f" For the next page, add --before {page.next}." if page.next else ""
    say(f"{len(page.rows):,} of {counted(page.total, noun)}.{more}" if page.total else f"No {noun}s.")
