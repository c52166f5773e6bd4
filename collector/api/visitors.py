"""Who sent a request, and which scope the request needs."""

from typing import NamedTuple

from starlette.exceptions import HTTPException

from collector.tokens.scopes import EVERY_SCOPE, Scope

# The key under which a request carries its Visitor.
VISITOR = "hopwatch.visitor"

Headers = dict[bytes, bytes]


class RefusedError(HTTPException):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(status, reason, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


class Visitor(NamedTuple):
    # None for HOPWATCH_TOKEN, and on a server without tokens.
    name: str | None
    scopes: frozenset[Scope] = EVERY_SCOPE

    def require(self, *any_of: Scope) -> None:
        if self.scopes.isdisjoint(any_of):
            held = " and ".join(each for each in Scope if each in self.scopes)
            raise RefusedError(
                403,
                f"The token named {self.name} may only {held}, and this needs the {any_of[0]} scope. "
                f"Use one from `hopwatch token create NAME --scope {any_of[0]}`.",
            )


NOBODY = Visitor(None, frozenset())

_EXCEPTIONS = {
    ("POST", "/api/v1/observations"): (Scope.INGEST, Scope.WRITE),
    ("POST", "/logout"): (Scope.READ,),
    # Everything in the editor is a POST, so a reader would only lose what they typed.
    ("GET", "/contract-editor"): (Scope.WRITE,),
}


def scopes_for(method: str, path: str) -> tuple[Scope, ...]:
    """Any one of them will do. Going by the method protects a new route before anybody thinks of it."""
    return _EXCEPTIONS.get((method, path)) or (Scope.READ if method in ("GET", "HEAD") else Scope.WRITE,)
