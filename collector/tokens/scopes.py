"""What a token may do."""

from collections.abc import Iterable
from enum import StrEnum


class Scope(StrEnum):
    INGEST = "ingest"
    GATE = "gate"
    READ = "read"
    WRITE = "write"


EVERY_SCOPE = frozenset(Scope)


def with_implied(scopes: Iterable[Scope]) -> list[Scope]:
    """Writing includes reading, since the answer to a write shows what it changed."""
    given = set(scopes)
    return [each for each in Scope if each in given or (each is Scope.READ and Scope.WRITE in given)]
