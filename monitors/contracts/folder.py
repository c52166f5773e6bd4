"""Finds the contract files in a folder, and remembers each as it last worked."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection, delete, select

from lineage.names import key_of
from lineage.text import storable
from sql.schema.records import contract_files
from sql.store import Store
from sql.upserts import insert_new

SUFFIXES = (".yaml", ".yml", ".json")
_NUMBERED = re.compile(r"(.+)\.v([0-9]{1,9})(?:\.odcs)?\.(?:ya?ml|json)", re.DOTALL)


@dataclass(frozen=True)
class ContractFile:
    # Within the folder.
    path: str
    stamp: tuple[int, ...] = ()

    @property
    def version(self) -> int | None:
        match = _NUMBERED.fullmatch(self.path)
        return int(match[2]) if match else None

    @property
    def family(self) -> str:
        """What the versions of one contract share: `orders/orders` for `orders/orders.v3.yaml`."""
        match = _NUMBERED.fullmatch(self.path)
        return storable(match[1] if match else self.path)

    @property
    def stem(self) -> str:
        name = self.family.rpartition("/")[2]
        return name if self.version is not None else name.rpartition(".")[0].removesuffix(".odcs")


@dataclass(frozen=True)
class Listing:
    """Two are equal unless a file has changed."""

    # Each newest first.
    families: dict[str, list[ContractFile]] = field(default_factory=dict)
    # Why some or all of the folder could not be listed.
    error: str | None = None


@dataclass(frozen=True)
class LastGood:
    path: str
    text: str


def list_folder(folder: Path | None) -> Listing:
    if folder is None:
        return Listing()
    errors: list[OSError] = []
    files, visited = [], set()
    for parent, folders, names in os.walk(folder, onerror=errors.append, followlinks=True):
        is_repeat = (real := os.path.realpath(parent)) in visited
        visited.add(real)
        # Hidden folders include .git, and the second copy that Kubernetes keeps of a mounted ConfigMap.
        folders[:] = [] if is_repeat else sorted(inner for inner in folders if not inner.startswith("."))
        for name in () if is_repeat else names:
            if name.lower().endswith(SUFFIXES) and not name.startswith("."):
                path = Path(parent, name)
                files.append(ContractFile(path.relative_to(folder).as_posix(), _stamp(path)))
    families: dict[str, list[ContractFile]] = {}
    for file in sorted(files, key=lambda file: (file.family, -(file.version or 0), file.path)):
        families.setdefault(file.family, []).append(file)
    problem = f"Cannot list {errors[0].filename}: {errors[0].strerror}." if errors else None
    return Listing(families, problem and f"{problem} Restore it, or change contracts.folder in the config.")


def recall_files(connection: Connection, folder: Path) -> dict[str, LastGood]:
    rows = connection.execute(select(contract_files).where(contract_files.c.folder_key == _key(folder)))
    return {row.family: LastGood(row.path, row.body) for row in rows}


def remember_files(
    store: Store, folder: Path, before: Mapping[str, LastGood], after: Mapping[str, LastGood]
) -> None:
    changed = sorted(name for name in {*before, *after} if before.get(name) != after.get(name))
    if not changed:
        return
    key, row = _key(folder), contract_files.c
    with store.write() as connection:
        for family in changed:
            connection.execute(delete(contract_files).where(row.folder_key == key, row.family == family))
            if good := after.get(family):
                kept = {"path": storable(good.path), "body": storable(good.text)}
                insert_new(connection, contract_files, [{"folder_key": key, "family": family} | kept])


def _key(folder: Path) -> int:
    return key_of(storable(str(folder.absolute())))


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
