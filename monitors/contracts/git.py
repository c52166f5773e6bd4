"""Commits to a git repository without using its working tree, its index or its current branch."""

import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from lineage.redaction import redact
from lineage.text import storable
from sql.errors import InputError

TIMEOUT_SECONDS = 60
# Set when we are run from a hook. They would point git at another repository, or at the user's index.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_OWN = {"GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}


class Repository:
    """Paths are relative to its root. Contents and messages reach git on its input, never in a command."""

    def __init__(self, within: Path, environment: Mapping[str, str]) -> None:
        self._environment = {key: each for key, each in environment.items() if key not in _INHERITED} | _OWN
        self.root = next(each for each in (within.resolve(), *within.resolve().parents) if each.is_dir())
        try:
            self.root = Path(self._git("rev-parse", "--show-toplevel")).resolve()
        except InputError as error:
            raise InputError(f"{within} is not in a git repository that can be used. {error}") from None

    def path_of(self, path: Path) -> str:
        return (path.parent.resolve() / path.name).relative_to(self.root).as_posix()

    def commit_of(self, name: str) -> str | None:
        found = self._run("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        return found.stdout.decode().strip() or None

    def files_in(self, commit: str, folder: str) -> list[str]:
        listed = self._git("ls-tree", "-r", "-z", "--name-only", commit, "--", folder)
        return [each for each in listed.split("\0") if each]

    def content_of(self, commit: str, path: str) -> bytes | None:
        found = self._run("cat-file", "blob", f"{commit}:{path}")
        return None if found.returncode else found.stdout

    def tree_with(self, commit: str, path: str, text: str) -> str:
        blob = self._git("hash-object", "-w", "--stdin", given=text)
        with TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self._git("read-tree", commit, extra=index)
            self._git("update-index", "--add", "--cacheinfo", "100644", blob, path, extra=index)
            return self._git("write-tree", extra=index)

    def branch(self, name: str, tree: str, parent: str, message: str, author: str | None) -> str:
        """Returns its commit. A branch that exists is never moved."""
        ref = f"refs/heads/{name}"
        if existing := self.commit_of(ref):
            return existing
        commit = self._git("commit-tree", tree, "-p", parent, given=message, extra=self._identity(author))
        created = self._run("update-ref", ref, commit, "")
        if existing := self.commit_of(ref):
            return existing
        raise InputError(f"git could not create the branch {name}: {_complaint(created)}")

    def push(self, remote: str, branch: str) -> None:
        self._git("push", "--quiet", "--", remote, f"refs/heads/{branch}:refs/heads/{branch}")

    def _identity(self, author: str | None) -> dict[str, str]:
        # A server's account often has none, and git then refuses to commit.
        is_known = self._run("var", "GIT_COMMITTER_IDENT").returncode == 0
        fallback = {"NAME": "Hopwatch", "EMAIL": "hopwatch@localhost"}
        roles = () if is_known else ("AUTHOR", "COMMITTER")
        identity = {f"GIT_{role}_{part}": each for role in roles for part, each in fallback.items()}
        is_name = author and any(map(str.isalnum, author))
        return identity | ({"GIT_AUTHOR_NAME": storable(author or "")} if is_name else {})

    def _git(self, *arguments: str, given: str = "", extra: Mapping[str, str] | None = None) -> str:
        done = self._run(*arguments, given=given, extra=extra)
        if done.returncode:
            raise InputError(f"git {arguments[0]} failed: {_complaint(done)}")
        return done.stdout.decode(errors="surrogateescape").removesuffix("\n")

    def _run(
        self, *arguments: str, given: str = "", extra: Mapping[str, str] | None = None
    ) -> "subprocess.CompletedProcess[bytes]":
        try:
            return subprocess.run(
                ["git", *arguments],
                cwd=self.root,
                env={**self._environment, **(extra or {})},
                input=storable(given).encode(),
                capture_output=True,
                timeout=TIMEOUT_SECONDS,
                check=False,
            )
        except OSError as error:
            raise InputError(
                f"Cannot run git: {error.strerror}. Install it, and put it on the PATH."
            ) from None
        except subprocess.TimeoutExpired:
            raise InputError(f"git {arguments[0]} took over {TIMEOUT_SECONDS} seconds.") from None


def _complaint(done: "subprocess.CompletedProcess[bytes]") -> str:
    return redact(" ".join(done.stderr.decode(errors="replace").split()))
