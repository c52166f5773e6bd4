"""Decides who sent a request, and whether they may talk to the server."""

import asyncio
import ipaddress
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit

from starlette import types
from starlette.exceptions import HTTPException
from starlette.requests import cookie_parser

from collector import clock
from collector.auth import airflow_logins
from collector.auth.policy import EVERY_SCOPE, Scope, check_sign_in, is_loopback
from collector.auth.tokens import PREFIX, Key, Keyring, has_ended, id_of_login, note_use, read_keys
from collector.shared_call import SharedCall
from monitors.config.sections import Config
from sql.errors import StoreUnavailableError
from sql.store import Store

# The key under which a request carries its Visitor.
VISITOR = "hopwatch.visitor"

Answer = TypeVar("Answer")
Headers = dict[bytes, bytes]

_MAY = {Scope.GATE: "run the gates of published contracts and of the config"}

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
COOKIE = "hopwatch_login"

NO_TOKEN = (
    "The token is missing or wrong. Send one from `hopwatch token create`, or the server's HOPWATCH_TOKEN, "
    "as a bearer token."
)
SIGNED_OUT = "This login was signed out of. Sign in again."
OTHER_SITE = "Requests from other sites are refused. Behind a proxy, set public_url in the config."
OTHER_HOST = "This host name is not the collector's. Add it to allowed_hosts in the config."

REFRESH_SECONDS = 1
# However many unknown tokens arrive, the store is asked no more often than this.
PAUSE_SECONDS = 0.1
# With the wait for the commit, a sender that retries still hears from us.
WAIT_SECONDS = 2
USE_NOTED_EVERY_SECONDS = 60

logger = logging.getLogger(__name__)

MOST_FAILURES = 10
WINDOW = timedelta(minutes=5)
MOST_ADDRESSES = 10_000


