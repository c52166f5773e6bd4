import subprocess

import pytest

from monitors.contracts.binding import unsaved
from sql.errors import InputError
from tests.support.registry import FAILING, PASSING, Shop, contract


@pytest.fixture
def shop(deployment, tmp_path, monkeypatch):
    for scope in ("GLOBAL", "SYSTEM"):
        monkeypatch.setenv(f"GIT_CONFIG_{scope}", str(tmp_path / "none"))
    (tmp_path / "repository").mkdir()
    return Shop(deployment, tmp_path / "repository")


def git(shop, *arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *map(str, arguments)]
    return subprocess.run(command, cwd=shop.folder.parent, capture_output=True, text=True, check=True).stdout


def commit(shop, name, text):
    path = shop.write(name, text)
    for arguments in (["init", "-qb", "main"], ["add", "contracts"], ["commit", "-qm", "first"]):
        git(shop, *arguments)
    return path


def test_the_branch_holds_only_the_change_and_the_users_work_is_untouched(shop):
    path = commit(shop, "orders.yaml", PASSING)
    (shop.folder.parent / "staged").write_text("x")
    git(shop, "add", "staged")
    path.write_text(FAILING)
    before = git(shop, "status", "--porcelain=v2", "--branch")
    proposal = shop.contracts.propose(FAILING, file=path)
    assert git(shop, "status", "--porcelain=v2", "--branch") == before
    assert git(shop, "diff", "--name-only", "main", proposal.branch) == "contracts/orders.yaml\n"
    assert git(shop, "show", f"{proposal.branch}:{proposal.path}") == FAILING
    assert "BREAKING: orders.amount is now required." in git(shop, "log", "-1", proposal.branch)
    assert shop.contracts.propose(FAILING, file=path).commit == proposal.commit


def test_a_numbered_contract_gets_its_next_number_and_is_pushed(shop, tmp_path):
    commit(shop, "orders/orders.v3.yaml", PASSING)
    git(shop, "init", "-q", "--bare", tmp_path / "remote")
    git(shop, "remote", "add", "origin", tmp_path / "remote")
    git(shop, "push", "-qu", "origin", "main")
    git(shop, "commit", "--allow-empty", "-qm", "not shared yet")
    shop.start(contracts={"folder": str(shop.folder), "git": {"remote": "origin"}})
    proposal = shop.contracts.propose(FAILING)
    assert proposal.path == "contracts/orders/orders.v4.yaml"
    subjects = git(shop, "--git-dir", tmp_path / "remote", "log", "--format=%s", proposal.branch)
    assert subjects == "Change the contract orders\nfirst\n"


def test_an_odd_id_author_and_note_stay_text(shop):
    commit(shop, "orders.yaml", PASSING)
    note = "--amend $(touch x) `y`"
    proposal = shop.contracts.propose(contract("../../-f x.lock"), by="--force", note=note)
    assert proposal.path.startswith("contracts/f-x-lock-")
    assert git(shop, "log", "-1", "--format=%an%n%b", proposal.branch).startswith(f"--force\n{note}\n")


def test_no_change_and_no_repository_are_refused(shop):
    assert not shop.contracts.can_propose
    with pytest.raises(InputError, match="not in a git repository"):
        shop.contracts.propose(PASSING)
    commit(shop, "orders.yaml", PASSING)
    with pytest.raises(InputError, match="nothing to propose"):
        shop.contracts.propose(PASSING)


def test_an_edited_file_that_is_already_in_force_is_compared_with_its_last_commit(shop):
    path = commit(shop, "orders.yaml", PASSING)
    path.write_text(FAILING)
    assert shop.contracts.replaced_by(unsaved(FAILING, str(path))).text == PASSING


@pytest.mark.parametrize("is_pulled", [False, True])
def test_a_colleagues_merged_change_is_kept_or_is_a_conflict(shop, is_pulled):
    original = f"# About\n{PASSING}"
    path = commit(shop, "orders.yaml", original)
    git(shop, "checkout", "-qb", "shared")
    path.write_text(original.replace("# About", "# Theirs"))
    git(shop, "commit", "-qam", "theirs")
    git(shop, "checkout", "-q", "shared" if is_pulled else "main")
    shop.start(contracts={"folder": str(shop.folder), "git": {"base": "shared"}})
    began = {"original": original} if is_pulled else {}
    proposal = shop.contracts.propose(f"# About\n{FAILING}", **began)
    assert git(shop, "show", f"{proposal.branch}:{proposal.path}") == f"# Theirs\n{FAILING}"
    with pytest.raises(InputError, match="conflict"):
        shop.contracts.propose(f"# Mine\n{PASSING}", **began)


def test_a_file_keeps_its_line_ends(shop):
    commit(shop, "orders.yaml", PASSING.replace("\n", "\r\n"))
    proposal = shop.contracts.propose(f"{PASSING}# More\n")
    assert git(shop, "diff", "--numstat", "main", proposal.branch).split()[:2] == ["1", "0"]
