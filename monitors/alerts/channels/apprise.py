"""Any other service, through Apprise, which is an optional extra."""

import logging
from datetime import datetime
from importlib import import_module
from typing import Any

from lineage.text import shorten
from monitors.alerts.channels.base import Channel, DeliveryError, Destination
from monitors.alerts.messages import Event, Message
from monitors.alerts.wording import defused, wording_of

TITLE, BODY = 250, 15_000

# It logs addresses, which hold secrets.
logging.getLogger("apprise").setLevel(logging.CRITICAL)


class Apprise(Channel):
    def check(self, destination: Destination) -> None:
        _notifier(destination)

    def send(self, destination: Destination, message: Message, now: datetime) -> None:
        words, kind = wording_of(message), "success" if message.event is Event.RESOLVED else "failure"
        notifier, first_line = _notifier(destination), defused(words.first_line)
        # Apprise would send what is too long, and the service would refuse it.
        room = min(BODY, *(each.body_maxlen for each in notifier))
        title = shorten(first_line, min(room, *(each.title_maxlen or TITLE for each in notifier)))
        if any(not each.title_maxlen or each.overflow_amalgamate_title for each in notifier):
            room -= len(title) + 2
        body = words.body(room, inert=True)
        if not notifier.notify(body or title, title if body else "", kind, body_format="text"):
            raise DeliveryError("Apprise could not deliver it")


def _notifier(destination: Destination) -> Any:
    try:
        apprise = import_module("apprise")
    except ImportError:
        raise ValueError(
            "this kind of address needs Apprise; install it with pip install '.[apprise]'"
        ) from None
    notifier = apprise.Apprise()
    if not notifier.add(destination.address):
        raise ValueError(
            "neither Hopwatch nor Apprise knows this kind of address; a webhook's starts with https://"
        )
    return notifier
