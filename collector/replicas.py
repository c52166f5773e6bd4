"""The servers on a store, and what tells one's config from another's."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version

from pydantic import BaseModel, SecretStr
from sqlalchemy import select

from collector.installation import Installation
from collector.roles import Role
from lineage.names import key_of
from sql.members import Duty, living
from sql.schema.replicas import leases
from sql.store import Store

# These differ between replicas of one deployment, or have no bearing on monitoring.
OWN_SECTIONS = ("public_url", "allowed_hosts", "access")


@dataclass(frozen=True)
class Server:
    name: str
    role: Role
    # Null where nothing monitors. Equal on servers that monitor by one config.
    config: str | None
    configured_at: datetime | None
    holds: list[str]


@dataclass(frozen=True)
class ServerList:
    servers: list[Server]


def list_servers(store: Store) -> ServerList:
    with store.read() as connection:
        members, held = living(connection), connection.execute(select(leases).order_by(leases.c.name)).all()
    servers = []
    for name in sorted({each.server for each in members}):
        duties = {each.duty: each for each in members if each.server == name}
        if child := duties.get(Duty.MONITORS):
            role = Role.ALL if Duty.INGEST in duties else Role.MONITORS
            holds = [each.name for each in held if each.holder == child.id]
            servers.append(Server(name, role, f"{child.config_key % 2**32:08x}", child.configured_at, holds))
        else:
            role = Role.INGEST if Duty.INGEST in duties else Role.MONITORS
            servers.append(Server(name, role, None, None, []))
    return ServerList(servers)


def config_key(site: Installation) -> int:
    """Covers the release and the folder of contracts too, which a deploy changes in the same way."""
    sections = {name: value for name, value in site.declared if name not in OWN_SECTIONS}
    versions = (each.version for each in site.catalog.entries.values())
    files = sorted(each.text for each in versions if each and each.origin == "folder")
    return key_of(version("hopwatch"), json.dumps(_plain(sections), sort_keys=True), *files)


def _plain(value: object) -> object:
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    if isinstance(value, BaseModel):
        return {name: _plain(getattr(value, name)) for name in type(value).model_fields}
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else str(value)
