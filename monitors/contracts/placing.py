"""Which warehouse a contract is about, and which schema in it."""

from collections.abc import Mapping
from pathlib import PurePath

from monitors.contracts.contract import Contract, Node, entries
from monitors.warehouses.registry import ENGINES, WarehouseConfig
from sql.errors import InputError


def warehouse_of(contract: Contract, warehouses: Mapping[str, WarehouseConfig], asked: str | None) -> str:
    known = ", ".join(warehouses) or "none; add a warehouses section to the config"
    if named := asked or contract.custom.get("warehouse"):
        if str(named) not in warehouses:
            raise InputError(f"No warehouse is named {named!r} (known: {known}).")
        return str(named)
    servers = [each for _, each in entries(contract.document, "servers")]
    by_name = [name for name in warehouses if any(each.get("server") == name for each in servers)]
    by_address = [
        name for name, config in warehouses.items() if any(_is_at(each, config) for each in servers)
    ]
    candidates = by_name or by_address or list(warehouses)
    if len(candidates) != 1:
        raise InputError(
            f"The contract {contract.id} does not say which warehouse holds its tables (known: {known}). "
            "Give it the custom property `warehouse`, or name one where it is run."
        )
    return candidates[0]


def schema_of(contract: Contract, name: str, config: WarehouseConfig) -> str | None:
    """That of the server which is this warehouse, or else the one that all servers of its kind share."""
    servers = [each for _, each in entries(contract.document, "servers")]
    fitting = (
        [each for each in servers if each.get("server") == name]
        or [each for each in servers if _is_at(each, config)]
        or [each for each in servers if _is_kind(each, config)]
    )
    schemas = {str(each.get("schema") or each.get("dataset") or "") for each in fitting}
    if len(schemas) > 1:
        raise InputError(
            f"The servers of the contract {contract.id} differ in their schema. "
            f"Name the one that is meant `server: {name}`, like the warehouse."
        )
    return next(iter(schemas), None) or None


def _is_kind(server: Node, config: WarehouseConfig) -> bool:
    return ENGINES.get(str(server.get("type"))) is type(config.engine)


def _is_at(server: Node, config: WarehouseConfig) -> bool:
    url = config.engine.url
    database = str(server.get("database") or server.get("catalog") or "")
    if not _is_kind(server, config):
        return False
    if url.host is None:
        return PurePath(database).name == PurePath(url.database or "").name
    host = str(server.get("host") or server.get("account") or server.get("project"))
    port = url.port or config.engine.default_port
    return (
        host.lower() == url.host.lower()
        and (port is None or str(server.get("port", port)) == str(port))
        and database.lower() in ("", (url.database or database).split("/")[0].lower())
    )
