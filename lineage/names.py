"""Names of jobs and datasets, and the keys that index them."""

import re
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b


@dataclass(frozen=True, order=True, slots=True)
class Name:
    namespace: str
    name: str

    @property
    def key(self) -> int:
        return _name_key(self.namespace, self.name)

    def __str__(self) -> str:
        return f"{self.name} ({self.namespace})"


def key_of(*parts: str) -> int:
    """A 64-bit hash. Names can be longer than a PostgreSQL index entry, so hashes are indexed instead."""
    joined = "\x00".join(parts).encode(errors="surrogatepass")
    return int.from_bytes(blake2b(joined, digest_size=8).digest(), signed=True)


_name_key = lru_cache(maxsize=16384)(key_of)


def name_parts(name: str) -> list[str]:
    """The steps of a table name or path, for loose matching of what people type."""
    return re.split(r"[./]", re.sub(r'["`\[\]]', "", name).lower().strip("/"))


def ends_with(name: str, suffix: str) -> bool:
    """By whole steps, in any letter case and however they are quoted."""
    steps = name_parts(suffix)
    return name_parts(name)[-len(steps) :] == steps


def leaf_key(name: str) -> int:
    return key_of(name_parts(name)[-1])
