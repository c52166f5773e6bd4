"""Carries a change over from a re-written copy of a text to the original, whose layout may differ."""

from difflib import SequenceMatcher


def transplanted(original: str, before: str, after: str) -> str | None:
    """`before` is the original as our writer lays it out. The caller must check what comes back."""
    own, old, new = (each.splitlines() for each in (original, before, after))
    blocks = SequenceMatcher(None, [each.strip() for each in old], [each.strip() for each in own])
    places = {a + step: b + step for a, b, size in blocks.get_matching_blocks() for step in range(size)}
    places |= {-1: -1, len(old): len(own)}
    result = own.copy()
    for change, start, end, first, last in reversed(SequenceMatcher(None, old, new).get_opcodes()):
        if change == "equal":
            continue
        lower = places[start - 1] + 1 if start - 1 in places else places.get(start)
        upper = lower if start == end else places[end - 1] + 1 if end - 1 in places else places.get(end)
        if lower is None or upper is None:
            return None
        lines = new[first:last]
        # The nearest line at the same depth shows how far the original indents it.
        siblings = (
            index
            for index in reversed(range(end))
            if lines and index in places and old[index].strip() and _depth(old[index]) <= _depth(lines[0])
        )
        shift = next((_depth(own[places[index]]) - _depth(old[index]) for index in siblings), 0)
        result[lower:upper] = [
            " " * (_depth(each) + shift) + each.lstrip(" ") if each else "" for each in lines
        ]
    return "\n".join(result) + "\n"


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip(" "))
