"""`hopwatch kafka`: how far the consumer group has come, and the messages that it set aside."""

import sys
from typing import Annotated

import typer

from collector import clock
from collector.cli.options import DEFAULT_DB, AsJson, ConfigFile, Exit, OwnDb, group
from collector.cli.output import print_json, printable, say
from collector.cli.source import open_app
from lineage.text import counted
from lineage.timestamps import format_timestamp
from sql.errors import InputError

kafka_group = group("See how Kafka is read, and its rejected messages.")


@kafka_group.command()
def status(as_json: AsJson = False, db: OwnDb = DEFAULT_DB, config: ConfigFile = None) -> None:
    """Say how far the servers have read. Exits with 1 if they are behind or cannot read."""
    from monitors.kafka.progress import status_of

    app = open_app(db, config)
    if app.config.kafka is None:
        raise InputError(
            "The config has no kafka section. Add one with brokers and topics, or check --config."
        )
    with app.store.read() as connection:
        answer = status_of(connection, app.config.kafka, clock.now())
    is_fine = answer.is_current and not answer.problem
    if as_json:
        print_json(answer)
    else:
        state = ("up to date", "green") if is_fine else ("failing" if answer.problem else "behind", "red")
        say(f"The group {answer.group} on {', '.join(answer.topics)} is ", state, ".")
        say(answer.message)
        if answer.rejected:
            say(f"{counted(answer.rejected, 'message')} set aside: see `hopwatch kafka rejected`.")
    raise typer.Exit(Exit.FINE if is_fine else Exit.FAILING)


@kafka_group.command()
def rejected(
    limit: Annotated[int, typer.Option("--limit", min=1, max=1_000_000)] = 50,
    as_json: AsJson = False,
    db: OwnDb = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """List the messages that were no events, newest first."""
    from monitors.kafka.rejects import list_rejects

    with open_app(db, config).store.read() as connection:
        answer = list_rejects(connection, limit)
    if as_json:
        print_json(answer)
        return
    for message in answer.rejected:
        place = f"{message.topic}, partition {message.partition}, offset {message.offset}"
        say(
            f"{message.id:<7} ",
            (place, "bold"),
            f"  {format_timestamp(message.rejected_at)}  {counted(message.size, 'byte')}",
        )
        say(f"{'':8}{message.reason}")
    shown = f"{len(answer.rejected):,} of {counted(answer.total, 'rejected message')}."
    say(f"{shown} `hopwatch kafka show ID` prints one." if answer.total else "No rejected messages.")


@kafka_group.command()
def show(
    reject_id: Annotated[int, typer.Argument(metavar="ID")], db: OwnDb = DEFAULT_DB, config: ConfigFile = None
) -> None:
    """Print a rejected message: byte for byte, unless to a terminal."""
    from monitors.kafka.rejects import body_of

    with open_app(db, config).store.read() as connection:
        body = body_of(connection, reject_id)
    if sys.stdout.isatty():
        print(printable(body.decode(errors="backslashreplace")))
    else:
        sys.stdout.buffer.write(body)
        sys.stdout.flush()


@kafka_group.command()
def discard(
    ids: Annotated[list[int] | None, typer.Argument(metavar="[ID]...")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every rejected message.")] = False,
    db: OwnDb = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Delete rejected messages from the store."""
    from monitors.kafka import rejects

    if bool(ids) == everything:
        raise InputError("Give either the ids from `hopwatch kafka rejected`, or --all.")
    print(f"Discarded {counted(rejects.discard(open_app(db, config).store, ids or None), 'message')}.")
