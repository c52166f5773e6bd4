"""`hopwatch token`. It works on the store alone, so that no token can make another."""

import os
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from collector import clock
from collector.auth.policy import Scope
from collector.cli.options import DEFAULT_DB, AsJson, ConfigFile, OwnDb, group
from collector.cli.output import print_json, say, when
from collector.cli.source import user
from lineage.text import counted
from lineage.timestamps import format_timestamp
from sql.errors import ConflictError, InputError

if TYPE_CHECKING:
    from collector.auth.tokens import TokenRecord
    from sql.store import Store

# Long enough for a daily pipeline that is late.
SENDING_WITHIN = timedelta(days=2)

token_group = group("Give out and revoke access.")

TokenName = Annotated[
    str, typer.Argument(metavar="NAME", help="Whose it is. Their actions are recorded under it.")
]
Scopes = Annotated[
    list[Scope],
    typer.Option(
        "--scope",
        help="ingest sends events; gate runs the gates of published contracts and of the config; "
        "read sees pages, answers and metrics; write also acts, and runs any gate. Repeat it for several.",
    ),
]


@token_group.command()
def create(
    name: TokenName,
    scopes: Scopes,
    force: Annotated[
        bool, typer.Option("--force", help="Go ahead while producers send without a token.")
    ] = False,
    as_json: AsJson = False,
    db: OwnDb = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Print a new token, once. The store keeps only its hash."""
    from collector.auth.tokens import create_token, list_tokens
    from sql.store import Store, open_store

    if name in (configured := _configured(config)):
        raise ConflictError(f"access.tokens in the config already has a {name}. Choose another name.")
    is_new = (path := Store(db).path) is not None and not path.exists()
    if is_new and db == DEFAULT_DB and os.environ.get("HOPWATCH_URL") and not force:
        raise InputError(
            "This folder has no store, so the server at HOPWATCH_URL would not know the token. "
            "Run this in the server's folder, or name its store with --db."
        )
    store = open_store(db)
    has_none = not list_tokens(store)
    if has_none and not force:
        _refuse_to_shut_senders_out(store)
    made = create_token(store, name, scopes, clock.now(), user())
    print_json(made) if as_json else print(made.token)
    _print_note(f"Created {name} ({', '.join(made.scopes)}) in {store}. It cannot be shown again.")
    if is_new:
        _print_note("That store is new. A server that runs in another folder does not know this token.")
    elif has_none and not configured:
        _print_note("A server that had no token now needs one from everybody, senders of events included.")


@token_group.command("list")
def list_all(
    with_revoked: Annotated[bool, typer.Option("--all", help="Also the revoked ones.")] = False,
    as_json: AsJson = False,
    db: OwnDb = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """List the store's tokens, with their scopes and when each was last used."""
    from collector.auth.tokens import list_tokens
    from sql.store import open_store

    configured = _configured(config)
    records = [record for record in list_tokens(open_store(db)) if with_revoked or not record.revoked_at]
    if as_json:
        return print_json({"tokens": records, "configured": configured})
    width = max(map(len, [*configured, *(record.name for record in records)]), default=0)
    for record in records:
        say((record.name.ljust(width), "bold"), f"  {','.join(record.scopes):<22}  ", _history(record))
    for name in configured:
        say((name.ljust(width), "bold"), f"  {','.join(Scope)}  from access.tokens in the config")
    if not width:
        say("No token is in use. `hopwatch token create NAME --scope ingest` makes one.")
    return None


@token_group.command()
def revoke(
    name: TokenName, as_json: AsJson = False, db: OwnDb = DEFAULT_DB, config: ConfigFile = None
) -> None:
    """Stop a token and its logins on every server, within seconds."""
    from collector.auth.tokens import list_tokens, revoke_token
    from sql.store import open_store

    store = open_store(db)
    revoked = revoke_token(store, name, clock.now(), user())
    print_json(revoked) if as_json else print(f"Revoked {name}.")
    if all(record.revoked_at for record in list_tokens(store)):
        _print_note("That was the store's last token. Servers stay closed to everybody who holds no other.")


@token_group.command()
def forget(db: OwnDb = DEFAULT_DB, config: ConfigFile = None) -> None:
    """Delete the records of revoked tokens. A server with no token left is open after its next start."""
    from collector.auth.tokens import forget_revoked, list_tokens
    from sql.store import open_store

    store = open_store(db)
    print(f"Forgot {counted(forget_revoked(store), 'revoked token')}.")
    if not list_tokens(store):
        _print_note(
            "The store has none left. Unless it is given another, a server is open after its next start."
        )


def _refuse_to_shut_senders_out(store: "Store") -> None:
    from lineage.ingest.notices import Notice, notices_since

    with store.read() as connection:
        recent = notices_since(connection, clock.now() - SENDING_WITHIN)
    if sent := [notice for notice in recent if notice.kind == Notice.SENT_WITHOUT_TOKEN]:
        raise ConflictError(
            f"No token was created. Producers send {' and '.join(notice.subject for notice in sent)} without "
            f"one, last at about {format_timestamp(max(notice.last_seen for notice in sent))}. The first "
            "token closes the server to them, and a refused event is lost.\n"
            "Give them a long random secret as their API key, restart the server with that secret as "
            "HOPWATCH_TOKEN, and create tokens then. Or pass --force to shut them out now."
        )


def _configured(config: Path | None) -> list[str]:
    from collector.app import read_config

    return list(read_config(config).access.tokens)


def _history(record: "TokenRecord") -> str:

    used = f"last used {when(record.last_used_at, clock.now())}" if record.last_used_at else "never used"
    revoked = f", revoked {format_timestamp(record.revoked_at)}" if record.revoked_at else ""
    return f"created {format_timestamp(record.created_at)}, {used}{revoked}"


def _print_note(note: str) -> None:
    """Not on standard output, which a script takes for the token."""
    typer.echo(note, err=True)
