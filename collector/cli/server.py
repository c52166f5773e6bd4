"""Commands that write and check a config, start a server, and ask about running ones."""

import os
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from collector import clock
from collector.auth.policy import check_exposure, check_sign_in, is_loopback
from collector.cli.options import DEFAULT_DB, DEFAULT_URL, AsJson, ConfigFile, Db
from collector.cli.output import say
from collector.cli.source import Source, with_source
from collector.roles import ServerRole
from collector.server.logs import LogFormat, LogLevel, configure_logging
from collector.server.startup import Signals, address_of, listen
from lineage.text import counted
from lineage.timestamps import format_timestamp
from sql.errors import InputError

if TYPE_CHECKING:
    from collector.replicas import ServerList

Port = Annotated[int, typer.Option(min=0, max=65535, envvar="HOPWATCH_PORT")]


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
    db: Db = DEFAULT_DB,
) -> None:
    """Inspect a warehouse and the events so far, and write a commented starter config."""
    from collector.app import DEFAULT_CONFIG
    from monitors.init import has_secret, inspect, starter_config, usual_times_in, warehouse_at

    path = config or DEFAULT_CONFIG
    if path.exists() and not force:
        raise InputError(f"{path} exists. Name another file with --config, or replace it with --force.")
    if not (variable.isascii() and variable.isidentifier()):
        raise InputError("--from-env takes the name of a variable, such as WAREHOUSE_URL, not its value.")
    if not (address := url or os.environ.get(variable)):
        raise InputError(f"Give the warehouse's URL, or export it as {variable}.")
    warehouse = warehouse_at(address)
    found = inspect(warehouse, limit, clock.now())
    text = starter_config(
        warehouse, found, variable, usual_times_in(db, limit, clock.now()), is_from_variable=not url
    )
    try:
        with path.open("w" if force else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check --config.") from None
    checked = sum(suggestion.max_age_days is not None for suggestion in found.suggestions)
    if cost := warehouse.engine.cost_of_watching:
        say(f"Wrote {path}: it declares checks on {counted(checked, 'table')}.")
        say(f"Watching is off in it, because {cost}.")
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
    from collector.app import config_path, read_config
    from monitors.checks.scheduling import queries_per_day
    from monitors.config.settings import lineage_settings, monitors_of, objectives_of
    from monitors.contracts.catalog import load_catalog
    from monitors.slos.review import cautions

    declared, path = read_config(config), config_path(config)
    catalog = load_catalog(None, declared)
    if catalog.problems:
        raise InputError("\n".join(problem.message for problem in catalog.problems))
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
        elif cost := engine.cost_of_watching:
            say(f"{name}: no table is watched without a `watch` entry, because {cost}.")


def serve(
    host: Annotated[
        str, typer.Option(envvar="HOPWATCH_HOST", help="Beyond loopback, a token is needed.")
    ] = "127.0.0.1",
    port: Port = 5000,
    role: Annotated[
        ServerRole,
        typer.Option(
            envvar="HOPWATCH_ROLE", case_sensitive=False, help="On PostgreSQL, replicas may split the work."
        ),
    ] = ServerRole.ALL,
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
    """Collect events, monitor schedules and tables, and send alerts."""
    signals = Signals()
    configure_logging(log_level.number, log_format)
    token = os.environ.get("HOPWATCH_TOKEN", "").strip() or None
    with ExitStack() as held:
        # Senders give up on a closed port within seconds, but wait at an open one while we load.
        is_allowed = token or allow_unauthenticated or is_loopback(host)
        early = held.enter_context(listen(host, port)) if is_allowed else None

        from collector.app import App, config_path, read_config, reread_config
        from collector.auth.tokens import list_tokens
        from collector.replicas import sole_server
        from collector.server import main as server
        from collector.server.main import await_store
        from monitors.config.settings import with_defaults

        path = config_path(config)
        loaded = read_config(path)
        store = await_store(db)
        has_tokens = bool(token or loaded.access.tokens or list_tokens(store))
        check_exposure(host, has_tokens=has_tokens, allow_open=allow_unauthenticated)
        check_sign_in(is_offered=any(instance.sign_in for instance in loaded.airflow), has_tokens=has_tokens)
        held.enter_context(sole_server(store, "Stop it first: a SQLite file has one server."))
        listener = early or held.enter_context(listen(host, port))
        address = address_of(listener)
        app = App(store, with_defaults(loaded, address, webhook))
        server.log_start(app, address, role)
        running = server.build_server(
            app, listener, token, role, lambda: with_defaults(reread_config(path), address, webhook)
        )
        signals.reload_with(running.reloader.reload_in_background)
        running.run(sockets=[listener])


def demo(
    once: Annotated[bool, typer.Option("--once", help="Exit after printing the traces.")] = False,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Default: 5000, or any free port.")
    ] = None,
    db: Annotated[str | None, typer.Option("--db", hidden=True)] = None,
    config: Annotated[str | None, typer.Option("--config", hidden=True)] = None,
) -> None:
    """Show a failed load, a missed DAG run and a stale table, on a scratch store."""
    from collector.cli.demo import run_demo

    if db or config:
        typer.echo("The demo uses a scratch store and config of its own, and leaves yours alone.", err=True)
    run_demo(port, once=once)


@with_source
def servers(source: Source) -> None:
    """List the servers that are alive on the store, and the work that each holds."""
    from collector.operations.servers import Servers

    source.show(source.call(Servers.servers), _print_servers)


def reload(
    url: Annotated[
        str,
        typer.Option(envvar="HOPWATCH_URL", metavar="URL", help="The server, with HOPWATCH_TOKEN if set."),
    ] = DEFAULT_URL,
    as_json: AsJson = False,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Make a running server read its own config file again. On an error it keeps the old config."""
    from collector.operations.servers import RunningServer

    source = Source(as_json, url)
    answer = source.remote.call(RunningServer.reload)
    source.confirm(answer, f"Reloaded. Changed: {', '.join(answer.changed) or 'nothing'}.")


def _after_writes(count: int) -> str:
    return f", and {count:,} per round of writes" if count else ""


def _print_servers(answer: "ServerList") -> None:

    for server in answer.servers:
        since = (
            server.configured_at
            and f", config {server.config} since {format_timestamp(server.configured_at)}"
        )
        say((server.name, "bold"), f"  role {server.role}{since or ''}")
        for work in server.holds:
            say(f"  {work}")
    if not any(server.holds for server in answer.servers):
        say(("Nothing monitors this store, so no alert is sent.", "yellow"))
