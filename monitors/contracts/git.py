"""Proposes a change on a git branch of its own, without using the working tree, the index or HEAD."""

import re
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from lineage.names import key_of
from lineage.redaction import redact
from lineage.text import storable
from monitors.config.sections import GitConfig
from monitors.contracts.diff import ContractDiff
from monitors.contracts.folder import ContractFile
from monitors.contracts.lint import read_contract, read_valid_contract
from monitors.contracts.merge import TIMEOUT_SECONDS, merged
from monitors.contracts.registry import ContractVersion
from sql.errors import ConflictError, InputError

LONGEST_SLUG = 80
# Set when we are run from a hook. They would point git at another repository, or at the user's index.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_OWN = {"GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}


@dataclass(frozen=True)
class Proposal:
    branch: str
    commit: str
    # Within the repository.
    path: str
    # The remote that it was pushed to, if any.
    pushed: str | None
    diff: ContractDiff


class Repository:
    """Paths are relative to its root. Contents and messages reach git on its input, never in a command."""

    def __init__(self, within: Path, environment: Mapping[str, str]) -> None:
        self._environment = {key: value for key, value in environment.items() if key not in _INHERITED} | _OWN
        self.root = next(
            folder for folder in (within.resolve(), *within.resolve().parents) if folder.is_dir()
        )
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
        return [path for path in listed.split("\0") if path]

    def content_of(self, commit: str, path: str) -> bytes | None:
        found = self._run("cat-file", "blob", f"{commit}:{path}")
        return None if found.returncode else found.stdout

    def fork_point(self, commit: str) -> str | None:
        """The last commit that the checked-out branch shares with it."""
        return self._run("merge-base", "HEAD", commit).stdout.decode().strip() or None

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
        identity = {f"GIT_{role}_{part}": value for role in roles for part, value in fallback.items()}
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


def propose(
    repository: Repository,
    git: GitConfig,
    path: str,
    draft: ContractVersion,
    compare: Callable[[ContractVersion | None, ContractVersion], ContractDiff],
    original: str | None = None,
) -> Proposal:
    """A numbered `path` that is taken gets the next number. Proposing twice makes one branch.

    `original` is the text that the edit began from, if not that of the checked-out branch.
    """
    read_valid_contract(draft.text, draft.source)
    base = base_commit(repository, git)
    committed = committed_version(repository, base, path)
    if committed and committed.id != draft.id:
        raise ConflictError(f"{committed.source} holds the contract {committed.id}. Use a file of its own.")
    if committed:
        fork = repository.fork_point(base)
        checked_out = committed_version(repository, fork, path) if fork else committed
        draft = _rebased(draft, original or (checked_out.text if checked_out else ""), committed)
    if committed and committed.text == draft.text:
        raise InputError(f"There is nothing to propose: {committed.source} already has this text.")
    file = ContractFile(path)
    if file.version is not None:
        number = max(file.version, ((committed and committed.version) or 0) + 1)
        while repository.content_of(base, _renumbered(path, number)) is not None:
            number += 1
        path = _renumbered(path, number)
    diff = compare(committed, replace(draft, source=path))
    has_crlf = committed and b"\r\n" in (
        repository.content_of(base, committed.source.partition(":")[2]) or b""
    )
    tree = repository.tree_with(base, path, draft.text.replace("\n", "\r\n") if has_crlf else draft.text)
    branch = f"contract/{slug(draft.id)}-{tree[:8]}"
    commit = repository.branch(branch, tree, base, _message(draft, diff), draft.saved_by)
    if git.remote:
        try:
            repository.push(git.remote, branch)
        except InputError as error:
            raise InputError(f"The change is on the local branch {branch}, but {error}") from None
    return Proposal(branch, commit, path, git.remote, diff)


def _rebased(draft: ContractVersion, original: str, committed: ContractVersion) -> ContractVersion:
    """With what others have committed since the edit began."""
    text: str | None = _lf(draft.text)
    if _lf(original) != committed.text:
        text = merged(original, draft.text, committed.text)
    if text is None:
        raise ConflictError(
            f"Nothing was proposed: {committed.source} has changed since this edit began, and the two "
            "changes conflict. Pull, and make the change on the new text."
        )
    return replace(draft, text=text)


def _lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def slug(contract_id: str) -> str:
    """Safe in a path and in a branch's name. Two ids never share one."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "-", contract_id)[:LONGEST_SLUG].strip("-")
    return plain if plain == contract_id else f"{plain or 'contract'}-{key_of(contract_id) % 16**6:06x}"


def base_commit(repository: Repository, git: GitConfig) -> str:
    # Branching from HEAD would push whatever else its owner has committed and not yet shared.
    names = (
        [git.base] if git.base else [f"{git.remote}/HEAD", "@{upstream}", "HEAD"] if git.remote else ["HEAD"]
    )
    if commit := next(filter(None, map(repository.commit_of, names)), None):
        return commit
    raise InputError(
        f"{repository.root} has no commit named {names[-1]}. Commit something, or change contracts.git.base."
    )


def committed_version(repository: Repository, base: str, path: str) -> ContractVersion | None:
    """The file as the commit has it: for a numbered one, the newest of its family."""
    family = ContractFile(path).family
    near = map(ContractFile, repository.files_in(base, path.rpartition("/")[0] or "."))
    files = [file for file in near if file.family == family]
    for file in sorted(files, key=lambda file: -(file.version or 0)):
        with suppress(InputError):
            contract = read_contract(repository.content_of(base, file.path) or b"", file.path)
            return ContractVersion(
                contract.id, file.version, "folder", f"{base[:8]}:{file.path}", contract.text
            )
    return None


def _renumbered(path: str, number: int) -> str:
    return re.sub(r"\.v[0-9]+(?=(\.odcs)?\.\w+$)", f".v{number}", path)


def _message(draft: ContractVersion, diff: ContractDiff) -> str:
    subject = " ".join(f"{'Change' if diff.old else 'Add'} the contract {draft.id}".split())
    changes = "\n".join(f"- {'BREAKING: ' * change.breaking}{change.message}" for change in diff.changes)
    owners = f"Owners downstream: {', '.join(diff.owners)}" if diff.owners else None
    return "\n\n".join(filter(None, (subject, draft.note, changes, owners))) + "\n"


def _complaint(done: "subprocess.CompletedProcess[bytes]") -> str:
    return redact(" ".join(done.stderr.decode(errors="replace").split()))
