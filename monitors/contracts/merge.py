"""Merges two edits of one contract, with git's three-way merge."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from monitors.contracts.lint import lint_contract

TIMEOUT_SECONDS = 60


def merged(original: str, ours: str, theirs: str) -> str | None:
    """None if they conflict, if together they make no valid contract, or if git cannot be run."""
    versions = [
        text.replace("\r\n", "\n").removesuffix("\n").split("\n") for text in (ours, original, theirs)
    ]
    # git takes changes of neighbouring lines for a conflict, unless a line that nobody changed parts them.
    for gap in ("", "\x1e\n"):
        text = _merge_file(["".join(f"{line}\n{gap}" for line in lines) for lines in versions])
        if text is not None and lint_contract(text := text.replace(gap, ""), "contract").ok:
            return text
    return None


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
