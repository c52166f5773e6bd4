"""Commands about running servers."""

from typing import TYPE_CHECKING, Annotated

import typer

from collector.cli.options import DEFAULT_DB, DEFAULT_URL, AsJson, ConfigFile, Db
from collector.cli.sources import Source, with_source
from lineage.timestamps import format_timestamp

if TYPE_CHECKING:
    from collector.replicas import ServerList


@with_source
def servers(source: Source) -> None:
    """List the servers that are alive on the store, and the work that each holds."""
    from collector.replicas import ServerList, list_servers
    from sql.store import open_store

    answer = source.remote.get("servers", ServerList) if source.url else list_servers(open_store(source.db))
    source.show(answer, _print)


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
    from collector.reloading import Reloaded

    source = Source(as_json, url)
    answer = source.remote.post("reload", Reloaded, {})
    source.confirm(answer, f"Reloaded. Changed: {', '.join(answer.changed) or 'nothing'}.")


def _print(answer: "ServerList") -> None:
    from collector.cli.output import say

    for each in answer.servers:
        since = each.configured_at and f", config {each.config} since {format_timestamp(each.configured_at)}"
        say((each.name, "bold"), f"  role {each.role}{since or ''}")
        for work in each.holds:
            say(f"  {work}")
    if not any(each.holds for each in answer.servers):
        say(("Nothing monitors this store, so no alert is sent.", "yellow"))
