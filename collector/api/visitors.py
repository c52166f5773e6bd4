"""Who sent a request, and which scope the request needs."""

import re
from typing import NamedTuple

from starlette.exceptions import HTTPException

from collector.tokens.scopes import EVERY_SCOPE, Scope

# The key under which a request carries its Visitor.
VISITOR = "hopwatch.visitor"

Headers = dict[bytes, bytes]

_MAY = {Scope.GATE: "run the gates of published contracts and of the config"}


class RefusedError(HTTPException):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(status, reason, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


class Visitor(NamedTuple):
    # None for HOPWATCH_TOKEN, and on a server without tokens.
    name: str | None
    scopes: frozenset[Scope] = EVERY_SCOPE
    # What identifies the login, for one who came with a cookie.
    login_id: str | None = None

    def require(self, *any_of: Scope) -> None:
        if self.scopes.isdisjoint(any_of):
            held = " and ".join(_MAY.get(scope, scope) for scope in Scope if scope in self.scopes)
            raise RefusedError(
                403,
                f"The token named {self.name} may only {held}, and this needs the {any_of[0]} scope. "
                f"Use one from `hopwatch token create NAME --scope {any_of[0]}`.",
            )


NOBODY = Visitor(None, frozenset())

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
