"""PagerDuty's Events API, version 2."""

from datetime import datetime, timedelta
from typing import Any, ClassVar
from urllib.parse import urlsplit

from lineage.text import shorten
from monitors.alerts.channels.base import Channel, Destination, request, web_address
from monitors.alerts.messages import Event, Message
from monitors.alerts.wording import defused, wording_of
from monitors.incidents.records import Severity

ENDPOINT = "https://events.pagerduty.com/v2/enqueue"
SUMMARY, DETAILS = 1024, 20_000
ACTIONS = {Event.RESOLVED: "resolve", Event.ACKNOWLEDGED: "acknowledge"}


class PagerDuty(Channel):
    is_pager: ClassVar[bool] = True
    # 120 calls a minute for each routing key.
    pace: ClassVar[timedelta] = timedelta(seconds=0.5)

    def check(self, destination: Destination) -> None:
        url, key = _endpoint_and_key(destination)
        web_address(url)
        if not key:
            raise ValueError("PagerDuty needs its routing key: write pagerduty://KEY, or add `key`")

    def send(self, destination: Destination, message: Message, now: datetime) -> None:
        subject, words, (url, key) = message.incident, wording_of(message), _endpoint_and_key(destination)
        if subject is None:
            return
        body: dict[str, Any] = {
            "routing_key": key,
            "dedup_key": subject.key,
            "event_action": ACTIONS.get(message.event, "trigger"),
        }
        if message.event not in ACTIONS:
            source = subject.cause.job or subject.cause.dataset
            body["links"] = [{"href": href, "text": label} for label, href in words.links.items()]
            body["payload"] = {
                "summary": shorten(defused(words.first_line), SUMMARY),
                "source": shorten(source.name, 255) if source else "hopwatch",
                "severity": "critical" if subject.severity is Severity.PAGE else "warning",
                "custom_details": {"details": words.body(DETAILS, inert=True)},
            }
        request("POST", url, body)


def _endpoint_and_key(destination: Destination) -> tuple[str, str | None]:
    parts = urlsplit(destination.address)
    if parts.scheme == "pagerduty":
        return ENDPOINT, destination.key or parts.netloc.partition("@")[0]
    if parts.path.startswith("/integration/") and not destination.key:
        # The address that PagerDuty shows beside the key.
        return f"{parts.scheme}://{parts.netloc}/v2/enqueue", parts.path.split("/")[2]
    return destination.address, destination.key
