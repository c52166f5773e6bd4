"""Which fault explains which. A fault that another explains is a symptom, and no root cause."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from lineage.status.faults import CauseKind, Fault, SubjectKind

# How far a table's business time may run ahead of its loads. A date counts to the end of its day.
LONGEST_LAG = timedelta(days=1)


@dataclass(frozen=True)
class Pair:
    """A fault that may be a symptom, and one on the same dataset or upstream of it."""

    symptom: Fault
    cause: Fault
    # The cause is on the symptom's own dataset, or kept its writer from running.
    is_direct: bool
    # Each of their datasets is upstream of the other.
    is_in_loop: bool


@dataclass(frozen=True)
class Rule:
    is_symptom: Callable[[Fault], bool]
    is_cause: Callable[[Fault], bool]
    holds: Callable[[Pair], bool]


def _is_learned_miss(fault: Fault) -> bool:
    return fault.subject.kind is SubjectKind.SCHEDULE and not fault.breaks


def _is_of_a_run(fault: Fault) -> bool:
    return fault.check is None


def _is_of_amount(fault: Fault) -> bool:
    """Late, too few or too many rows. Nothing explains wrong ones."""
    return fault.check is not None and (fault.excess or not fault.bad_content)


def _is_of_a_check(fault: Fault) -> bool:
    return fault.check is not None


def _awaits_input(pair: Pair) -> bool:
    """A job whose schedule we only learned may be one that starts when its input is ready."""
    cause, miss = pair.cause, pair.symptom
    return cause.breaks and cause.dataset != miss.dataset and cause.since <= miss.latest_at


def _left_rows_out(pair: Pair) -> bool:
    loaded_at = pair.symptom.loaded_at
    return (loaded_at is None or pair.cause.since <= loaded_at) and _could_cause(pair)


def _passed_rows_on(pair: Pair) -> bool:
    cause, symptom = pair.cause, pair.symptom
    if cause.dataset == symptom.dataset:
        return symptom.is_automatic and not cause.is_automatic and _could_cause(pair)
    # Tables in a loop must not all explain each other away.
    return not pair.is_in_loop and _could_cause(pair)


def _could_cause(pair: Pair) -> bool:
    cause, symptom = pair.cause, pair.symptom
    if cause.excess != symptom.excess and not symptom.is_automatic:
        return False
    arrived_until = symptom.rows_arrived_until
    if arrived_until and cause.latest_at + LONGEST_LAG < arrived_until and not pair.is_direct:
        return False
    # One thing that we learned may explain another, but never a declared check.
    is_learned = cause.is_automatic or cause.subject.kind is SubjectKind.SCHEDULE
    return cause.breaks or cause.kind is CauseKind.SKIPPED or (symptom.is_automatic and is_learned)


RULES = (
    Rule(_is_learned_miss, _is_of_a_run, _awaits_input),
    Rule(_is_of_amount, _is_of_a_run, _left_rows_out),
    Rule(_is_of_amount, _is_of_a_check, _passed_rows_on),
)


def may_be_symptom(fault: Fault) -> bool:
    return any(rule.is_symptom(fault) for rule in RULES)


def explains(pair: Pair) -> bool:
    return any(
        rule.is_symptom(pair.symptom) and rule.is_cause(pair.cause) and rule.holds(pair) for rule in RULES
    )
