"""Commands that start the server."""

import os
from contextlib import ExitStack
from typing import Annotated

import typer

from collector.cli.options import DEFAULT_DB, ConfigFile, Db
from collector.listening import address_of, check_exposure, is_loopback, listen
from collector.logs import LogFormat, LogLevel, configure_logging
from collector.roles import Role
from collector.signals import Signals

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
    configure_logging(log_level.number, log_format)
    token = os.environ.get("HOPWATCH_TOKEN", "").strip() or None
    with ExitStack() as held:
        # Senders give up on a closed port within seconds, but wait at an open one while we load.
        is_allowed = token or allow_unauthenticated or is_loopback(host)
        early = held.enter_context(listen(host, port)) if is_allowed else None

        from collector import server
        from collector.config_file import config_path, read_config, reread_config
        from collector.installation import Installation
        from collector.store_claims import await_store, sole_server
        from collector.tokens.records import list_tokens
        from monitors.config.wiring import with_defaults

        path = config_path(config)
        loaded = read_config(path)
        store = await_store(db)
        has_tokens = bool(token or loaded.access.tokens or list_tokens(store))
        check_exposure(host, has_tokens=has_tokens, allow_open=allow_unauthenticated)
        held.enter_context(sole_server(store, "Stop it first: a SQLite file has one server."))
        listener = early or held.enter_context(listen(host, port))
        address = address_of(listener)
        installation = Installation(store, with_defaults(loaded, address, webhook))
        server.log_start(installation, address, role)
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
