"""A message in words, for the channels that people read. All of it may hold producers' text."""

import html
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from urllib.parse import quote

from lineage.producers.registry import merged_steps
from lineage.text import counted, listed, shorten
from lineage.timestamps import format_timestamp
from monitors.alerts.messages import READY_BY, Alert, AlertEvent, Message, headline, listed_intervals

MOST_LISTED = 15
# Slack takes 50 blocks.
MOST_DIGESTED = 40
# With the line that counts the rest, this fits in one section of Slack.
MOST_COMMANDS = 2700
MOST_ERROR = 1500
MOST_URL = 900
MOST_TITLE = 1000
MOST_CHANGES = 5
# The shares of those limits that are tried in turn, until a message fits its channel.
SCALES = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)
PREFIXES = {
    AlertEvent.RESOLVED: "Resolved: ",
    AlertEvent.REMINDER: "Still not acknowledged: ",
    AlertEvent.UPDATED: "Update: ",
}

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_LINKING = re.compile(
    r"""(?ix)
      (?<=:)(?=//) | (?<=www)(?=\.) | (?<=mailto:) | (?<=\])(?=\()
    | (?:(?<=^@)|(?<=\W@))(?=[\w!&]) | (?<=@)(?=everyone|here\b)
    | (?<=<)(?=[!@\#]|\w+:|a\s)"""
)


@dataclass(frozen=True)
class Wording:
    first_line: str
    paragraphs: list[str]
    commands: list[str]
    links: dict[str, str]

    def fits(self, limit: int) -> bool:
        """Whether an inert `body` of that length would leave nothing out."""
        return self.body(limit, inert=True) == self.body(sys.maxsize, inert=True)

    def body(self, limit: int, *, inert: bool = False) -> str:
        """`inert` is for readers that turn text into links. Commands and links are whole, or left out."""
        shown = defused if inert else str
        rerun = shown("\n".join(["Rerun, in this order:", *self.commands])) if self.commands else ""
        links = "\n".join(f"{label}: {url}" for label, url in self.links.items())
        ending: list[str] = []
        for part in (links, rerun):
            if part and len(part) + 2 <= limit * 2 // 3:
                ending.insert(0, part)
                limit -= len(part) + 2
        text = shorten(shown("\n\n".join(self.paragraphs)), limit) if limit > 0 else ""
        return "\n\n".join([text, *ending]).strip()


def fitted(message: Message, fits: Callable[[Wording], bool]) -> Wording:
    """The fullest wording that fits, or else the shortest. Unlike a cut, it keeps its counts of the rest."""
    for scale in SCALES:
        if fits(words := wording_of(message, scale)):
            break
    return words


def body_of(message: Message, limit: int) -> str:
    """Inert text of at most `limit` characters, to go below the first line."""
    return fitted(message, lambda words: words.fits(limit)).body(limit, inert=True)


def wording_of(message: Message, scale: float = 1) -> Wording:
    alert = message.incident
    if alert is None:
        return _digest(message.incidents, scale)
    first_line = PREFIXES.get(message.event, "") + shorten(
        _one_line(alert.title), max(ceil(MOST_TITLE * scale), 250)
    )
    incident = f"Incident {alert.id}"
    links = {incident: alert.url, "Log": alert.cause.log_url, "Runbook": alert.runbook}
    safe = {
        label: quote(url, safe="%/:?#[]@!$&'()*+,;=~")
        for label, url in links.items()
        if url and _is_web_link(url)
    }
    if message.event is AlertEvent.RESOLVED:
        return Wording(first_line, [], [], {label: url for label, url in safe.items() if label == incident})
    runbook = (
        [f"Runbook: {_excerpt(alert.runbook, ceil(MOST_URL * scale))}"]
        if alert.runbook and "Runbook" not in safe
        else []
    )
    paragraphs = [_CONTROL.sub("", paragraph) for paragraph in (*_paragraphs(alert, scale), *runbook)]
    return Wording(first_line, paragraphs, _commands(alert, scale), safe)


def defused(text: str) -> str:
    """A zero-width space keeps an address from becoming a link, and an @ from becoming a mention."""
    return _LINKING.sub("\u200b", text)


def still_open_first(alerts: list[Alert]) -> list[Alert]:
    return sorted(alerts, key=lambda alert: alert.title.startswith(PREFIXES[AlertEvent.RESOLVED]))


def _digest(alerts: list[Alert], scale: float) -> Wording:
    shown = still_open_first(alerts)[: ceil(MOST_DIGESTED * scale)]
    lines = [f"{alert.id}: {shorten(_one_line(alert.title), 300)}" for alert in shown]
    if rest := len(alerts) - len(lines):
        lines.append(f"and {rest:,} more: hopwatch incidents --all")
    return Wording(f"Hopwatch: {counted(len(alerts), 'warning')}", lines, [], {})


def _commands(alert: Alert, scale: float) -> list[str]:
    """Never a part of one: pasted, it would rebuild some tables and look complete."""
    # They are the last thing to shrink.
    steps, room = merged_steps(alert.rerun), MOST_COMMANDS * min(4 * scale, 1)
    commands: list[str] = []
    for step in steps[:MOST_LISTED]:
        # A warning goes with its command, or neither does.
        command = "\n".join(map(_one_line, step.lines))
        room -= len(html.escape(command, quote=False)) + 1
        if room < 0:
            break
        commands.append(command)
    if rest := len(steps) - len(commands):
        lead = f"and {rest:,} more" if commands else "too long for a message"
        commands.append(f"# {lead}: hopwatch incident show {alert.id}")
    return commands


def _paragraphs(alert: Alert, scale: float) -> list[str]:
    cause = alert.cause
    error, most = _excerpt(cause.message.strip(), ceil(MOST_ERROR * scale)), ceil(MOST_LISTED * scale)
    if not alert.id:
        return [error]
    owner = f" Owner: {shorten(cause.owner, 120)}." if cause.owner else ""
    what = shorten(alert.headline or headline(cause), 300)
    found = [f"Cause: {what}, since {format_timestamp(cause.since)}.{owner}\n{error}"]
    if cause.intervals:
        found.append(f"Open intervals: {listed_intervals(cause.intervals, most)}")
    if changes := [shorten(change.message, 300) for change in cause.changes]:
        found.append("Changed: " + listed(changes, ceil(MOST_CHANGES * scale), " "))
    impacts = [
        shorten(f"{slo.consumer} ({slo.dataset} {slo.indicator}): {slo.consequence}", 180)
        for slo in alert.slos
    ]
    affected = [shorten(dataset.name, 120) for dataset in alert.datasets]
    if deadlines := [
        f"{risk.summary}. {shorten(risk.message, 300)}" for risk in alert.deadlines if cause.check != READY_BY
    ]:
        found.append("Deadlines: " + listed(deadlines, most, "\n"))
    if impacts:
        found.append("SLO impact: " + listed(impacts, most, "\n"))
    if exposures := [shorten(str(exposure), 120) for exposure in alert.exposures]:
        found.append("Exposures: " + listed(exposures, most))
    if affected:
        found.append("Affected: " + listed(affected, most))
    return found


def _excerpt(text: str, limit: int) -> str:
    rest = len(text) - limit
    return f"{text[:limit]}… and {counted(rest, 'more character')}" if rest > 0 else text


def _one_line(text: str) -> str:
    return _CONTROL.sub("", " ".join(text.split()))


def _is_web_link(url: str) -> bool:
    return url.startswith(("http://", "https://")) and len(quote(url, safe="%/:")) <= MOST_URL
