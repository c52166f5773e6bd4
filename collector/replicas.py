"""The servers on a store, and what tells one's config from another's."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, SecretStr
from sqlalchemy import Connection, delete, select

from collector.app import App
from collector.roles import ServerRole
from lineage.names import key_of
from monitors.config.sections import Config
from sql.errors import InputError
from sql.members import Duty, living
from sql.schema.serving import leases, served_config
from sql.store import Store, create_private
from sql.upserts import replace_rows

# These differ between replicas of one deployment, or have no bearing on monitoring.
OWN_SECTIONS = ("public_url", "allowed_hosts", "access")
# These have none on what is pruned, and `serve --webhook` adds to one.
SENDING_SECTIONS = ("alerts", "openlineage", "kafka")


@dataclass(frozen=True)
class Server:
    name: str
    role: ServerRole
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
    for name in sorted({member.server for member in members}):
        duties = {member.duty: member for member in members if member.server == name}
        if child := duties.get(Duty.MONITORS):
            role = ServerRole.ALL if Duty.INGEST in duties else ServerRole.MONITORS
            holds = [lease.name for lease in held if lease.holder == child.id]
            servers.append(Server(name, role, f"{child.config_key % 2**32:08x}", child.configured_at, holds))
        else:
            role = ServerRole.INGEST if Duty.INGEST in duties else ServerRole.MONITORS
            servers.append(Server(name, role, None, None, []))
    return ServerList(servers)


def config_key(app: App) -> int:
    """Covers the release and the folder of contracts too, which a deploy changes in the same way."""
    sections = {name: value for name, value in app.declared if name not in OWN_SECTIONS}
    versions = (entry.version for entry in app.catalog.entries.values())
    files = sorted(contract.text for contract in versions if contract and contract.origin == "folder")
    return key_of(version("hopwatch"), json.dumps(_plain(sections), sort_keys=True), *files)


def record_config(connection: Connection, config: Config) -> None:
    keys = _section_keys(config)
    replace_rows(
        connection, served_config, [{"section": name, "section_key": key} for name, key in keys.items()]
    )
    connection.execute(delete(served_config).where(served_config.c.section.not_in(keys)))


def differing_sections(store: Store, config: Config) -> list[str]:
    """From the config that a server last monitored by. There are none if no server ever has."""
    with store.read() as connection:
        served = {row.section: row.section_key for row in connection.execute(select(served_config))}
    return [name for name, key in _section_keys(config).items() if served.get(name, key) != key]


def _section_keys(config: Config) -> dict[str, int]:
    """Without secrets and full paths, so that neither a new password nor another machine is a difference."""
    sections = {name: value for name, value in config if name not in (*OWN_SECTIONS, *SENDING_SECTIONS)}
    # A warehouse's address is a secret, and yet it decides what its tables are called.
    names = [
        config.warehouses[dataset.warehouse].dataset_name(dataset.table)
        for dataset in config.datasets
        if dataset.warehouse
    ]
    sections["warehouses"] = config.warehouses, names
    return {
        name: key_of(json.dumps(_plain(value, portable=True), sort_keys=True))
        for name, value in sections.items()
    }


def _plain(value: object, *, portable: bool = False) -> object:
    plain = partial(_plain, portable=portable)
    if isinstance(value, SecretStr):
        return "" if portable else value.get_secret_value()
    if isinstance(value, Path) and portable:
        return value.name
    if isinstance(value, BaseModel):
        return {name: plain(getattr(value, name)) for name in type(value).model_fields}
    if isinstance(value, Mapping):
        return {str(key): plain(member) for key, member in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    return [plain(item) for item in value] if isinstance(value, list | tuple) else str(value)


@contextmanager
def sole_server(store: Store, refusal: str) -> Iterator[None]:
    """The OS frees the lock when its process dies, so a killed server can be restarted at once."""
    if store.path is None:
        yield
        return
    path = Path(f"{store.path.resolve()}.lock")
    create_private(path)
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"A server is running on {store.path}. {refusal}") from None
    try:
        yield
    finally:
        lock.release()
