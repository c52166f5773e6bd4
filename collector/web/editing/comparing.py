"""Compares texts line by line, and merges two people's edits."""

from dataclasses import dataclass
from difflib import SequenceMatcher, unified_diff
from itertools import pairwise

TONES = {"+": "good", "-": "bad", "@": "none"}


@dataclass(frozen=True)
class Line:
    tone: str
    text: str


def line_diff(old: str, new: str) -> list[Line]:
    lines = list(unified_diff(old.splitlines(), new.splitlines(), lineterm="", n=2))[2:]
    return [Line(TONES.get(each[0], ""), each) for each in lines]


def merged(base: str, ours: str, theirs: str) -> str | None:
    """None where both changed the same or adjacent lines, which only a person can settle."""
    lines = base.splitlines()
    changes = sorted(_changes(lines, ours.splitlines()) | _changes(lines, theirs.splitlines()))
    if any(later[0] <= earlier[1] for earlier, later in pairwise(changes)):
        return None
    for start, end, replacement in reversed(changes):
        lines[start:end] = replacement
    return "\n".join(lines) + "\n"


def _changes(old: list[str], new: list[str]) -> set[tuple[int, int, tuple[str, ...]]]:
    steps = SequenceMatcher(None, old, new).get_opcodes()
    return {
        (start, end, tuple(new[first:last])) for step, start, end, first, last in steps if step != "equal"
    }
