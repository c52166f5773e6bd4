"""Stands before every route, and turns away those whom `Access` refuses."""

from collections.abc import Awaitable, Callable
from urllib.parse import urlencode

from starlette import types
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from collector.api.ingest import HANDLERS
from collector.api.state import State
from collector.api.visitors import VISITOR, RefusedError, scopes_for
from collector.tokens.scopes import Scope
from sql.errors import StoreUnavailableError

OPEN_PATHS = ("/healthz", "/readyz")
LOGIN = "/login"
# Besides events, what pipelines send. The first token would shut these out too.
SENT_TO = {"/api/v1/observations": "observations", "/api/v1/gates": "gates"}
UNCHECKED = "The store is unavailable, so the token cannot be checked. Try again."

Explain = Callable[[Request, Exception], Awaitable[Response]]


def is_page(path: str) -> bool:
    return "/api/" not in path and path not in ("/metrics", "/openapi.json", *OPEN_PATHS)


def way_to_root(path: str) -> str:
    """Links are relative, so that pages work under whatever prefix a proxy gives them."""
    return "../" * (path.count("/") - 1) or "./"


class Guard:
    """Plain ASGI, because Starlette's middleware base class costs more than storing an event."""

    def __init__(self, app: types.ASGIApp, state: State, explain: Explain) -> None:
        self.app = app
        self._access, self._door, self._metrics = state.access, state.door, state.metrics
        self._explain = explain

    async def __call__(self, scope: types.Scope, receive: types.Receive, send: types.Send) -> None:
        if scope["type"] == "lifespan":
            with self._access.issued.following():
                return await self.app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        # Some proxies strip the prefix, and some do not.
        if prefix := self._access.prefix:
            if scope["path"] == prefix:
                return await RedirectResponse(f"{prefix}/")(scope, receive, send)
            if scope["path"].startswith(f"{prefix}/"):
                scope["path"] = scope["path"].removeprefix(prefix)
        path = scope["path"]
        if path in OPEN_PATHS or path.startswith("/static/"):
            return await self.app(scope, receive, send)
        is_ingest = scope["method"] == "POST" and path.rstrip("/") in HANDLERS
        door = "ingest" if is_ingest else "page" if is_page(path) else "api"

        def count_and_send(message: types.Message) -> Awaitable[None]:
            if "status" in message:
                self._metrics.responses[door, message["status"]] += 1
            return send(message)

        try:
            await self._admit(scope, is_ingest)
            app = self.app
        except (RefusedError, StoreUnavailableError) as error:
            app = await self._turn_away(Request(scope), error)
        return await app(scope, receive, count_and_send)

    async def _admit(self, scope: types.Scope, is_ingest: bool) -> None:
        method, path, headers = scope["method"], scope["path"], dict(scope["headers"])
        if path == LOGIN:
            self._access.refuse_other_sites(method, headers)
            return
        scope[VISITOR] = visitor = await self._access.admit(method, headers, peer_of(scope))
        visitor.require(*((Scope.INGEST,) if is_ingest else scopes_for(method, path, scope["query_string"])))
        is_tokenless = method == "POST" and not (visitor.name or self._access.needs_token)
        if is_tokenless and (what := "events" if is_ingest else SENT_TO.get(path)):
            self._door.sent_without_token(what)

    async def _turn_away(self, request: Request, error: Exception) -> Response:
        path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
        if isinstance(error, RefusedError):
            if request.method == "POST" and path.rstrip("/").endswith(("/lineage", "/lineage/batch")):
                self._metrics.refused.inc()
                self._door.refused(error.status_code, error.detail, peer_of(request.scope))
            if (
                error.status_code == 401
                and is_page(path)
                and "text/html" in request.headers.get("accept", "")
            ):
                back = path[1:] + (f"?{query}" if query else "") if request.method == "GET" else ""
                return RedirectResponse(f"{way_to_root(path)}login?{urlencode({'next': back})}", 303)
            return await self._explain(request, error)
        # The sender may be anybody, so the store's address stays out of the answer.
        return await self._explain(request, StoreUnavailableError(UNCHECKED))


def peer_of(scope: types.Scope) -> str:
    return str(scope["client"][0]) if scope.get("client") else "?"
