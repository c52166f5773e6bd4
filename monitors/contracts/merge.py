"""Merges two edits of one contract, with git's three-way merge."""

import re
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from monitors.contracts.lint import lint_contract

TIMEOUT_SECONDS = 60
GAP = "\x1e"
_PADDING = re.compile(f"^{GAP}.*\n", re.MULTILINE)


def merged(original: str, ours: str, theirs: str) -> str | None:
    """None if they conflict, if together they make no valid contract, or if git cannot be run."""
    versions = [
        text.replace("\r\n", "\n").removesuffix("\n").split("\n") for text in (ours, original, theirs)
    ]
    for padded in (list, _with_gaps, _with_block_ends):
        text = _merge_file(["".join(f"{line}\n" for line in padded(lines)) for lines in versions])
        if text is not None and lint_contract(text := _PADDING.sub("", text), "contract").ok:
            return text
    return None


def _with_gaps(lines: Iterable[str]) -> Iterator[str]:
    """git takes changes of neighbouring lines for a conflict, unless an unchanged line parts them."""
    for line in lines:
        yield from (line, GAP)


def _with_block_ends(lines: Iterable[str]) -> Iterator[str]:
    """Parts a line that is added at the end of one block from a change to the next."""
    opened: list[tuple[int, str]] = []
    for line in lines:
        indent = len(line) - len(line.lstrip())
        while line.strip() and opened and opened[-1][0] >= indent:
            yield from (GAP + opened.pop()[1], GAP)
        if line.strip():
            opened.append((indent, line))
        yield from (line, GAP)
    for _, line in reversed(opened):
        yield from (GAP + line, GAP)


def _merge_file(texts: list[str]) -> str | None:
    with TemporaryDirectory() as scratch:
        names = ("ours", "original", "theirs")
        for name, text in zip(names, texts, strict=True):
            Path(scratch, name).write_bytes(text.encode())
        command = ["git", "merge-file", "--stdout", *names]
        try:
            done = subprocess.run(
                command, cwd=scratch, capture_output=True, timeout=TIMEOUT_SECONDS, check=False
            )
        except (OSError, subprocess.TimeoutExpired):
            return None
    return None if done.returncode else done.stdout.decode()
