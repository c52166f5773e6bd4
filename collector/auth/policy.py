"""What a token may do, which scope each request needs, and when a server may go without tokens."""

import ipaddress
import re
from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum

from sql.errors import InputError


class Scope(StrEnum):
    INGEST = "ingest"
    GATE = "gate"
    READ = "read"
    WRITE = "write"


EVERY_SCOPE = frozenset(Scope)


def with_implied(scopes: Iterable[Scope]) -> list[Scope]:
    """Writing includes reading, since the answer to a write shows what it changed."""
    given = set(scopes)
    return [scope for scope in Scope if scope in given or (scope is Scope.READ and Scope.WRITE in given)]


_EXCEPTIONS = {
    ("POST", "/api/v1/observations"): (Scope.INGEST, Scope.WRITE),
    ("POST", "/api/v1/gates"): (Scope.GATE, Scope.WRITE),
    ("POST", "/logout"): (Scope.READ,),
    # Everything in the editor is a POST, so a reader would only lose what they typed.
    ("GET", "/contract-editor"): (Scope.WRITE,),
}
# One gate's answer, or the checks that a gate would run.
_GATE_READS = re.compile(r"/api/v1/gates/(?!anomalies\Z)[^/]+")
# Airflow tests its connection with this. The gate scope is answered with no dataset.
_CONNECTION_TEST = ("/api/v1/datasets", b"limit=1")


def scopes_for(method: str, path: str, query: bytes) -> tuple[Scope, ...]:
    """Any one of them will do. Going by the method protects a new route before anybody thinks of it."""
    if method == "GET" and (_GATE_READS.fullmatch(path) or (path, query) == _CONNECTION_TEST):
        return Scope.READ, Scope.GATE
    return _EXCEPTIONS.get((method, path)) or (Scope.READ if method in ("GET", "HEAD") else Scope.WRITE,)


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def check_sign_in(*, is_offered: bool, has_tokens: bool) -> None:
    if is_offered and not has_tokens:
        raise InputError(
            "sign_in would keep nobody out, since a server without tokens is open to all. Make a token for "
            "your producers with `hopwatch token create`, or set HOPWATCH_TOKEN."
        )


def check_exposure(host: str, *, has_tokens: bool, allow_open: bool) -> None:
    if not (has_tokens or allow_open or is_loopback(host)):
        raise InputError(
            f"Refusing to listen on {host} without a token: anyone who can reach it could read and write.\n"
            "Make one with `hopwatch token create`, set HOPWATCH_TOKEN, or pass --allow-unauthenticated "
            "if the network is trusted."
        )
