"""`hopwatch kafka`: how far the consumer group has come, and the messages that it set aside."""

import sys
from typing import Annotated

import typer

from collector.cli.groups import group
from collector.cli.options import DEFAULT_DB, AsJson, ConfigFile, Exit, OwnDb
from collector.cli.sources import local
from lineage.text import counted
from sql.errors import InputError

app = group("See how Kafka is read, and its rejected messages.")


@app.command()
def status(as_json: AsJson = False, db: OwnDb = DEFAULT_DB, config: ConfigFile = None) -> None:
    """Say how far the servers have read. Exits with 1 if they are behind or cannot read."""
    from collector import clock
    from collector.cli.output import print_json, say
    from monitors.kafka.status import status_of

    site = local(db, config)
    if site.config.kafka is None:
        raise InputError(
            "The config has no kafka section. Add one with brokers and topics, or check --config."
        )
    with site.store.read() as connection:
        answer = status_of(connection, site.config.kafka, clock.now())
    is_fine = answer.is_current and not answer.problem
    if as_json:
        print_json(answer)
    else:
        state = ("up to date", "green") if is_fine else ("in trouble" if answer.problem else "behind", "red")
        say(f"The group {answer.group} on {', '.join(answer.topics)} is ", state, ".")
        say(answer.message)
        if answer.rejected:
            say(f"{counted(answer.rejected, 'message')} set aside: see `hopwatch kafka rejected`.")
    raise typer.Exit(Exit.FINE if is_fine else Exit.FAILING)


@app.command()
def rejected(
    limit: Annotated[int, typer.Option("--limit", min=1, max=1_000_000)] = 50,
    as_json: AsJson = False,
    db: OwnDb = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """List the messages that were no events, newest first."""
    from collector.cli.output import print_json, say
    from lineage.timestamps import format_timestamp
    from monitors.kafka.rejects import list_rejects

    with local(db, config).store.read() as connection:
        answer = list_rejects(connection, limit)
    if as_json:
        print_json(answer)
        return
    for each in answer.rejected:
        place = f"{each.topic}, partition {each.partition}, offset {each.offset}"
        say(
            f"{each.id:<7} ",
            (place, "bold"),
            f"  {format_timestamp(each.rejected_at)}  {counted(each.size, 'byte')}",
        )
        say(f"{'':8}{each.reason}")
    shown = f"{len(answer.rejected):,} of {counted(answer.total, 'rejected message')}."
    say(f"{shown} `hopwatch kafka show ID` prints one." if answer.total else "No rejected messages.")


@app.command()
def show(
    reject_id: Annotated[int, typer.Argument(metavar="ID")], db: OwnDb = DEFAULT_DB, config: ConfigFile = None
) -> None:
    """Print a rejected message: byte for byte, unless to a terminal."""
    from collector.cli.output import printable
    from monitors.kafka.rejects import body_of

    with local(db, config).store.read() as connection:
        body = body_of(connection, reject_id)
    if sys.stdout.isatty():
        print(printable(body.decode(errors="backslashreplace")))
    else:
        sys.stdout.buffer.write(body)
        sys.stdout.flush()


@app.command()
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
    print(f"Discarded {counted(rejects.discard(local(db, config).store, ids or None), 'message')}.")
