"""Commands that write a first config, and check one."""

import os
from typing import Annotated

import typer

from collector.cli.options import DEFAULT_DB, ConfigFile, Db
from lineage.text import counted
from sql.errors import InputError


def init(
    url: Annotated[
        str | None,
        typer.Argument(metavar="[URL]", help="The warehouse. Default: the variable of --from-env."),
    ] = None,
    variable: Annotated[
        str, typer.Option("--from-env", metavar="NAME", help="The variable that holds the warehouse's URL.")
    ] = "WAREHOUSE_URL",
    limit: Annotated[int, typer.Option(min=0, help="How many tables to suggest checks for.")] = 20,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    config: ConfigFile = None,
    db: Annotated[str | None, typer.Option("--db", hidden=True)] = None,
) -> None:
    """Inspect a warehouse and write a commented starter config."""
    from collector import clock
    from collector.cli.output import say
    from collector.config_file import DEFAULT_CONFIG
    from monitors.starter.inspection import inspect, warehouse_at
    from monitors.starter.text import has_secret, starter_config

    path = config or DEFAULT_CONFIG
    if path.exists() and not force:
        raise InputError(f"{path} exists. Name another file with --config, or replace it with --force.")
    if not (variable.isascii() and variable.isidentifier()):
        raise InputError("--from-env takes the name of a variable, such as WAREHOUSE_URL, not its value.")
    if not (address := url or os.environ.get(variable)):
        raise InputError(f"Give the warehouse's URL, or export it as {variable}.")
    warehouse = warehouse_at(address)
    found = inspect(warehouse, limit, clock.now())
    text = starter_config(warehouse, found, variable, is_from_variable=not url)
    try:
        with path.open("w" if force else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check --config.") from None
    checked = sum(each.max_age_days is not None for each in found.suggestions)
    if warehouse.engine.is_metered:
        say(f"Wrote {path}: it declares daily checks on {counted(checked, 'table')}.")
        say("Watching is off in it, because this warehouse bills for reading its catalog.")
    else:
        watched = counted(len(found.tables), "table")
        say(f"Wrote {path}: it watches {watched}, and declares checks on {checked}.")
    if url and has_secret(warehouse.engine.url):
        say(f"The password is not in the file. Export the whole URL as {variable}.")
    elif url and os.environ.get(variable, url) != url:
        say(f"{variable} holds another URL, which overrides this one. Unset it, or use --from-env.")
    say("Read it, then run `hopwatch check` and `hopwatch serve`.")


def validate(db: Db = DEFAULT_DB, config: ConfigFile = None) -> None:
    """Check the config file and its folder of contracts, without touching the store or any warehouse."""
    from collector.cli.output import say
    from collector.config_file import config_path, read_config
    from monitors.checks.cost import queries_per_day
    from monitors.config.wiring import lineage_settings, monitors_of, objectives_of
    from monitors.contracts.loading import load_catalog
    from monitors.slos.review import cautions

    declared, path = read_config(config), config_path(config)
    catalog = load_catalog(None, declared)
    if catalog.problems:
        raise InputError("\n".join(each.message for each in catalog.problems))
    loaded = catalog.applied_to(declared)
    counts = [
        counted(len(loaded.jobs), "job"),
        counted(len(declared.datasets), "dataset"),
        *([counted(len(catalog.entries), "contract")] if declared.contracts.folder else []),
        counted(len(monitors_of(loaded)), "check"),
        counted(len(loaded.alerts.routes), "alert route"),
    ]
    say(
        f"{path} is valid: {', '.join(counts)}."
        if path
        else "There is no hopwatch.yaml here, and none is needed."
    )
    for caution in cautions(objectives_of(loaded, lineage_settings(loaded))):
        say(("Note: ", "yellow"), caution)
    for name, count in queries_per_day(monitors_of(loaded)).items():
        say(f"{name}: about {count.daily:,.0f} queries a day{_after_writes(count.per_write)}.")
        lookups = f"{count.lookups_daily:,.0f} catalog queries a day for checks"
        say(f"{name}: also about {lookups}{_after_writes(count.lookups_per_write)}.")
    for name, warehouse in loaded.warehouses.items():
        engine = warehouse.engine
        if (watch := warehouse.watch).is_on:
            when = "however many there are" if watch.tables else "once lineage names any"
            reads = watch.reads_per_day * engine.catalog_queries
            billed = " Each is billed, or keeps the warehouse awake." * engine.is_metered
            say(f"{name}: {reads:,.0f} catalog queries a day for watched tables, {when}.{billed}")
        elif engine.is_metered:
            say(f"{name}: no table is watched. Here that costs money, so it takes a `watch` entry.")


def _after_writes(count: int) -> str:
    return f", and {count:,} per round of writes" if count else ""
