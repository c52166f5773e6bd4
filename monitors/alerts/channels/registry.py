"""Every channel, and which one an address implies."""

from typing import Literal
from urllib.parse import urlsplit

from monitors.alerts.channels.apprise import Apprise
from monitors.alerts.channels.base import Channel
from monitors.alerts.channels.opsgenie import Opsgenie
from monitors.alerts.channels.pagerduty import PagerDuty
from monitors.alerts.channels.slack import Slack
from monitors.alerts.channels.smtp import Smtp
from monitors.alerts.channels.webhook import Webhook

ChannelName = Literal["webhook", "slack", "pagerduty", "opsgenie", "jsm", "smtp", "apprise"]

CHANNELS: dict[str, Channel] = {
    "webhook": Webhook(),
    "slack": Slack(),
    "pagerduty": PagerDuty(),
    "opsgenie": Opsgenie(),
    "jsm": Opsgenie(),
    "smtp": Smtp(),
    "apprise": Apprise(),
}
BY_SCHEME = {"pagerduty": "pagerduty", "opsgenie": "opsgenie", "jsm": "jsm", "smtp": "smtp", "smtps": "smtp"}
BY_HOST = {
    "hooks.slack.com": "slack",
    "events.pagerduty.com": "pagerduty",
    "events.eu.pagerduty.com": "pagerduty",
    "api.opsgenie.com": "opsgenie",
    "api.eu.opsgenie.com": "opsgenie",
    "api.atlassian.com": "jsm",
    "hooks.slack-gov.com": "slack",
}


def channel_for(address: str) -> str:
    parts = urlsplit(address)
    if parts.scheme in ("http", "https", ""):
        return BY_HOST.get(parts.hostname or "", "webhook")
    return BY_SCHEME.get(parts.scheme, "apprise")
