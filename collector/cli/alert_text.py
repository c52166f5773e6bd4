"""Silences and deliveries in the terminal."""

from collector import clock
from collector.briefing import Board
from collector.cli.output import say
from lineage.text import counted, listed
from lineage.timestamps import format_timestamp
from monitors.alerts.outbox import Delivery, DeliveryList
from monitors.alerts.silences import Mute, MuteList

MOST_COVERED = 20


def print_silences(answer: MuteList) -> None:
    for each in answer.silences:
        _print_silence(each)
    if not answer.silences:
        say("Nothing is silenced.")


def print_new_silence(mute: Mute, board: Board) -> None:
    """A pattern with a typo is a valid one, so this says what it caught."""
    _print_silence(mute)
    if covered := [str(each.id) for each in board.incidents if mute.id in (own.id for own in each.silences)]:
        say(f"It covers {counted(len(covered), 'open incident')}: {listed(covered, MOST_COVERED)}.")
    else:
        say(("It covers no incident that is open now.", "yellow"))


def print_undelivered(answer: DeliveryList) -> None:
    if not answer.deliveries:
        say("Nothing is stuck or lost.")
    for each in answer.deliveries:
        about = f" of incident {each.incident}" if each.incident else ""
        say(
            f"{format_timestamp(each.created_at)}  `{each.event}`{about} {fate_of(each)}: ",
            (each.last_error or "it is still queued", "red"),
        )


def _print_silence(mute: Mute) -> None:
    what = (f"{key} {value}" for key in ("incident", "dataset", "job") if (value := getattr(mute, key)))
    say((f"Silence {mute.id}  ", "bold"), f"{', '.join(what)}, {span_of(mute)}: {mute.reason}")


def span_of(mute: Mute) -> str:
    start = f"from {format_timestamp(mute.starts_at)} " if mute.starts_at > clock.now() else ""
    return f"{start}until {format_timestamp(mute.ends_at)}"


def fate_of(delivery: Delivery) -> str:
    return f"{'never reached' if delivery.state == 'failed' else 'has not reached'} {delivery.to}"
