"""Decides who may talk to the server."""

import hmac
import ipaddress
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from collector.api.door_log import DoorLog

OPEN_PATHS = ("/healthz", "/readyz")
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


@dataclass(frozen=True)
class Access:
    token: str | None
    on_loopback: bool
    allowed_hosts: Sequence[str] = ()
    public_url: str | None = None

    def refusal(self, method: str, headers: dict[bytes, bytes]) -> tuple[int, str] | None:
        if self.token:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), self.token.encode()):
                return None
            return (
                401,
                "The token is missing or wrong. Send HOPWATCH_TOKEN as `Authorization: Bearer <token>`.",
            )
        # Without a token, a page open in the user's browser must not be able to use the server.
        # Browsers name their origin on every POST, so a POST without one comes from a program.
        origin = headers.get(b"origin")
        if method not in SAFE_METHODS and origin is None:
            return None
        host = headers.get(b"host", b"").decode("latin-1")
        if self.on_loopback and not self._is_ours(_host_name(f"//{host}")):
            return 403, "This host name is not the collector's. Add it to allowed_hosts in the config."
        own = (host, urlsplit(self.public_url or "").netloc)
        if origin is not None and origin.decode("latin-1").partition("://")[2] not in filter(None, own):
            return 403, "Requests from other sites are refused."
        return None

    def _is_ours(self, name: str) -> bool:
        allowed = [_host_name(f"//{each}") for each in self.allowed_hosts] + [
            _host_name(self.public_url or "")
        ]
        return is_loopback(name) or (bool(name) and name in allowed)


class Guard:
    """Plain ASGI, because Starlette's middleware base class costs more than storing an event."""

    def __init__(self, app: ASGIApp, access: Access, door: DoorLog) -> None:
        self.app = app
        self.access = access
        self.door = door

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        guarded = scope["type"] == "http" and scope["path"] not in OPEN_PATHS
        refusal = self.access.refusal(scope["method"], dict(scope["headers"])) if guarded else None
        if refusal is None:
            await self.app(scope, receive, send)
            return
        status, reason = refusal
        if "/lineage" in scope["path"]:
            self.door.refused(status, reason, (scope["client"] or ["?"])[0])
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
        await JSONResponse({"detail": reason}, status, headers)(scope, receive, send)


def _host_name(url: str) -> str:
    with suppress(ValueError):
        return urlsplit(url).hostname or ""
    return ""
