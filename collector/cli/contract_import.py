"""The command that drafts a contract."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from collector import clock
from collector.cli.options import ConfigFile
from collector.cli.output import printable
from lineage.text import counted
from sql.errors import InputError

if TYPE_CHECKING:
    from monitors.contracts.importers.draft import TableDraft

SUFFIXES = (".yml", ".yaml")
# In a dbt project these hold copies, and other people's models.
SKIPPED_FOLDERS = {"target", "dbt_packages", "dbt_modules", "node_modules", "site-packages"}


def import_contract(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", help="dbt's schema.yml files or their folder, or live tables."),
    ],
    warehouse: Annotated[
        str | None, typer.Option(help="The warehouse that holds the tables, by its name in the config.")
    ] = None,
    select: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this dbt model, seed or source. Repeatable."),
    ] = None,
    schema: Annotated[str | None, typer.Option(help="The schema of dbt's target.")] = None,
    contract_id: Annotated[
        str | None, typer.Option("--id", help="Default: made of the tables' names.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A file, or a folder for one contract per table.")
    ] = None,
    scan: Annotated[bool, typer.Option(help="Read a live table's rows to suggest rules.")] = True,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
    config: ConfigFile = None,
    db: Annotated[str | None, typer.Option("--db", hidden=True)] = None,
) -> None:
    """Draft a contract from dbt's tests, or from a live table."""
    from monitors.contracts.importers.dbt import draft_from_dbt
    from monitors.contracts.importers.draft import as_id, contract_text, id_for

    if any(source.endswith(SUFFIXES) or "/" in source or Path(source).is_dir() for source in sources):
        found, origin = draft_from_dbt(_read(sources), select or [], schema), ", ".join(sources)
    elif select or schema:
        raise InputError("--select and --schema are for dbt's files. Name a live table as schema.table.")
    else:
        warehouse, found = _inspect(sources, warehouse, config, scan=scan)
        origin = f"{', '.join(sources)} in the warehouse {warehouse}"
    for reason in (reason for draft in found for reason in draft.left_out):
        print(printable(f"Not imported: {reason}"), file=sys.stderr)
    if not (tables := [draft for draft in found if draft.entry]):
        raise InputError("None of these has a table, so there is nothing to draft.")
    if output and output.suffix not in SUFFIXES:
        if contract_id and tables[1:]:
            raise InputError(
                "--id names one contract, but a folder gets one per table. Leave one of them out."
            )
        named = [(contract_id or as_id(table.name), table) for table in tables]
        texts = [
            (output / f"{as_id(name)}.odcs.yaml", contract_text(name, [draft], origin, warehouse))
            for name, draft in named
        ]
    else:
        name = contract_id or id_for(tables)
        text = contract_text(name, tables, origin, warehouse)
        if output is None:
            sys.stdout.buffer.write(text.encode())
            return
        texts = [(output, text)]
    _write(texts, force=force)
    print(f"Drafted {counted(len(tables), 'table')} into {output}. Next: `contract test`.", file=sys.stderr)


def _read(sources: list[str]) -> dict[str, bytes]:
    paths = []
    for source in map(Path, sources):
        paths += [
            path
            for path in (sorted(source.rglob("*.y*ml")) if source.is_dir() else [source])
            if not any(part in SKIPPED_FOLDERS or part[0] == "." for part in path.relative_to(source).parts)
        ]
    try:
        return {str(path): path.read_bytes() for path in paths}
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None


def _inspect(
    tables: list[str], name: str | None, config: Path | None, *, scan: bool
) -> tuple[str, list["TableDraft"]]:
    from collector.app import read_config
    from monitors.contracts.importers.table import draft_from_table

    warehouses = read_config(config).warehouses
    name = name or (next(iter(warehouses)) if len(warehouses) == 1 else "")
    if name not in warehouses:
        choices = ", ".join(warehouses) or "it has none, so add one under `warehouses`"
        raise InputError(f"To read {tables[0]}, give --warehouse one of the config's warehouses: {choices}.")
    return name, [draft_from_table(table, name, warehouses[name], clock.now(), scan=scan) for table in tables]


def _write(texts: list[tuple[Path, str]], *, force: bool) -> None:
    paths = [path for path, _ in texts]
    for path in paths:
        if paths.count(path) > 1:
            raise InputError(f"Two tables would be written to {path}. Import them one at a time, with --id.")
        if path.exists() and not force:
            raise InputError(f"{path} exists, so nothing was written. Replace it with --force.")
    for path, text in texts:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. Check --output.") from None
