"""Authenticates every request before it reaches a route, and counts the responses."""

from collections.abc import Awaitable, Callable
from urllib.parse import urlencode

from starlette import types
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from collector.api.state import OPEN_PATHS, is_page, way_to_root
from collector.auth.access import UNCHECKED, VISITOR, Access, RefusedError, peer_of
from collector.auth.policy import Scope, scopes_for
from collector.server.ingest import HANDLERS, Ingest
from collector.server.metrics import Metrics
from lineage.ingest.notices import Notice
from sql.errors import StoreUnavailableError

LOGIN, LOGOUT = "/login", "/logout"
# Besides events, what pipelines send. The first token would shut these out too.
SENT_TO = {"/api/v1/observations": "observations", "/api/v1/gates": "gates"}

Explain = Callable[[Request, Exception], Awaitable[Response]]


class AuthMiddleware:
    """Plain ASGI, because Starlette's middleware base class costs more than storing an event."""

    def __init__(
        self, app: types.ASGIApp, access: Access, ingest: Ingest, metrics: Metrics, explain: Explain
    ) -> None:
        self.app, self._access, self._ingest = app, access, ingest
        self._metrics, self._explain = metrics, explain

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
        endpoint = "ingest" if is_ingest else "page" if is_page(path) else "api"

        def count_and_send(message: types.Message) -> Awaitable[None]:
            if "status" in message:
                self._metrics.responses[endpoint, message["status"]] += 1
            return send(message)

        try:
            await self._admit(scope, is_ingest)
            app = self.app
        except (RefusedError, StoreUnavailableError) as error:
            app = await self._refuse(Request(scope, receive), error)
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
            self._ingest.record_notice(Notice.SENT_WITHOUT_TOKEN, what)

    async def _refuse(self, request: Request, error: Exception) -> Response:
        path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
        if isinstance(error, RefusedError):
            if request.method == "POST" and path.rstrip("/").endswith(("/lineage", "/lineage/batch")):
                self._ingest.record_refusal(request, error.status_code, error.detail)
            # A form gets the error page, which shows what was typed.
            if (
                error.status_code == 401
                and (request.method == "GET" or path == LOGOUT)
                and is_page(path)
                and "text/html" in request.headers.get("accept", "")
            ):
                back = path[1:] + (f"?{query}" if query else "") if request.method == "GET" else ""
                return RedirectResponse(f"{way_to_root(path)}login?{urlencode({'next': back})}", 303)
            return await self._explain(request, error)
        # The sender may be anybody, so the store's address stays out of the answer.
        return await self._explain(request, StoreUnavailableError(UNCHECKED))
