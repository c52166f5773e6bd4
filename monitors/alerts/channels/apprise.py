"""Any other service, through Apprise, which is an optional extra."""

import json
import logging
import subprocess
import sys
from datetime import datetime, timedelta
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import quote

from lineage.text import shorten
from monitors.alerts.channels.base import Channel, DeliveryError, Destination
from monitors.alerts.messages import AlertEvent, Message
from monitors.alerts.wording import defused, fitted, wording_of

TITLE, BODY = 250, 15_000
# Percent-encoded. It leaves room for a service that is sent the text twice, or as HTML.
MOST_BYTES = 30_000
CHILD = Path(__file__).with_name("apprise_child.py")

# It logs addresses, which hold secrets.
logging.getLogger("apprise").setLevel(logging.CRITICAL)


class Apprise(Channel):
    # It includes starting a process and loading Apprise.
    deadline = timedelta(seconds=30)

    def check(self, destination: Destination) -> None:
        _notifier(destination)

    def send(self, destination: Destination, message: Message, now: datetime) -> None:
        words, kind = wording_of(message), "success" if message.event is AlertEvent.RESOLVED else "failure"
        notifier, first_line = _notifier(destination), defused(words.first_line)
        # Apprise would send what is too long, and the service would refuse it.
        room = min(BODY, *(service.body_maxlen for service in notifier))
        title = shorten(first_line, min(room, *(service.title_maxlen or TITLE for service in notifier)))
        if any(not service.title_maxlen or service.overflow_amalgamate_title for service in notifier):
            room -= len(title) + 2
        body = fitted(
            message, lambda words: words.fits(room) and len(quote(words.body(room, inert=True))) <= MOST_BYTES
        ).body(room, inert=True)
        self._notify(address=destination.address, body=body or title, title=title if body else "", kind=kind)

    def _notify(self, **order: str) -> None:
        seconds = self.deadline.total_seconds()
        try:
            # The address is a secret, so it is no argument. -P keeps this file from hiding the library.
            child = subprocess.run(
                [sys.executable, "-P", CHILD],
                input=json.dumps({**order, "seconds": seconds + 1}).encode(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise DeliveryError(f"it did not finish answering within {seconds:g} s") from None
        if child.returncode:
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
