"""Opsgenie, and its successor Jira Service Management, which kept a part of its alert API."""

from datetime import datetime
from typing import ClassVar
from urllib.parse import urlsplit

from lineage.text import shorten
from monitors.alerts.channels.base import Channel, Destination, region_of, request, web_address
from monitors.alerts.messages import AlertEvent, Message, Severity
from monitors.alerts.wording import body_of, defused, wording_of

OPSGENIE = {"us": "https://api.opsgenie.com/v2/alerts", "eu": "https://api.eu.opsgenie.com/v2/alerts"}
JSM = "https://api.atlassian.com/jsm/ops/integration/v2/alerts"
MESSAGE, DESCRIPTION = 130, 15_000
ACTIONS = {AlertEvent.RESOLVED: "close", AlertEvent.ACKNOWLEDGED: "acknowledge"}
HOPELESS = (400, 422)


class Opsgenie(Channel):
    schemes: ClassVar[tuple[str, ...]] = ("opsgenie",)
    hosts: ClassVar[tuple[str, ...]] = ("api.opsgenie.com", "api.eu.opsgenie.com")
    is_pager = True
    can_edit: ClassVar[bool] = True

    def check(self, destination: Destination) -> None:
        url, key = _endpoint_and_key(destination)
        web_address(url)
        if not key:
            raise ValueError("it needs its API key: write opsgenie://KEY or jsm://KEY, or add `key`")

    def send(self, destination: Destination, message: Message, now: datetime) -> None:
        alert, words, (url, key) = message.incident, wording_of(message), _endpoint_and_key(destination)
        if alert is None:
            return

        def call(method: str, action: str | None, body: object) -> None:
            address = f"{url}/{alert.key}/{action}?identifierType=alias" if action else url
            request(method, address, body, {"Authorization": f"GenieKey {key}"}, hopeless=HOPELESS)

        if message.event in ACTIONS:
            call("POST", ACTIONS[message.event], {"source": "hopwatch"})
            return
        first_line = shorten(defused(words.first_line), 1000)
        # The description is shown as HTML.
        description = f"{first_line}\n\n{body_of(message, DESCRIPTION - 1002)}".replace("<", "\u2039")
        priority = "P1" if alert.severity is Severity.PAGE else "P4"
        fields = {"message": shorten(first_line, MESSAGE), "description": description, "priority": priority}
        if message.event is AlertEvent.OPENED:
            call("POST", None, fields | {"alias": alert.key, "source": "hopwatch"})
        elif not self.can_edit or urlsplit(url).path.endswith(urlsplit(JSM).path):
            call("POST", "notes", {"note": description, "source": "hopwatch"})
        else:
            # Creating it again would only count it twice.
            for name, value in fields.items():
                call("PUT", name, {name: value})


class Jsm(Opsgenie):
    """An integration's key can only create, acknowledge, close and add a note."""

    schemes = ("jsm",)
    hosts = ("api.atlassian.com",)
    can_edit = False


def _endpoint_and_key(destination: Destination) -> tuple[str, str | None]:
    parts = urlsplit(destination.address)
    if parts.scheme == "opsgenie":
        return OPSGENIE[region_of(destination)], destination.key or parts.netloc
    if parts.scheme == "jsm":
        return JSM, destination.key or parts.netloc
    if parts.hostname == urlsplit(JSM).hostname and not parts.path.strip("/"):
        return JSM, destination.key
    base = destination.address.rstrip("/").removesuffix("/alerts").removesuffix("/v2")
    return f"{base}/v2/alerts", destination.key
