"""Tokens and logins: how they are made, stored as hashes, recognised and revoked."""

import hmac
import re
import secrets
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any

from itsdangerous import BadData, TimestampSigner
from sqlalchemy import delete, exc, insert, select, update

from collector.auth.policy import EVERY_SCOPE, Scope, with_implied
from sql.errors import ConflictError, InputError, NotFoundError
from sql.schema.serving import ended_logins, tokens
from sql.store import Store
from sql.upserts import insert_new

_NAME = re.compile(r"\w[\w.@+-]{0,99}")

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


@dataclass(frozen=True)
class TokenRecord:
    name: str
    scopes: list[Scope]
    created_at: datetime
    created_by: str | None
    last_used_at: datetime | None
    revoked_at: datetime | None
    revoked_by: str | None


@dataclass(frozen=True)
class NewToken:
    name: str
    scopes: list[Scope]
    token: str


def create_token(
    store: Store, name: str, scopes: Iterable[Scope], now: datetime, by: str | None = None
) -> NewToken:
    if not _NAME.fullmatch(name):
        raise InputError("A token's name is up to 100 letters, digits and . @ + - _, such as airflow-prod.")
    made = NewToken(name, with_implied(scopes), new_token())
    key = Key.of(made.token, name)
    row = insert(tokens).values(
        name=name,
        active_name=name,
        scopes=",".join(made.scopes),
        digest=key.digest,
        login_digest=key.login_digest,
        created_at=now,
        created_by=by,
    )
    try:
        with store.write() as connection:
            connection.execute(row)
    except exc.IntegrityError:
        raise ConflictError(
            f"There is already a token named {name}. To replace it without a gap, create one under "
            "another name, hand that out, and then revoke this one."
        ) from None
    return made


def list_tokens(store: Store) -> list[TokenRecord]:
    with store.read() as connection:
        return [_record(row) for row in connection.execute(select(tokens).order_by(tokens.c.id))]


def revoke_token(store: Store, name: str, now: datetime, by: str | None = None) -> TokenRecord:
    """The row stays, which is what keeps a server closed after its last token is revoked."""
    change = update(tokens).where(tokens.c.active_name == name)
    change = change.values(active_name=None, revoked_at=now, revoked_by=by)
    with store.write() as connection:
        row = connection.execute(change.returning(tokens)).first() if _NAME.fullmatch(name) else None
    if row is None:
        raise NotFoundError(
            "No token in use has that name. `hopwatch token list` shows those in the store; one from "
            "access.tokens is revoked by taking it out of the config."
        )
    return _record(row)


def forget_revoked(store: Store) -> int:
    with store.write() as connection:
        return connection.execute(delete(tokens).where(tokens.c.revoked_at.is_not(None))).rowcount


def read_keys(store: Store) -> tuple[list[Key], list[Key]]:
    """Those in use, and those revoked."""
    active: list[Key] = []
    revoked: list[Key] = []
    with store.read() as connection:
        for row in connection.execute(select(tokens)):
            key = Key(row.name, frozenset(_scopes(row)), row.digest, row.login_digest)
            (revoked if row.revoked_at else active).append(key)
    return active, revoked


def note_use(store: Store, digests: Collection[str], now: datetime) -> None:
    # A transaction each, so that two replicas cannot lock rows in opposite orders.
    for digest in digests:
        with store.write() as connection:
            connection.execute(update(tokens).where(tokens.c.digest == digest).values(last_used_at=now))


def end_login(store: Store, login_id: str, now: datetime) -> None:
    with store.write() as connection:
        connection.execute(delete(ended_logins).where(ended_logins.c.ended_at < now - LOGIN_LASTS))
        insert_new(connection, ended_logins, [{"digest": login_id, "ended_at": now}])


def has_ended(store: Store, login_id: str) -> bool:
    with store.read() as connection:
        return connection.scalar(select(ended_logins).where(ended_logins.c.digest == login_id)) is not None


def _scopes(row: Any) -> list[Scope]:
    return [scope for scope in Scope if scope in row.scopes.split(",")]


def _record(row: Any) -> TokenRecord:
    return TokenRecord(
        row.name,
        _scopes(row),
        row.created_at,
        row.created_by,
        row.last_used_at,
        row.revoked_at,
        row.revoked_by,
    )


def _digest(secret: bytes) -> str:
    return sha256(secret).hexdigest()


def _login_secret(token: bytes) -> bytes:
    return hmac.new(token, b"login", sha256).hexdigest().encode()
