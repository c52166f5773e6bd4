"""`hopwatch quarantine`: the rows that gates have set aside."""

from typing import Annotated, Literal

import typer

from collector.cli.options import DEFAULT_DB, AsJson, ConfigFile, Db, Url
from collector.cli.sources import local, remote, user
from lineage.text import counted

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="List and resolve quarantined rows.")

Ids = Annotated[list[int] | None, typer.Argument(metavar="[ID]...")]
Dataset = Annotated[str | None, typer.Option("--dataset", help="The published table, or a suffix.")]
Check = Annotated[str | None, typer.Option("--check", help="The check's name.")]
Contract = Annotated[str | None, typer.Option("--contract", help="The contract's id.")]


@app.command("list")
def list_(
    dataset: Dataset = None,
    check: Check = None,
    contract: Contract = None,
    state: Annotated[Literal["open", "resolved", "all"], typer.Option("--state")] = "open",
    limit: Annotated[int, typer.Option("--limit", help="At most 1000.")] = 50,
    before: Annotated[int | None, typer.Option("--before", metavar="ID", help="The next page.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """List them, newest first."""
    from collector.cli.output import print_json, say
    from lineage.instants import format_instant
    from lineage.text import shorten
    from monitors.gates.quarantine import RowFilter, RowPage, list_rows
    from monitors.gates.request import validated

    wanted = validated(
        RowFilter, dataset=dataset, check=check, contract=contract, state=state, limit=limit, before=before
    )
    if url:
        page = remote(url).get("quarantine", RowPage, **wanted.model_dump())
    else:
        with local(db, config).store.read() as connection:
            page = list_rows(connection, wanted)
    if as_json:
        print_json(page)
        return
    for each in page.rows:
        cells = ", ".join(f"{key}={'NULL' if value is None else value}" for key, value in each.row.items())
        say(f"{each.id:<7} ", (each.dataset, "bold"), f"  {each.check}  {shorten(cells, 200)}")
        if each.resolved_at:
            by, note = (
                f" by {each.resolved_by}" if each.resolved_by else "",
                f": {each.note}" if each.note else "",
            )
            say((f"{'':8}Resolved{by} at {format_instant(each.resolved_at)}{note}", "dim"))
    noun = "row" if state == "all" else f"{state} row"
    more = f" For the next page, add --before {page.next}." if page.next else ""
    say(f"{len(page.rows):,} of {counted(page.total, noun)}.{more}" if page.total else f"No {noun}s.")


@app.command()
def resolve(
    ids: Ids = None,
    dataset: Dataset = None,
    check: Check = None,
    contract: Contract = None,
    note: Annotated[str | None, typer.Option("--note", help="What was done about them.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Mark rows as dealt with: by id, or all that match. The warehouse is not touched."""
    from collector.cli.output import print_json, say
    from collector.gating import Gating
    from monitors.gates.quarantine import Resolution, Resolved
    from monitors.gates.request import validated

    asked = validated(
        Resolution, ids=ids, dataset=dataset, check=check, contract=contract, note=note, by=user()
    )
    if url:
        answer = remote(url).post("quarantine/resolve", Resolved, asked.model_dump())
    else:
        answer = Gating(local(db, config)).resolve(asked)
    if as_json:
        print_json(answer)
    else:
        say(f"Resolved {counted(answer.resolved, 'row')}.")


@app.command()
def reopen(
    ids: Ids = None,
    dataset: Dataset = None,
    check: Check = None,
    contract: Contract = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Undo `resolve`."""
    from collector.cli.output import print_json, say
    from collector.gating import Gating
    from monitors.gates.quarantine import Reopened, Resolution
    from monitors.gates.request import validated

    asked = validated(Resolution, ids=ids, dataset=dataset, check=check, contract=contract)
    if url:
        answer = remote(url).post("quarantine/reopen", Reopened, asked.model_dump())
    else:
        answer = Gating(local(db, config)).reopen(asked)
    if as_json:
        print_json(answer)
    else:
        say(f"Reopened {counted(answer.reopened, 'row')}.")
