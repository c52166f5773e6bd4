"""Prints contracts, their histories and their differences."""

from collections import Counter

from collector.cli import checking
from collector.cli.output import notes, say
from lineage.text import counted
from lineage.timestamps import format_timestamp
from monitors.contracts.changes import TIGHTENED, Change
from monitors.contracts.harm import ContractDiff
from monitors.contracts.proposing import Proposal
from monitors.contracts.status import WORST_FIRST, ContractList, ContractStatus
from monitors.contracts.versions import VersionList, pin

INDENT = " " * 12


def print_list(answer: ContractList) -> None:
    for each in answer.contracts:
        _headline(each)
    if not answer.contracts and not answer.problems:
        say("There are no contracts. Publish one, or set contracts.folder in the config.")
    for problem in answer.problems:
        _problem(problem.message)


def print_status(contract: ContractStatus) -> None:
    _headline(contract)
    if contract.problem:
        _problem(contract.problem)
    for rule in contract.rules:
        say("  ", _word(rule.status, 10), (rule.table, "bold"), f"  {rule.check}  {rule.message}")


def print_history(answer: VersionList) -> None:
    for each in answer.versions:
        if each.retired_at:
            say(
                ("retired", "dim"),
                notes(format_timestamp(each.retired_at), each.retired_by, each.retired_because),
            )
        saved = format_timestamp(each.saved_at) if each.saved_at else each.source
        say((each.ref, "bold"), notes(saved, each.saved_by, each.note))


def print_diff(diff: ContractDiff) -> None:
    say((f"{diff.old} -> {diff.new}" if diff.old else f"{diff.new} is a new contract.", "bold"))
    for change in diff.changes:
        harmless = ("STRICTER", "yellow") if change.kind == TIGHTENED else ("safe", "dim")
        word, style = ("BREAKING", "bold red") if change.breaking else harmless
        say((f"{word:<10}", style), change.message)
        _harm(change)
    for gap in diff.gaps:
        say(("Note: ", "yellow"), gap)
    if diff.owners:
        say(f"Owners to tell: {', '.join(diff.owners)}")
    breaking = sum(each.breaking for each in diff.changes)
    say(
        f"{counted(len(diff.changes), 'change')}, {breaking or 'none'} breaking."
        if diff.changes
        else "No changes."
    )


def print_proposal(proposal: Proposal) -> None:
    print_diff(proposal.diff)
    say(f"{proposal.path} is on the branch ", (proposal.branch, "bold"), f", as {proposal.commit[:8]}.")
    if proposal.pushed:
        say(f"It is pushed to {proposal.pushed}.")
    else:
        say(f"To share it: git push origin {proposal.branch}")


def _harm(change: Change) -> None:
    for hit in change.downstream:
        columns = ", ".join(hit.columns) if hit.columns else "any column"
        say(f"{INDENT}hits {hit.dataset.name} ({columns})", _owned(hit.owner))
    for each in change.consumers:
        say(f"{INDENT}hits {each.consumer}, which relies on {each.dataset.name}", _owned(each.owner))


def _headline(contract: ContractStatus) -> None:
    counts = Counter(each.status for each in contract.rules)
    tally = [f"{counts[each]} {each}" for each in WORST_FIRST if counts[each]]
    tally += [f"{contract.not_enforced} not enforced"] if contract.not_enforced else []
    place = "registry" if contract.origin == "registry" else contract.source
    say(
        _word(contract.status, len(INDENT)),
        (pin(contract.id, contract.version), "bold"),
        f"  {', '.join(tally)}" if tally else "",
        (f"  {place}", "dim"),
        _owned(contract.owner),
    )


def _problem(message: str) -> None:
    for number, line in enumerate(message.splitlines()):
        say((INDENT if number else f"{'Problem:':<12}", "bold magenta"), line)


def _word(status: str, width: int) -> tuple[str, str]:
    return f"{status.upper():<{width}}", checking.STYLES.get(status, "dim")


def _owned(owner: str | None) -> str:
    return f"  [{owner}]" if owner else ""
