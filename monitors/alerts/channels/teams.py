"""Microsoft Teams: an Adaptive Card, posted to a workflow's webhook."""

import re
from datetime import datetime, timedelta
from http import HTTPStatus

import msgspec

from monitors.alerts.channels.base import Channel, DeliveryError, Destination, request
from monitors.alerts.messages import AlertEvent, Message, Severity
from monitors.alerts.wording import Wording, defused, fitted

# Teams takes about 28 KB. This fits whether it counts UTF-8 or UTF-16.
MOST_BYTES = 13_500
_DATE_FUNCTION = re.compile(r"(?<=\{\{)(?=DATE\(|TIME\()")
_CONNECTOR_ERROR = re.compile(rb"returned HTTP error (\d{3})")


class Teams(Channel):
    hosts = (
        "*.api.powerplatform.com",
        "*.powerplatform.microsoft.us",
        "*.logic.azure.com",
        "*.logic.azure.us",
        "*.webhook.office.com",
    )
    # 60 requests in 30 seconds.
    pace = timedelta(seconds=0.5)

    def send(self, destination: Destination, message: Message, now: datetime) -> None:
        color = _color(message)
        words = fitted(message, lambda words: len(_body(words, color)) <= MOST_BYTES)
        too_large = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
        answer = request("POST", destination.address, _body(words, color), hopeless=(too_large,), read=500)
        # A connector answers 200, and reports a refusal only in the text.
        if refusal := _CONNECTOR_ERROR.search(answer):
            status = int(refusal[1])
            raise DeliveryError(f"it answered {status}", permanent=status == too_large, status=status)


def _color(message: Message) -> str:
    if message.event is AlertEvent.RESOLVED:
        return "good"
    return "attention" if message.incident and message.incident.severity is Severity.PAGE else "warning"


def _body(words: Wording, color: str) -> bytes:
    blocks = [_line(defused(words.first_line), weight="bolder", color=color)]
    for paragraph in words.paragraphs:
        lines = filter(str.strip, defused(paragraph).splitlines())
        blocks += [_line(line) | ({"spacing": "none"} if number else {}) for number, line in enumerate(lines)]
    if words.commands:
        # Not defused, since they are pasted.
        blocks.append(_line("Rerun, in this order:"))
        blocks += [_line(command, fontType="monospace") for command in words.commands]
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "msteams": {"width": "Full"},
        "body": blocks,
        "actions": [
            {"type": "Action.OpenUrl", "title": label, "url": url} for label, url in words.links.items()
        ],
    }
    attachment = {
        "contentType": "application/vnd.microsoft.card.adaptive",
        "contentUrl": None,
        "content": card,
    }
    return msgspec.json.encode({"type": "message", "attachments": [attachment]})


def _line(text: str, **style: str) -> dict[str, object]:
    """A TextRun, because a TextBlock would read producers' text as Markdown."""
    run = {"type": "TextRun", "text": _DATE_FUNCTION.sub("\u200b", text), **style}
    return {"type": "RichTextBlock", "inlines": [run]}