class RefusedError(HTTPException):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(status, reason, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


class Visitor(NamedTuple):
    # None for HOPWATCH_TOKEN, and on a server without tokens.
    name: str | None
    scopes: frozenset[Scope] = EVERY_SCOPE
    # What identifies the login, for one who came with a cookie.
    login_id: str | None = None
    # Signed in through Airflow, without a token.
    is_person: bool = False

    def require(self, *any_of: Scope) -> None:
        if self.is_person and self.scopes.isdisjoint(any_of):
            fix = "To write, be listed under `writers` in the config's `airflow` section, or use a token."
            raise RefusedError(403, f"{self.name} lacks the {any_of[0]} scope. {fix}")
        if self.scopes.isdisjoint(any_of):
            held = " and ".join(_MAY.get(scope, scope) for scope in Scope if scope in self.scopes)
            raise RefusedError(
                403,
                f"The token named {self.name} may only {held}, and this needs the {any_of[0]} scope. "
                f"Use one from `hopwatch token create NAME --scope {any_of[0]}`.",
            )


NOBODY = Visitor(None, frozenset())


UNCHECKED = "The store is unavailable, so the token cannot be checked. Try again."


def peer_of(scope: types.Scope) -> str:
    return str(scope["client"][0]) if scope.get("client") else "?"


class IssuedTokens:
    """A copy of the store's tokens, so that a request costs no query. It outlasts an outage of the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._names: dict[str, str | None] | None = None
        self._noted_at: dict[str, float] = {}
        self._used: set[str] = set()
        # Once true it stays so: nothing that is done to the store opens a running server.
        self.have_existed = False
        self._load()
        self._loading = SharedCall(self._load, PAUSE_SECONDS)
        self._noting = SharedCall(self._note_use, REFRESH_SECONDS)

    async def refresh(self) -> None:
        await self._loading.answer(WAIT_SECONDS)

    async def has_ended(self, login_id: str) -> bool:
        """Asks the store each time, so that signing out holds at once on every replica. Pages are few."""
        return await self.ask(partial(has_ended, login_id=login_id))

    async def ask(self, question: Callable[[Store], Answer]) -> Answer:
        try:
            return await asyncio.wait_for(asyncio.to_thread(question, self._store), WAIT_SECONDS)
        except TimeoutError:
            raise StoreUnavailableError(f"The store did not answer within {WAIT_SECONDS} s.") from None

    @contextmanager
    def following(self) -> Iterator[None]:
        task = asyncio.create_task(self._follow())
        try:
            yield
        finally:
            task.cancel()

    def used(self, key: Key) -> None:
        now, before = time.monotonic(), self._noted_at.get(key.digest)
        if before is None or now - before > USE_NOTED_EVERY_SECONDS:
            self._noted_at[key.digest] = now
            self._used.add(key.digest)
            self._noting.start()

    async def _follow(self) -> None:
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            self._loading.start()

    def _load(self) -> None:
        active, revoked = read_keys(self._store)
        self.active, self.revoked = Keyring(active), Keyring(revoked)
        self.have_existed |= bool(active or revoked)
        before, self._names = self._names, {key.digest: key.name for key in active}
        if before is None:
            return
        for digest in before.keys() ^ self._names.keys():
            name, change = (before | self._names)[digest], "revoked" if digest in before else "created"
            logger.info("The token named %s was %s.", name, change, extra={"holder": name})

    def _note_use(self) -> None:
        note_use(self._store, [self._used.pop() for _ in range(len(self._used))], clock.now())


class Throttle:
    """Slows down whoever guesses at the login page."""

    def __init__(self) -> None:
        self._failures: dict[str, deque[datetime]] = {}

    def wait(self, address: str, now: datetime) -> timedelta | None:
        """How long until this address may try again, if it may not now."""
        failures = self._failures.get(address)
        if failures and len(failures) == MOST_FAILURES and now < failures[0] + WINDOW:
            return failures[0] + WINDOW - now
        return None

    def failed(self, address: str, now: datetime) -> None:
        failures = self._failures.pop(address, None) or deque(maxlen=MOST_FAILURES)
        failures.append(now)
        self._failures[address] = failures
        if len(self._failures) > MOST_ADDRESSES:
            del self._failures[next(iter(self._failures))]


class Access:
    def __init__(self, token: str | None, on_loopback: bool, config: Config, issued: IssuedTokens) -> None:
        self._nameless = [Key.of(token, None)] if token else []
        self._on_loopback = on_loopback
        self._has_had_tokens = False
        self.issued = issued
        self.logins = Throttle()
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        named = [Key.of(token.get_secret_value(), name) for name, token in config.access.tokens.items()]
        self._config, self._configured = config, Keyring(named + self._nameless)
        self._has_had_tokens |= bool(self._configured)
        self.prefix = urlsplit(config.public_url or "").path.rstrip("/")

    def check(self, config: Config) -> None:
        has_tokens = self.needs_token or bool(config.access.tokens)
        check_sign_in(is_offered=any(instance.sign_in for instance in config.airflow), has_tokens=has_tokens)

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
        if not (visitor := await self._holder_of(login)):
            raise RefusedError(401, NO_TOKEN)
        # Only browsers hold the cookie, and they name their origin on every POST.
        if method not in SAFE_METHODS and b"origin" not in headers:
            raise RefusedError(403, OTHER_SITE)
        self.refuse_other_sites(method, headers)
        if await self.issued.has_ended(visitor.login_id or ""):
            raise RefusedError(401, SIGNED_OUT)
        return visitor

    async def _holder_of(self, login: bytes) -> Visitor | None:
        if login.startswith(airflow_logins.PREFIX.encode()):
            text, instances = login.decode(), self._config.airflow
            holder = await self.issued.ask(
                lambda store: airflow_logins.holder_of(store, instances, text, clock.now())
            )
            return Visitor(*holder, airflow_logins.id_of(text), is_person=True) if holder else None
        key = await self._find(partial(Keyring.for_login, login=login), may_be_new=bool(login))
        return Visitor(key.name, key.scopes, id_of_login(login)) if key else None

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
                if any(ipaddress.ip_address(peer) in network for network in people.trusted_proxies):
                    return headers.get(people.proxy_header.lower().encode(), b"").decode(errors="replace")
        return None

    def _is_ours(self, name: str) -> bool:
        allowed = [_host_name(f"//{host}") for host in self._config.allowed_hosts]
        public = _host_name(self._config.public_url or "")
        return is_loopback(name) or (bool(name) and name in (*allowed, public))


def _host_name(url: str) -> str:
    with suppress(ValueError):
        return urlsplit(url).hostname or ""
    return ""
