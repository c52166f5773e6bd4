"""One version of a contract, wherever it is kept, and how it is named."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

Origin = Literal["folder", "registry", "unsaved"]

_PIN = re.compile(r"(.+)@v?([0-9]{1,9})", re.DOTALL)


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
