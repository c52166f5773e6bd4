"""Tokens and ended logins as the store keeps them."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import delete, exc, insert, select, update

from collector.tokens.keys import LOGIN_LASTS, Key, new_token
from collector.tokens.scopes import Scope, with_implied
from sql.errors import ConflictError, InputError, NotFoundError
from sql.schema.serving import ended_logins, tokens
from sql.store import Store
from sql.upserts import insert_new

_NAME = re.compile(r"\w[\w.@+-]{0,99}")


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
    return [each for each in Scope if each in row.scopes.split(",")]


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
