"""Stands before every route, and turns away those whom `Access` refuses."""

from urllib.parse import urlencode, urlsplit

from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from collector.api.access import PERSON, Access, Refusal
from collector.api.door_log import DoorLog

OPEN_PATHS = ("/healthz", "/readyz")
LOGIN = "/login"


def is_page(path: str) -> bool:
    return "/api/" not in path and path not in ("/metrics", "/openapi.json", *OPEN_PATHS)


def way_to_root(path: str) -> str:
    """Links are relative, so that pages work under whatever prefix a proxy gives them."""
    return "../" * (path.count("/") - 1) or "./"


class Guard:
    """Plain ASGI, because Starlette's middleware base class costs more than storing an event."""

    def __init__(self, app: ASGIApp, access: Access, door: DoorLog) -> None:
        self.app = app
        self.access = access
        self.door = door
        self.prefix = urlsplit(access.public_url or "").path.rstrip("/")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._intercept(scope) if scope["type"] == "http" else None
        await (answer or self.app)(scope, receive, send)

    def _intercept(self, scope: Scope) -> Response | None:
        # Some proxies strip the prefix, and some do not.
        if self.prefix and scope["path"] == self.prefix:
            return RedirectResponse(f"{self.prefix}/")
        if self.prefix and scope["path"].startswith(f"{self.prefix}/"):
            scope["path"] = scope["path"].removeprefix(self.prefix)
        path, headers, peer = scope["path"], dict(scope["headers"]), (scope["client"] or ["?"])[0]
        if path in OPEN_PATHS or path.startswith("/static/"):
            return None
        if path == LOGIN:
            refusal = self.access.foreign(scope["method"], headers)
        else:
            scope[PERSON], refusal = self.access.admit(scope["method"], headers, peer)
        if refusal and "/lineage" in path:
            self.door.refused(*refusal, peer)
        return refusal and _turn_away(scope, refusal, is_browser=b"text/html" in headers.get(b"accept", b""))


def _turn_away(scope: Scope, refusal: Refusal, *, is_browser: bool) -> Response:
    (status, reason), path, query = refusal, scope["path"], scope["query_string"].decode("latin-1")
    if status == 401 and is_browser and is_page(path):
        back = path[1:] + (f"?{query}" if query else "") if scope["method"] == "GET" else ""
        return RedirectResponse(f"{way_to_root(path)}login?{urlencode({'next': back})}", 303)
    return JSONResponse({"detail": reason}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)
