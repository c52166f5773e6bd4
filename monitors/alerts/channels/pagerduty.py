"""PagerDuty's Events API, version 2."""

from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from lineage.text import shorten
from monitors.alerts.channels.base import Channel, Destination, region_of, request, web_address
from monitors.alerts.messages import AlertEvent, Message, Severity
from monitors.alerts.wording import body_of, defused, wording_of

HOSTS = {"us": "events.pagerduty.com", "eu": "events.eu.pagerduty.com"}
SUMMARY, DETAILS = 1024, 20_000
ACTIONS = {AlertEvent.RESOLVED: "resolve", AlertEvent.ACKNOWLEDGED: "acknowledge"}


class PagerDuty(Channel):
    schemes = ("pagerduty",)
    hosts = tuple(HOSTS.values())
    is_pager = True
    # 120 calls a minute for each routing key.
    pace = timedelta(seconds=0.5)

    def check(self, destination: Destination) -> None:
        url, key = _endpoint_and_key(destination)
        web_address(url)
        if not key:
            raise ValueError("PagerDuty needs its routing key: write pagerduty://KEY, or add `key`")

    def send(self, destination: Destination, message: Message, now: datetime) -> None:
        alert, words, (url, key) = message.incident, wording_of(message), _endpoint_and_key(destination)
        if alert is None:
            return
        if message.event is AlertEvent.UPDATED and alert.cause.fixed:
            # If someone has resolved the alert there, a trigger would wake them with the good news.
            return
        body: dict[str, Any] = {
            "routing_key": key,
            "dedup_key": alert.key,
            "event_action": ACTIONS.get(message.event, "trigger"),
        }
        if message.event not in ACTIONS:
            source = alert.cause.job or alert.cause.dataset
            body["links"] = [{"href": href, "text": label} for label, href in words.links.items()]
            body["payload"] = {
                "summary": shorten(defused(words.first_line), SUMMARY),
                "source": shorten(source.name, 255) if source else "hopwatch",
                "severity": "critical" if alert.severity is Severity.PAGE else "warning",
                "custom_details": {"details": body_of(message, DETAILS)},
            }
        request("POST", url, body)


def _endpoint_and_key(destination: Destination) -> tuple[str, str | None]:
    parts = urlsplit(destination.address)
    if parts.scheme == "pagerduty":
        key = destination.key or parts.netloc.partition("@")[0]
        return f"https://{HOSTS[region_of(destination)]}/v2/enqueue", key
    standard = f"{parts.scheme}://{parts.netloc}/v2/enqueue"
    if parts.path.startswith("/integration/"):
        # The address that PagerDuty shows beside the key.
        return standard, destination.key or parts.path.split("/")[2]
    return destination.address if parts.path.strip("/") else standard, destination.key
