"""Posts the message as JSON, signed if the route has a key."""

import hmac
from collections import Counter
from datetime import datetime
from itertools import takewhile
from typing import Any

import msgspec

from monitors.alerts.channels.base import MOST_BYTES, Channel, Destination, request
from monitors.alerts.messages import Alert, Message
from monitors.alerts.wording import still_open_first

# Each is tried in turn: the most items of a list, and the most characters of a text.
CUTS = [(2**power, max(16 * 2**power, 200)) for power in range(12, -1, -1)]
# An incident's share of a long digest. Past that, whole incidents are left out.
LEAST_SHARE = 2000
ENVELOPE = 200
# A part of an address leads nowhere.
LINKS = ("url", "runbook", "cause.log_url")


class Webhook(Channel):
    def send(self, destination: Destination, message: Message, now: datetime) -> None:
        body, headers = _body(message), {}
        if destination.key:
            # The time is signed too, so that a receiver can refuse a replay.
            sent_at = str(int(now.timestamp()))
            signature = hmac.new(
                destination.key.encode(), f"{sent_at}.".encode() + body, "sha256"
            ).hexdigest()
            headers = {"X-Hopwatch-Timestamp": sent_at, "X-Hopwatch-Signature": f"sha256={signature}"}
        request("POST", destination.address, body, headers, hopeless=())


def _body(message: Message) -> bytes:
    room = MOST_BYTES - ENVELOPE
    incidents = _digested(message.incidents, room)
    rest = len(message.incidents) - len(incidents)
    return msgspec.json.encode(
        {
            "event": message.event,
            "incident": message.incident and _fitted(message.incident, room),
            "incidents": incidents,
            "id": message.id,
            "omitted": {"incidents": rest} if rest else {},
        }
    )


def _digested(alerts: list[Alert], room: int) -> list[msgspec.Raw]:
    """Leaves out resolved incidents before open ones, and keeps the order of the rest."""
    is_small = len(msgspec.json.encode(alerts)) + len(alerts) * len(',"omitted":{}') <= room
    share = room if is_small else max(room // len(alerts) - 1, LEAST_SHARE)
    kept = {}
    for alert in still_open_first(alerts):
        encoded = _fitted(alert, share)
        room -= len(encoded) + 1
        if room < 0:
            break
        kept[alert.key] = encoded
    return [kept[alert.key] for alert in alerts if alert.key in kept]


def _fitted(alert: Alert, room: int) -> msgspec.Raw:
    whole = msgspec.json.decode(msgspec.json.encode(alert))
    del whole["headline"]
    encoded = msgspec.json.encode(whole | {"omitted": {}})
    for items, characters in CUTS:
        if len(encoded) <= room:
            break
        omitted: Counter[str] = Counter()
        encoded = msgspec.json.encode(
            _cut(whole, "", items, characters, omitted) | {"omitted": dict(+omitted)}
        )
    return msgspec.Raw(encoded)


def _cut(value: Any, path: str, items: int, characters: int, omitted: Counter[str]) -> Any:
    """Counts in `omitted`, by path, the items and the characters that it leaves out."""
    if isinstance(value, dict):
        return {
            key: _cut(field, f"{path}.{key}".lstrip("."), items, characters, omitted)
            for key, field in value.items()
        }
    if isinstance(value, list):
        kept = value[:items]
        if path == "rerun":
            # A part of a command, or a plan with a hole, would look complete and do the wrong thing.
            kept = list(takewhile(lambda step: len(step["command"] or "") <= characters, kept))
        omitted[path] += len(value) - len(kept)
        return [
            _cut(item, path if isinstance(item, dict) else f"{path}.text", items, characters, omitted)
            for item in kept
        ]
    if isinstance(value, str) and len(value) > characters:
        omitted[path] += len(value) - (0 if path in LINKS else characters)
        return None if path in LINKS else value[:characters] + "…"
    return value
