"""The command that applies retention now."""

from typing import Annotated

import typer

from collector.cli.options import DEFAULT_DB, AsJson, ConfigFile, OwnDb
from collector.interpreter import settle_imports
from lineage.text import counted
from sql.errors import InputError


def prune(
    keep: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="How long to keep events. Default: retention.events."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would be deleted.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Go ahead with a config that is not the server's.")
    ] = False,
    as_json: AsJson = False,
    db: OwnDb = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Delete what is past its retention limit, except what a verdict rests on."""
    from pydantic import ValidationError

    from collector import clock
    from collector.cli.output import print_json
    from collector.config_file import config_path, read_config
    from collector.installation import Installation
    from collector.replicas import differing_sections
    from monitors.retention import passes
    from monitors.retention.config import RetentionConfig
    from monitors.validation.wording import reason_of
    from sql.store import open_store

    settle_imports()
    loaded, store = read_config(config), open_store(db)
    # Before the installation is made, which records the config's schedules in the store.
    if not force and (sections := differing_sections(store, loaded)):
        path = config_path(config)
        ours = f"The config {path}" if path else "No config was given, and the default one"
        raise InputError(
            f"{ours} differs from the server's in {', '.join(sections)}, so nothing was deleted: it could "
            "take runs that the server's verdicts rest on.\n"
            "Pass the server's file with --config. If you have changed that file, run `hopwatch reload` or "
            "start the server with it first, or pass --force."
        )
    site = Installation(store, loaded)
    try:
        limits = RetentionConfig.model_validate(
            dict(site.config.retention) | ({"events": keep} if keep else {})
        )
    except ValidationError as error:
        raise InputError(f"--keep: {reason_of(error.errors()[0])}") from None
    if limits.every is None:
        raise InputError("No limit is set. Pass --keep 90d, or add a `retention` section to the config.")
    deleted = passes.prune(site.store, site.settings, site.monitors, limits, clock.now(), dry_run=dry_run)
    if as_json:
        return print_json(deleted)
    counts = [counted(getattr(deleted, kind), kind[:-1].replace("_", " ")) for kind, limit in limits if limit]
    print(f"{'Would delete' if dry_run else 'Deleted'} {', '.join(counts)}.")
    if deleted.events_kept:
        print(f"Kept {counted(deleted.events_kept, 'older event')} that verdicts or the graph rest on.")
    return None
