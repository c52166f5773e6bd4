"""Puts a change to a contract on a git branch of its own, for review."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from lineage.names import key_of
from monitors.config.contracts import GitConfig
from monitors.contracts.folder import ContractFile
from monitors.contracts.git import Repository
from monitors.contracts.harm import ContractDiff
from monitors.contracts.reading import read_contract
from monitors.contracts.versions import ContractVersion
from sql.errors import ConflictError, InputError

LONGEST_SLUG = 80


@dataclass(frozen=True)
class Proposal:
    branch: str
    commit: str
    # Within the repository.
    path: str
    # The remote that it was pushed to, if any.
    pushed: str | None
    diff: ContractDiff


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
    files = [each for each in near if each.family == family]
    for file in sorted(files, key=lambda each: -(each.version or 0)):
        with suppress(InputError):
            contract = read_contract(repository.content_of(base, file.path) or b"", file.path)
            return ContractVersion(
                contract.id, file.version, "folder", f"{base[:8]}:{file.path}", contract.text
            )
    return None


def propose(
    repository: Repository,
    git: GitConfig,
    path: str,
    draft: ContractVersion,
    compare: Callable[[ContractVersion | None, ContractVersion], ContractDiff],
) -> Proposal:
    """A numbered `path` that is taken gets the next number. Proposing twice makes one branch."""
    base = base_commit(repository, git)
    committed = committed_version(repository, base, path)
    if committed and committed.id != draft.id:
        raise ConflictError(f"{committed.source} holds the contract {committed.id}. Use a file of its own.")
    if committed and committed.text == draft.text:
        raise InputError(f"There is nothing to propose: {committed.source} already has this text.")
    file = ContractFile(path)
    if file.version is not None:
        number = max(file.version, ((committed and committed.version) or 0) + 1)
        while repository.content_of(base, renumbered(path, number)) is not None:
            number += 1
        path = renumbered(path, number)
    diff = compare(committed, replace(draft, source=path))
    tree = repository.tree_with(base, path, draft.text)
    branch = f"contract/{slug(draft.id)}-{tree[:8]}"
    commit = repository.branch(branch, tree, base, _message(draft, diff), draft.saved_by)
    if git.remote:
        try:
            repository.push(git.remote, branch)
        except InputError as error:
            raise InputError(f"The change is on the local branch {branch}, but {error}") from None
    return Proposal(branch, commit, path, git.remote, diff)


def renumbered(path: str, number: int) -> str:
    return re.sub(r"\.v[0-9]+(?=(\.odcs)?\.\w+$)", f".v{number}", path)


def _message(draft: ContractVersion, diff: ContractDiff) -> str:
    subject = " ".join(f"{'Change' if diff.old else 'Add'} the contract {draft.id}".split())
    changes = "\n".join(f"- {'BREAKING: ' * each.breaking}{each.message}" for each in diff.changes)
    owners = f"Owners downstream: {', '.join(diff.owners)}" if diff.owners else None
    return "\n\n".join(filter(None, (subject, draft.note, changes, owners))) + "\n"
