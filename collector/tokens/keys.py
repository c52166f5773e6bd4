"""Recognises tokens and logins from their hashes alone."""

import hmac
import secrets
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from hashlib import sha256

from itsdangerous import BadData, TimestampSigner

from collector.tokens.scopes import EVERY_SCOPE, Scope

# Tells a token that the store may know from any other, and lets secret scanners find it.
PREFIX = "hopwatch_"
LOGIN_LASTS = timedelta(days=14)


@dataclass(frozen=True)
class Key:
    """All that is kept of a token. It is not enough to make a request or a login."""

    name: str | None
    scopes: frozenset[Scope]
    digest: str = field(repr=False)
    login_digest: str = field(repr=False)

    @classmethod
    def of(cls, token: str, name: str | None, scopes: Iterable[Scope] = EVERY_SCOPE) -> "Key":
        secret = token.encode(errors="replace")
        return cls(name, frozenset(scopes), _digest(secret), _digest(_login_secret(secret)))


def new_token() -> str:
    """With 256 random bits, a slow hash would add nothing."""
    return PREFIX + secrets.token_hex(32)


def login_for(token: bytes) -> str:
    """Whoever steals a login learns neither the token nor how to make the login last longer."""
    # The random part tells two logins of one second apart, so that each can be ended alone.
    value = b".".join((_login_secret(token), secrets.token_hex(16).encode()))
    return TimestampSigner(_digest(token)).sign(value).decode()


def id_of_login(login: bytes) -> str:
    """Of the signed part, since a signature has several spellings in base64."""
    return _digest(login.rpartition(b".")[0])


class Keyring:
    def __init__(self, keys: Iterable[Key]) -> None:
        self._by_digest = {key.digest: key for key in keys}
        self._by_login = {key.login_digest: key for key in self._by_digest.values()}

    def __bool__(self) -> bool:
        return bool(self._by_digest)

    def for_token(self, token: bytes) -> Key | None:
        return self._by_digest.get(_digest(token))

    def for_login(self, login: bytes) -> Key | None:
        if key := self._by_login.get(_digest(login.partition(b".")[0])):
            with suppress(BadData):
                TimestampSigner(key.digest).unsign(login, max_age=int(LOGIN_LASTS.total_seconds()))
                return key
        return None


def _digest(secret: bytes) -> str:
    return sha256(secret).hexdigest()


def _login_secret(token: bytes) -> bytes:
    return hmac.new(token, b"login", sha256).hexdigest().encode()
