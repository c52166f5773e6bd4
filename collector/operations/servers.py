"""Operations on the servers themselves. They work whatever state the caller's own config is in."""

from collections.abc import Callable
from dataclasses import dataclass

from collector.operations.registry import operation
from collector.reload import Reloaded
from collector.replicas import ServerList, list_servers
from sql.store import Store


@dataclass(frozen=True)
class Servers:
    store: Store

    @operation("GET", "/servers")
    def servers(self) -> ServerList:
        """The servers that are alive on this store, and the work that each holds."""
        return list_servers(self.store)


@dataclass(frozen=True)
class RunningServer:
    reload_config: Callable[[], Reloaded]

    @operation("POST", "/reload")
    def reload(self) -> Reloaded:
        """Reads this server's config file again, as SIGHUP does. On an error the old config stays."""
        return self.reload_config()
