"""Any other service, through Apprise, which is an optional extra."""

import logging
from datetime import datetime
from typing import Any

from monitors.alerts.channels.base import Channel, DeliveryError, Destination
from monitors.alerts.messages import Event, Message
from monitors.alerts.wording import defused, wording_of

BODY = 10_000

# It logs addresses, which hold secrets.
logging.getLogger("apprise").setLevel(logging.CRITICAL)


class Apprise(Channel):
    def check(self, destination: Destination) -> None:
        _notifier(destination)

    def send(self, destination: Destination, message: Message, now: datetime) -> None:
        words, kind = wording_of(message), "success" if message.event is Event.RESOLVED else "failure"
        title = defused(words.first_line)
        # Apprise shortens each to the service's limit.
        if not _notifier(destination).notify(
            words.body(BODY, inert=True) or title, title, kind, body_format="text"
        ):
            raise DeliveryError("Apprise could not deliver it")


def _notifier(destination: Destination) -> Any:
    try:
        import apprise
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
