"""Slack's incoming webhooks, and the webhooks that start its workflows."""

import html
from datetime import datetime, timedelta
from urllib.parse import urlsplit

import msgspec

from lineage.text import shorten
from monitors.alerts.channels.base import Channel, Destination, request
from monitors.alerts.messages import Message
from monitors.alerts.wording import Wording, body_of, defused, fitted, wording_of

SECTION, MOST_BLOCKS = 3000, 50
# Slack documents no limit for all blocks together, but is reported to refuse about 13,000 characters.
MOST_BYTES = 12_000
WORKFLOW_PATHS = ("/triggers/", "/workflows/")


class Slack(Channel):
    hosts = ("hooks.slack.com", "hooks.slack-gov.com")
    pace = timedelta(seconds=1)

    def send(self, destination: Destination, message: Message, now: datetime) -> None:
        is_workflow = urlsplit(destination.address).path.startswith(WORKFLOW_PATHS)
        body = _variables(message) if is_workflow else _post(fitted(message, _fits))
        request("POST", destination.address, body)


def _variables(message: Message) -> dict[str, str]:
    """A workflow takes only strings, at the top level. Each is always sent, since it may be required."""
    alert, title = message.incident, shorten(defused(wording_of(message).first_line), SECTION // 3)
    return {
        "text": f"{title}\n\n{body_of(message, SECTION - len(title) - 2)}".strip(),
        "title": title,
        "event": message.event.value,
        "severity": alert.severity.value if alert else "warn",
        "url": (alert and alert.url) or "",
    }


def _fits(words: Wording) -> bool:
    texts = [str(text["text"]) for text in _texts(words)]
    return len(texts) <= MOST_BLOCKS and len("".join(texts).encode()) <= MOST_BYTES


def _post(words: Wording) -> bytes:
    texts = _texts(words)
    blocks = [{"type": "section", "text": text} for text in texts]
    return msgspec.json.encode(
        {"text": texts[0]["text"], "mrkdwn": False, "unfurl_links": False, "blocks": blocks}
    )


def _texts(words: Wording) -> list[dict[str, object]]:
    texts: list[dict[str, object]] = [
        {"type": "plain_text", "emoji": False, "text": section}
        for paragraph in (words.first_line, *words.paragraphs)
        for section in _sections(defused(paragraph))
    ]
    if words.commands:
        # Not defused, since they are pasted. Slack links nothing in verbatim code.
        code = _escaped("\n".join(words.commands).replace("`", "'"))
        texts.append({"type": "mrkdwn", "verbatim": True, "text": f"```{code}```"})
    links = "  ".join(f"<{_escaped(url)}|{label}>" for label, url in words.links.items())
    if 0 < len(links) <= SECTION:
        texts.append({"type": "mrkdwn", "verbatim": True, "text": links})
    return texts


def _sections(text: str) -> list[str]:
    """Measured after escaping, and never split inside an entity."""
    if len(escaped := _escaped(text)) <= SECTION:
        return [escaped] if escaped else []
    middle = len(text) // 2
    return _sections(text[:middle]) + _sections(text[middle:])


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)
