"""Commands that start the server, or check that it could start."""

import logging
import os
from typing import Annotated

import typer

from collector.cli.options import DEFAULT_DB, ConfigFile, Db
from collector.logs import LogFormat, LogLevel, configure_logging
from collector.roles import Role
from collector.signals import Signals
from lineage.text import counted

Port = Annotated[int, typer.Option(min=0, max=65535, envvar="HOPWATCH_PORT")]


def serve(
    host: Annotated[
        str, typer.Option(envvar="HOPWATCH_HOST", help="Beyond loopback, a token is needed.")
    ] = "127.0.0.1",
    port: Port = 5000,
    role: Annotated[
        Role,
        typer.Option(
            envvar="HOPWATCH_ROLE", case_sensitive=False, help="On PostgreSQL, replicas may split the work."
        ),
    ] = Role.ALL,
    webhook: Annotated[
        str | None,
        typer.Option(envvar="HOPWATCH_WEBHOOK", metavar="URL", help="Send every alert here, with no config."),
    ] = None,
    allow_unauthenticated: Annotated[
        bool,
        typer.Option(
            "--allow-unauthenticated",
            envvar="HOPWATCH_ALLOW_UNAUTHENTICATED",
            help="Listen beyond loopback without a token.",
        ),
    ] = False,
    log_format: Annotated[
        LogFormat, typer.Option(envvar="HOPWATCH_LOG_FORMAT", case_sensitive=False)
    ] = LogFormat.TEXT,
    log_level: Annotated[
        LogLevel, typer.Option(envvar="HOPWATCH_LOG_LEVEL", case_sensitive=False)
    ] = LogLevel.INFO,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Collect events, watch schedules and tables, and send alerts."""
    signals = Signals()
    from collector import server
    from collector.installation import Installation, config_path, read_config, reread_config
    from collector.tokens.records import list_tokens
    from monitors.config.wiring import with_defaults
    from sql.store import open_store

    token = os.environ.get("HOPWATCH_TOKEN", "").strip() or None
    configure_logging(log_level.number, log_format)
    path = config_path(config)
    loaded = read_config(path)
    store = open_store(db)
    has_tokens = bool(token or loaded.access.tokens or list_tokens(store))
    server.check_exposure(host, has_tokens=has_tokens, allow_open=allow_unauthenticated)
    with (
        server.sole_server(store, "Stop it first: a SQLite file has one server."),
        server.listen(host, port) as listener,
    ):
        address = server.address_of(listener)
        installation = Installation(store, with_defaults(loaded, address, webhook))
        logger = logging.getLogger(__name__)
        advice = "Point OPENLINEAGE_URL here." if role.ingests else "This role takes no events."
        logger.info("Listening on %s, storing in %s. %s", address, store, advice)
        if store.path and role is not Role.ALL:
            lost = "no alert is sent" if role.ingests else "only `hopwatch ingest` adds events"
            logger.warning("A SQLite file has one server, so with the role `%s` %s.", role, lost)
        if role.monitors and not installation.config.alerts.routes:
            logger.info("Incidents go only to this log. Pass --webhook, or add alerts.routes to the config.")
        running = server.build_server(
            installation, listener, token, role, lambda: with_defaults(reread_config(path), address, webhook)
        )
        signals.reload_with(running.shared.reloader.reload_in_background)
        running.run(sockets=[listener])


def demo(
    once: Annotated[bool, typer.Option("--once", help="Exit after printing the traces.")] = False,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Default: 5000, or any free port.")
    ] = None,
    db: Annotated[str | None, typer.Option("--db", hidden=True)] = None,
    config: Annotated[str | None, typer.Option("--config", hidden=True)] = None,
) -> None:
    """Show a failed load, a silent DAG and a stale table, on a scratch store."""
    from collector.demo.show import run_demo

    if db or config:
        typer.echo("The demo uses a scratch store and config of its own, and leaves yours alone.", err=True)
    run_demo(port, once=once)


def validate(db: Db = DEFAULT_DB, config: ConfigFile = None) -> None:
    """Check the config file and its folder of contracts, without touching the store or any warehouse."""
    from collector.cli.output import say
    from collector.installation import config_path, read_config
    from monitors.checks.cost import queries_per_day
    from monitors.config.wiring import lineage_settings, monitors_of, objectives_of
    from monitors.contracts.loading import load_catalog
    from monitors.slos.review import cautions
    from sql.errors import InputError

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
        after_writes = f", and {count.per_write:,} per round of writes" if count.per_write else ""
        say(f"{name}: about {count.daily:,.0f} queries a day{after_writes}.")
    for name, warehouse in loaded.warehouses.items():
        if (watch := warehouse.watch).is_on:
            when = "however many there are" if watch.tables else "once lineage names any"
            say(f"{name}: {watch.reads_per_day:,.0f} catalog reads a day for watched tables, {when}.")
