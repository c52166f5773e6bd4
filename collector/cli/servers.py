"""Commands about running servers."""

from typing import Annotated

import typer

from collector.cli.options import DEFAULT_DB, AsJson, ConfigFile, Db, Url
from collector.cli.sources import remote


def servers(as_json: AsJson = False, url: Url = None, db: Db = DEFAULT_DB, config: ConfigFile = None) -> None:
    """List the servers that are alive on the store, and the work that each holds."""
    from collector.cli.output import print_json, say
    from collector.replicas import ServerList, list_servers
    from lineage.instants import format_instant
    from sql.store import open_store

    answer = remote(url).get("servers", ServerList) if url else list_servers(open_store(db))
    if as_json:
        return print_json(answer)
    for each in answer.servers:
        since = (
            f", config {each.config} since {format_instant(each.configured_at)}" if each.configured_at else ""
        )
        say((each.name, "bold"), f"  role {each.role}{since}")
        for work in each.holds:
            say(f"  {work}")
    if not any(each.holds for each in answer.servers):
        say(("Nothing monitors this store, so no alert is sent.", "yellow"))
    return None


def reload(
    url: Annotated[
        str,
        typer.Option(envvar="HOPWATCH_URL", metavar="URL", help="The server, with HOPWATCH_TOKEN if set."),
    ] = "http://127.0.0.1:5000",
    as_json: AsJson = False,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Make a running server read its own config file again. On an error it keeps the old config."""
    from collector.cli.output import print_json, say
    from collector.reloading import Reloaded

    answer = remote(url).post("reload", Reloaded, {})
    return (
        print_json(answer)
        if as_json
        else say(f"Reloaded. Changed: {', '.join(answer.changed) or 'nothing'}.")
    )
