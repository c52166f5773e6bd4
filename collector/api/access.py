"""Decides who may talk to the server, and under which name."""

import hmac
import ipaddress
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from urllib.parse import urlsplit

from itsdangerous import BadData, URLSafeTimedSerializer
from starlette.requests import cookie_parser

from monitors.config.access import AccessConfig

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
COOKIE = "hopwatch_login"
LOGIN_LASTS = timedelta(days=14)
# The key in a request's scope that holds the sender's name.
PERSON = "hopwatch.person"
# The name of whoever holds HOPWATCH_TOKEN.
NAMELESS = ""

Headers = dict[bytes, bytes]
Refusal = tuple[int, str]

NO_TOKEN = 401, "The token is missing or wrong. Send HOPWATCH_TOKEN as `Authorization: Bearer <token>`."
OTHER_SITE = 403, "Requests from other sites are refused. Behind a proxy, set public_url in the config."
OTHER_HOST = 403, "This host name is not the collector's. Add it to allowed_hosts in the config."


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
    people: AccessConfig = field(default_factory=AccessConfig)

    @cached_property
    def tokens(self) -> dict[str, str]:
        named = {name: each.get_secret_value() for name, each in self.people.tokens.items()}
        return named | ({NAMELESS: self.token} if self.token else {})

    def admit(self, method: str, headers: Headers, peer: str) -> tuple[str | None, Refusal | None]:
        """The sender's name, if it has one, and why it may not go on, if it may not."""
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer" and (name := self.holder_of(given.strip())) is not None:
            return name or None, None
        if name := self._vouched_for(headers, peer):
            return name, self.foreign(method, headers)
        if not self.tokens:
            return None, self.foreign(method, headers)
        if (name := self._signed_in(headers)) is None:
            return None, NO_TOKEN
        # Only browsers hold the cookie, and they name their origin on every POST.
        is_anonymous_post = method not in SAFE_METHODS and b"origin" not in headers
        return name or None, OTHER_SITE if is_anonymous_post else self.foreign(method, headers)

    def foreign(self, method: str, headers: Headers) -> Refusal | None:
        """A page from elsewhere that is open in the user's browser must not be able to use the server."""
        origin = headers.get(b"origin")
        if method not in SAFE_METHODS and origin is None:
            return None
        host = headers.get(b"host", b"").decode("latin-1")
        if self.on_loopback and not self.tokens and not self._is_ours(_host_name(f"//{host}")):
            return OTHER_HOST
        # A proxy may rewrite Host, but no page can forge the browser's own account of where it is.
        if origin is None or headers.get(b"sec-fetch-site") == b"same-origin":
            return None
        own = filter(None, (host, urlsplit(self.public_url or "").netloc))
        return None if origin.decode("latin-1").partition("://")[2] in own else OTHER_SITE

    def holder_of(self, token: bytes) -> str | None:
        matches = (name for name, each in self.tokens.items() if hmac.compare_digest(token, each.encode()))
        return next(matches, None)

    def cookie_for(self, name: str) -> str:
        return self._signer(name).dumps(name)

    def _signer(self, name: str) -> URLSafeTimedSerializer:
        """Signed with the person's own token, so that changing it signs them out."""
        return URLSafeTimedSerializer(self.tokens[name], salt=COOKIE)

    def _signed_in(self, headers: Headers) -> str | None:
        cookie = cookie_parser(headers.get(b"cookie", b"").decode("latin-1")).get(COOKIE)
        for name in self.tokens if cookie else ():
            with suppress(BadData):
                if self._signer(name).loads(cookie or "", max_age=int(LOGIN_LASTS.total_seconds())) == name:
                    return name
        return None

    def _vouched_for(self, headers: Headers, peer: str) -> str | None:
        if self.people.proxy_header:
            with suppress(ValueError):
                if any(ipaddress.ip_address(peer) in each for each in self.people.trusted_proxies):
                    return headers.get(self.people.proxy_header.lower().encode(), b"").decode(
                        errors="replace"
                    )
        return None

    def _is_ours(self, name: str) -> bool:
        allowed = [_host_name(f"//{each}") for each in self.allowed_hosts]
        return is_loopback(name) or (bool(name) and name in (*allowed, _host_name(self.public_url or "")))


def _host_name(url: str) -> str:
    with suppress(ValueError):
        return urlsplit(url).hostname or ""
    return ""
