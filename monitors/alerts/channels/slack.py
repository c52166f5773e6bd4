"""Slack's incoming webhooks."""

import html
import re
from datetime import datetime, timedelta

from monitors.alerts.channels.base import Channel, Destination, request
from monitors.alerts.messages import Message
from monitors.alerts.wording import defused, wording_of

SECTION = 3000


class Slack(Channel):
    hosts = ("hooks.slack.com", "hooks.slack-gov.com")
    pace = timedelta(seconds=1)

    def send(self, destination: Destination, message: Message, now: datetime) -> None:
        words = wording_of(message)
        texts = [_plain(each) for each in (words.first_line, *words.paragraphs)]
        if words.commands:
            # Not defused, since they are pasted. Slack links nothing in verbatim code.
            code = _escaped("\n".join(words.commands).replace("`", "'"), SECTION - 6)
            texts.append({"type": "mrkdwn", "verbatim": True, "text": f"```{code}```"})
        if links := "  ".join(
            f"<{html.escape(url, quote=False)}|{label}>" for label, url in words.links.items()
        ):
            texts += [{"type": "mrkdwn", "verbatim": True, "text": links}] if len(links) <= SECTION else []
        blocks = [{"type": "section", "text": each} for each in texts]
        body = {"text": texts[0]["text"], "mrkdwn": False, "unfurl_links": False, "blocks": blocks}
        request("POST", destination.address, body)


def _plain(text: str) -> dict[str, object]:
    return {"type": "plain_text", "emoji": False, "text": _escaped(defused(text), SECTION)}


def _escaped(text: str, limit: int) -> str:
    """Measured after escaping, and never cut inside an entity."""
    escaped = html.escape(text, quote=False)
    return escaped if len(escaped) <= limit else re.sub(r"&\w*$", "", escaped[: limit - 1]) + "…"
