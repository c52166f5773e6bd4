"""Every channel, and which one an address implies."""

from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from monitors.alerts.channels.apprise import Apprise
from monitors.alerts.channels.base import Channel
from monitors.alerts.channels.opsgenie import Jsm, Opsgenie
from monitors.alerts.channels.pagerduty import PagerDuty
from monitors.alerts.channels.slack import Slack
from monitors.alerts.channels.smtp import Smtp
from monitors.alerts.channels.teams import Teams
from monitors.alerts.channels.webhook import Webhook

CHANNELS: dict[str, Channel] = {
    "webhook": Webhook(),
    "slack": Slack(),
    "teams": Teams(),
    "pagerduty": PagerDuty(),
    "opsgenie": Opsgenie(),
    "jsm": Jsm(),
    "smtp": Smtp(),
    "apprise": Apprise(),
}


def channel_for(address: str) -> str:
    parts = urlsplit(address)
    is_web = parts.scheme in ("http", "https", "")
    for name, channel in CHANNELS.items():
        has_host = any(fnmatchcase(parts.hostname or "", host) for host in channel.hosts)
        if has_host if is_web else parts.scheme in channel.schemes:
            return name
    return "webhook" if is_web else "apprise"
