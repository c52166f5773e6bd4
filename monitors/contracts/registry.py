"""Versions of contracts, and the registry that keeps them in the store, numbered and never changed."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import Connection, exc, func, insert, select

from lineage.text import storable
from monitors.contracts.lint import read_valid_contract
from sql.errors import ConflictError, InputError
from sql.schema.records import contract_retirements, contract_versions
from sql.store import Store
from sql.upserts import insert_new

Origin = Literal["folder", "registry", "unsaved"]

_PIN = re.compile(r"(.+)@v?([0-9]{1,9})", re.DOTALL)

LONGEST_ID = 200

_version, _retirement = contract_versions.c, contract_retirements.c
_ALL = select(
    contract_versions, _retirement.retired_at, _retirement.retired_by, _retirement.note.label("because")
).outerjoin(
    contract_retirements,
    (_retirement.contract_id == _version.contract_id) & (_retirement.version == _version.version),
)
_HEADS = (
    select(_version.contract_id, func.max(_version.version).label("version"))
    .group_by(_version.contract_id)
    .subquery()
)
_NEWEST = _ALL.join(
    _HEADS, (_HEADS.c.contract_id == _version.contract_id) & (_HEADS.c.version == _version.version)
)
_REVISION = select(
    select(func.count()).select_from(contract_versions).scalar_subquery()
    + select(func.count()).select_from(contract_retirements).scalar_subquery()
)


@dataclass(frozen=True)
class ContractVersion:
    id: str
    # Null for a file whose name has no number.
    version: int | None
    origin: Origin
    # The file's path, or the pin.
    source: str
    text: str
    saved_at: datetime | None = None
    saved_by: str | None = None
    note: str | None = None
    retired_at: datetime | None = None
    retired_by: str | None = None
    retired_because: str | None = None

    @property
    def ref(self) -> str:
        return pin(self.id, self.version)


@dataclass(frozen=True)
class VersionList:
    versions: list[ContractVersion]


@dataclass(frozen=True)
class Saved:
    contract: ContractVersion
    # False if the newest version already had this text.
    created: bool


def pin(contract_id: str, version: int | None) -> str:
    return contract_id if version is None else f"{contract_id}@v{version}"


def split_pin(ref: str) -> tuple[str, int | None]:
    match = _PIN.fullmatch(ref)
    return (match[1], int(match[2])) if match else (ref, None)


def revision(connection: Connection) -> int:
    """Grows with every change, in whatever order writers commit."""
    return connection.scalar(_REVISION) or 0


def newest_versions(connection: Connection) -> list[ContractVersion]:
    return sorted(map(_read, connection.execute(_NEWEST)), key=lambda version: version.id)


def versions_of(connection: Connection, contract_id: str, limit: int | None = None) -> list[ContractVersion]:
    """Newest first."""
    query = _ALL.where(_version.contract_id == storable(contract_id)).order_by(_version.version.desc())
    return [_read(row) for row in connection.execute(query.limit(limit))]


def save_version(
    store: Store, draft: ContractVersion, base_version: int | None, taken_up_to: int = 0
) -> Saved:
    """`base_version` is the one that was edited, or 0 for a new contract. Files hold `taken_up_to`."""
    read_valid_contract(draft.text, draft.source)
    _check_id(draft.id)
    if storable(draft.text) != draft.text:
        raise InputError("The contract holds characters that are not text. Save it as UTF-8.")
    while True:
        # The key refuses the slower of two writers, who then sees the other's version.
        with suppress(exc.IntegrityError), store.write() as connection:
            return _add(connection, draft, base_version, taken_up_to)


def retire_version(
    store: Store, newest: ContractVersion, now: datetime, by: str | None, note: str | None
) -> None:
    row = {"contract_id": newest.id, "version": newest.version, "retired_at": now}
    with store.write() as connection:
        insert_new(connection, contract_retirements, [row | {"retired_by": _kept(by), "note": _kept(note)}])


def _add(connection: Connection, draft: ContractVersion, base_version: int | None, taken: int) -> Saved:
    newest = next(iter(versions_of(connection, draft.id, limit=1)), None)
    if newest and newest.text == draft.text and not newest.retired_at:
        return Saved(newest, created=False)
    number = (newest and newest.version) or 0
    if base_version not in (None, number):
        raise ConflictError(_conflict(draft.id, newest, base_version))
    row = {
        "contract_id": draft.id,
        "version": max(number, taken) + 1,
        "body": draft.text,
        "saved_at": draft.saved_at,
        "saved_by": _kept(draft.saved_by),
        "note": _kept(draft.note),
    }
    connection.execute(insert(contract_versions), row)
    return Saved(versions_of(connection, draft.id, limit=1)[0], created=True)


def _conflict(contract_id: str, newest: ContractVersion | None, base_version: int | None) -> str:
    if newest is None:
        return f"The registry has no {pin(contract_id, base_version)}. Save it as a new contract, on base 0."
    author = f", saved by {newest.saved_by}" if newest.saved_by else ""
    started = f"your change is based on v{base_version}" if base_version else "yours was saved as a new one"
    return (
        f"The newest version is {newest.ref}{author}, and {started}. "
        f"Nothing was saved. Apply your change to {newest.ref}, and save again."
    )


def _check_id(contract_id: str) -> None:
    if not contract_id.strip() or len(contract_id) > LONGEST_ID or not contract_id.isprintable():
        raise InputError(f"A contract's id must be one line of 1 to {LONGEST_ID} characters. Change it.")
    if split_pin(contract_id)[1] is not None:
        raise InputError(f"The id {contract_id!r} would be read as a pinned version. Leave out the @ part.")


def _kept(text: str | None) -> str | None:
    return storable(text) if text else None


def _read(row: Any) -> ContractVersion:
    return ContractVersion(
        id=row.contract_id,
        version=row.version,
        origin="registry",
        source=pin(row.contract_id, row.version),
        text=row.body,
        saved_at=row.saved_at,
        saved_by=row.saved_by,
        note=row.note,
        retired_at=row.retired_at,
        retired_by=row.retired_by,
        retired_because=row.because,
    )
