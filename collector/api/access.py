"""Decides who may talk to the server, under which name, and with which scopes."""

import ipaddress
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

from starlette.requests import cookie_parser

from collector.api.throttle import Throttle
from collector.api.visitors import Headers, RefusedError, Visitor
from collector.listening import is_loopback
from collector.tokens.issued import IssuedTokens
from collector.tokens.keys import PREFIX, Key, Keyring, id_of_login
from monitors.config.sections import Config

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
COOKIE = "hopwatch_login"

NO_TOKEN = (
    "The token is missing or wrong. Send one from `hopwatch token create`, or the server's HOPWATCH_TOKEN, "
    "as `Authorization: Bearer <token>`."
)
SIGNED_OUT = "This login was signed out of. Sign in again."
OTHER_SITE = "Requests from other sites are refused. Behind a proxy, set public_url in the config."
OTHER_HOST = "This host name is not the collector's. Add it to allowed_hosts in the config."


class Access:
    def __init__(self, token: str | None, on_loopback: bool, config: Config, issued: IssuedTokens) -> None:
        self._nameless = [Key.of(token, None)] if token else []
        self._on_loopback = on_loopback
        self._has_had_tokens = False
        self.issued = issued
        self.logins = Throttle()
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        named = [Key.of(each.get_secret_value(), name) for name, each in config.access.tokens.items()]
        self._config, self._configured = config, Keyring(named + self._nameless)
        self._has_had_tokens |= bool(self._configured)
        self.prefix = urlsplit(config.public_url or "").path.rstrip("/")

    @property
    def needs_token(self) -> bool:
        """Taking the last token away locks everybody out. It never lets everybody in."""
        return self._has_had_tokens or self.issued.have_existed

    async def admit(self, method: str, headers: Headers, peer: str) -> Visitor:
        """Raises StoreUnavailableError if only the store could tell."""
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer" and (key := await self.key_for(token.strip())):
            return Visitor(key.name, key.scopes)
        name = self._vouched_for(headers, peer)
        if name or not self.needs_token:
            self.refuse_other_sites(method, headers)
            return Visitor(name or None)
        login = cookie_parser(headers.get(b"cookie", b"").decode("latin-1")).get(COOKIE, "").encode()
        lookup = partial(Keyring.for_login, login=login)
        if not (key := await self._find(lookup, may_be_new=bool(login))):
            raise RefusedError(401, NO_TOKEN)
        # Only browsers hold the cookie, and they name their origin on every POST.
        if method not in SAFE_METHODS and b"origin" not in headers:
            raise RefusedError(403, OTHER_SITE)
        self.refuse_other_sites(method, headers)
        if await self.issued.has_ended(login_id := id_of_login(login)):
            raise RefusedError(401, SIGNED_OUT)
        return Visitor(key.name, key.scopes, login_id)

    async def key_for(self, token: bytes) -> Key | None:
        lookup = partial(Keyring.for_token, token=token)
        return await self._find(lookup, may_be_new=token.startswith(PREFIX.encode()))

    def refuse_other_sites(self, method: str, headers: Headers) -> None:
        """A page from elsewhere that is open in the user's browser must not be able to use the server."""
        origin = headers.get(b"origin")
        if method not in SAFE_METHODS and origin is None:
            return
        host = headers.get(b"host", b"").decode("latin-1")
        if self._on_loopback and not self.needs_token and not self._is_ours(_host_name(f"//{host}")):
            raise RefusedError(403, OTHER_HOST)
        # A proxy may rewrite Host, but no page can forge the browser's own account of where it is.
        if origin is None or headers.get(b"sec-fetch-site") == b"same-origin":
            return
        own = filter(None, (host, urlsplit(self._config.public_url or "").netloc))
        if origin.decode("latin-1").partition("://")[2] not in own:
            raise RefusedError(403, OTHER_SITE)

    async def _find(self, lookup: Callable[[Keyring], Key | None], *, may_be_new: bool) -> Key | None:
        if key := lookup(self._configured):
            return key
        key = lookup(self.issued.active)
        if key is None and (revoked := lookup(self.issued.revoked)):
            raise RefusedError(401, f"The token named {revoked.name} was revoked. Ask for a new one.")
        if key is None and may_be_new:
            # A 401 loses the event, so it never rests on a copy that may be a second old.
            await self.issued.refresh()
            key = lookup(self.issued.active)
        if key:
            self.issued.used(key)
        return key

    def _vouched_for(self, headers: Headers, peer: str) -> str | None:
        people = self._config.access
        if people.proxy_header:
            with suppress(ValueError):
                if any(ipaddress.ip_address(peer) in each for each in people.trusted_proxies):
                    return headers.get(people.proxy_header.lower().encode(), b"").decode(errors="replace")
        return None

    def _is_ours(self, name: str) -> bool:
        allowed = [_host_name(f"//{each}") for each in self._config.allowed_hosts]
        public = _host_name(self._config.public_url or "")
        return is_loopback(name) or (bool(name) and name in (*allowed, public))


def _host_name(url: str) -> str:
    with suppress(ValueError):
        return urlsplit(url).hostname or ""
    return ""
