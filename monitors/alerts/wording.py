"""A message in words, for the channels that people read. All of it may hold producers' text."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from lineage.instants import format_instant
from lineage.text import shorten
from lineage.tracing.rerun import merged_steps
from monitors.alerts.messages import Event, Message, Subject
from monitors.incidents.titles import headline

MOST_LISTED = 15
MOST_ERROR = 1500
MOST_URL = 900
PREFIXES = {
    Event.RESOLVED: "Resolved: ",
    Event.REMINDER: "Still not acknowledged: ",
    Event.UPDATED: "Update: ",
}

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_LINKING = re.compile(
    r"(?<=:)(?=//)|(?<=www)(?=\.)|(?:(?<=^@)|(?<=\W@))(?=[\w!&])|(?<=\])(?=\()|(?<=<)(?=[!@#])"
)


@dataclass(frozen=True)
class Wording:
    first_line: str
    paragraphs: list[str]
    commands: list[str]
    links: dict[str, str]

    def body(self, limit: int, *, inert: bool = False) -> str:
        """Shortened before the links, which survive. `inert` is for readers that turn text into links."""
        links = "\n".join(f"{label}: {url}" for label, url in self.links.items())
        rerun = ["Rerun, in this order:\n" + "\n".join(self.commands)] if self.commands else []
        text = "\n\n".join([*self.paragraphs, *rerun])
        return f"{shorten(defused(text) if inert else text, limit - len(links) - 2)}\n\n{links}".strip()


def wording_of(message: Message) -> Wording:
    subject = message.incident
    if subject is None:
        titles = _listed([_one_line(each.title) for each in message.incidents], "\n")
        return Wording(
            f"Hopwatch: {len(message.incidents)} warning{'s' * (len(message.incidents) != 1)}",
            [titles],
            [],
            {},
        )
    first_line = PREFIXES.get(message.event, "") + _one_line(subject.title)
    links = {"Incident": subject.url, "Log": subject.cause.log_url, "Runbook": subject.runbook}
    safe = {
        label: quote(url, safe="%/:?#[]@!$&'()*+,;=~")
        for label, url in links.items()
        if url and _is_web_link(url)
    }
    if message.event is Event.RESOLVED:
        return Wording(first_line, [], [], {label: url for label, url in safe.items() if label == "Incident"})
    runbook = [f"Runbook: {subject.runbook}"] if subject.runbook and "Runbook" not in safe else []
    commands = [step.command or f"# run {step.job.name}" for step in merged_steps(subject.rerun)]
    paragraphs = [_CONTROL.sub("", each) for each in (*_paragraphs(subject), *runbook)]
    return Wording(
        first_line, paragraphs, _listed([_one_line(each) for each in commands], "\n", "# ").splitlines(), safe
    )


def defused(text: str) -> str:
    """A zero-width space keeps an address from becoming a link, and an @ from becoming a mention."""
    return _LINKING.sub("\u200b", text)


def _paragraphs(subject: Subject) -> list[str]:
    cause = subject.cause
    owner = f" Owner: {cause.owner}." if cause.owner else ""
    found = [
        f"Cause: {headline(cause)}, since "
        f"{format_instant(cause.since)}.{owner}\n{shorten(cause.message.strip(), MOST_ERROR)}"
    ]
    found += ["Changed: " + " ".join(each.message for each in cause.changes[:5])] if cause.changes else []
    harmed = [
        f"{each.consumer} ({each.dataset} {each.indicator}): {each.consequence}" for each in subject.slos
    ]
    found += ["Harmed: " + _listed(harmed, "\n")] if harmed else []
    return found + (
        ["Affected: " + _listed([shorten(each.name, 120) for each in subject.datasets], ", ")]
        if subject.datasets
        else []
    )


def _listed(items: list[str], separator: str, lead: str = "") -> str:
    rest = [f"{lead}and {len(items) - MOST_LISTED:,} more"] if len(items) > MOST_LISTED else []
    return separator.join(items[:MOST_LISTED] + rest)


def _one_line(text: str) -> str:
    return _CONTROL.sub("", " ".join(text.split()))


def _is_web_link(url: str) -> bool:
    return url.startswith(("http://", "https://")) and len(quote(url, safe="%/:")) <= MOST_URL
