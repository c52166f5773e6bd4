"""Posts the message as JSON, signed if the route has a key."""

import hmac
from datetime import datetime

import msgspec

from monitors.alerts.channels.base import Channel, Destination, request
from monitors.alerts.messages import Message


class Webhook(Channel):
    def send(self, destination: Destination, message: Message, now: datetime) -> None:
        body, headers = msgspec.json.encode(message), {}
        if destination.key:
            # The time is signed too, so that a receiver can refuse a replay.
            sent_at = str(int(now.timestamp()))
            signature = hmac.new(
                destination.key.encode(), f"{sent_at}.".encode() + body, "sha256"
            ).hexdigest()
            headers = {"X-Hopwatch-Timestamp": sent_at, "X-Hopwatch-Signature": f"sha256={signature}"}
        request("POST", destination.address, body, headers, hopeless=())
