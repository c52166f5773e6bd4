"""Prints contracts, their histories and their differences."""

import sys
from collections import Counter

from collector.cli.output import CHECK_STYLES, notes, printable, say
from lineage.text import counted
from lineage.timestamps import format_timestamp
from monitors.contracts.diff import CHANGED, LOOSENED, TIGHTENED, ContractChange, ContractDiff
from monitors.contracts.git import Proposal
from monitors.contracts.lint import Lint
from monitors.contracts.registry import VersionList, pin
from monitors.contracts.status import WORST_FIRST, ContractList, ContractStatus

INDENT = " " * 12


def print_lint(lint: Lint) -> None:

    for rule in lint.rules:
        state = ("enforced      ", "green") if rule.enforced else ("not enforced  ", "yellow")
        say(state, (rule.name, "bold"), f"  {rule.reason}", "; only warns" * (rule.severity == "warn"))
    listed = {f"{rule.name} is not enforced: {rule.reason}" for rule in lint.rules}
    for problem in (problem for problem in lint.problems if problem.message not in listed):
        print(printable(f"{lint.source}:{problem.line}: {problem.level}: {problem.message}"), file=sys.stderr)
    errors = sum(problem.level == "error" for problem in lint.problems)
    enforced = f"{sum(rule.enforced for rule in lint.rules):,} of {counted(len(lint.rules), 'rule')} enforced"
    say(
        (lint.source, "bold"),
        f": valid, {enforced}" if lint.ok else (f": {counted(errors, 'error')}", "bold red"),
        f", {counted(len(lint.problems) - errors, 'warning')}.",
    )


def print_list(answer: ContractList) -> None:
    for contract in answer.contracts:
        _headline(contract)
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
    for version in answer.versions:
        if version.retired_at:
            say(
                ("retired", "dim"),
                notes(format_timestamp(version.retired_at), version.retired_by, version.retired_because),
            )
        saved = format_timestamp(version.saved_at) if version.saved_at else version.source
        say((version.ref, "bold"), notes(saved, version.saved_by, version.note))


def print_diff(diff: ContractDiff) -> None:
    say((f"{diff.old} -> {diff.new}" if diff.old else f"{diff.new} is a new contract.", "bold"))
    for change in diff.changes:
        word, style = _label(change)
        say((f"{word:<10}", style), change.message)
        _print_impact(change)
    for gap in diff.gaps:
        say(("Note: ", "yellow"), gap)
    if diff.owners:
        say(f"Owners to notify: {', '.join(diff.owners)}")
    breaking = sum(change.breaking for change in diff.changes)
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


def _label(change: ContractChange) -> tuple[str, str]:
    if change.breaking:
        return "BREAKING", "bold red"
    if change.kind == TIGHTENED:
        return "STRICTER", "yellow"
    if change.kind in LOOSENED:
        return "LOOSER", "yellow"
    return ("CHANGED", "yellow") if change.kind in CHANGED else ("safe", "dim")


def _print_impact(change: ContractChange) -> None:
    for hit in change.downstream:
        columns = ", ".join(hit.columns) if hit.columns else "any column"
        say(f"{INDENT}hits {hit.dataset.name} ({columns})", _owned(hit.owner))
    for consumer in change.consumers:
        say(
            f"{INDENT}hits {consumer.consumer}, which relies on {consumer.dataset.name}",
            _owned(consumer.owner),
        )


def _headline(contract: ContractStatus) -> None:
    counts = Counter(rule.status for rule in contract.rules)
    tally = [f"{counts[status]} {status}" for status in WORST_FIRST if counts[status]]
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
    return f"{status.upper():<{width}}", CHECK_STYLES.get(status, "dim")


def _owned(owner: str | None) -> str:
    return f"  [{owner}]" if owner else ""
