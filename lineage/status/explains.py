"""Which fault explains which. A fault that another explains is a symptom, and has no incident of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum, auto

from lineage.status.faults import CauseKind, Fault, SubjectKind

# The subjects whose faults are propagated along lineage.
TRACED = (SubjectKind.JOB, SubjectKind.SCHEDULE, SubjectKind.SKIP, SubjectKind.CHECK, SubjectKind.LOAD)

# How far a table's business time may run ahead of its loads. A date counts to the end of its day.
LONGEST_LAG = timedelta(days=1)
# From a gate's result to its task's FAIL event, by two clocks.
REPORTED_WITHIN = timedelta(minutes=10)
# When a run stalled is only an estimate, from its usual duration.
STALL_SLACK = timedelta(minutes=15)


class Link(Enum):
    """How a possible cause is related to the symptom. Whoever finds the pair says so."""

    # It is on the symptom's dataset or upstream of it.
    UPSTREAM = auto()
    # It is of the scheduler that starts the symptom's job.
    SCHEDULES = auto()
    # It is of a gate that stopped the symptom's task, or that ran the symptom's check.
    STOPS = auto()
    # The symptom's lineage check found it.
    FOUND_BY = auto()
    # It is on the dataset that the symptom's SLO measures, or upstream of it.
    MEASURED_BY = auto()
    # It appeared on some of the symptom's datasets in the sweep in which the symptom vanished.
    REPLACES = auto()
    # It was put down to the symptom, and still stands now that the symptom has ended.
    OUTLASTS = auto()


@dataclass(frozen=True)
class Pair:
    symptom: Fault
    cause: Fault
    # The cause is on the symptom's own dataset, or kept its writer from running.
    is_direct: bool = False
    # Each of their datasets is upstream of the other.
    is_in_loop: bool = False
    link: Link = Link.UPSTREAM


@dataclass(frozen=True)
class Explanation:
    is_cause: Callable[[Fault], bool]
    link: Link
    is_symptom: Callable[[Fault], bool]
    when: Callable[[Pair], bool]


def _of(*kinds: SubjectKind) -> Callable[[Fault], bool]:
    return lambda fault: fault.subject.kind in kinds


def _run(fault: Fault) -> bool:
    return fault.check is None


def _check(fault: Fault) -> bool:
    return fault.check is not None


def _learned_miss(fault: Fault) -> bool:
    return fault.subject.kind is SubjectKind.SCHEDULE and not (fault.breaks or fault.goes_by_clock)


def _check_of_amount(fault: Fault) -> bool:
    """Late, too few or too many rows. Nothing explains wrong ones."""
    return fault.check is not None and (fault.excess or not fault.bad_content)


def _emptied(fault: Fault) -> bool:
    return fault.is_emptied


def _any(fault: Fault) -> bool:
    return True


def _awaits_input(pair: Pair) -> bool:
    """A job whose schedule we only learned may be one that starts when its input is ready."""
    cause, miss = pair.cause, pair.symptom
    return cause.breaks and cause.dataset != miss.dataset and cause.since <= miss.latest_at


def _came_before_the_build(pair: Pair) -> bool:
    cause, emptied = pair.cause, pair.symptom
    is_upstream = cause.dataset != emptied.dataset and not pair.is_in_loop
    return is_upstream and (cause.breaks or cause.is_emptied) and cause.since <= emptied.since


def _left_rows_out(pair: Pair) -> bool:
    loaded_at = pair.symptom.loaded_at
    return (loaded_at is None or pair.cause.since <= loaded_at) and _could_cause(pair)


def _passed_rows_on(pair: Pair) -> bool:
    cause, symptom = pair.cause, pair.symptom
    if cause.dataset == symptom.dataset and symptom.kind is CauseKind.TEST_FAILED:
        # The producer's own test of lateness has found what our check has.
        return cause.kind is CauseKind.CHECK_FAILED and cause.breaks and not cause.bad_content
    if cause.dataset == symptom.dataset:
        is_surer = not cause.is_automatic or (_LOAD(cause) and not _LOAD(symptom))
        # A declared check that has seen the load still speaks for it while it awaits its next run.
        has_seen_it = _LOAD(symptom) and not cause.is_automatic and symptom.since <= cause.latest_at
        return has_seen_it or (symptom.is_automatic and is_surer and _could_cause(pair))
    # Tables in a loop must not all explain each other away.
    return not pair.is_in_loop and _could_cause(pair)


def _could_cause(pair: Pair) -> bool:
    cause, symptom = pair.cause, pair.symptom
    if cause.excess != symptom.excess and not symptom.is_automatic:
        return False
    if cause.is_bucket and symptom.is_bucket and cause.intervals[0].start >= symptom.intervals[0].end:
        return False
    # An interval that was skipped before the latest load explains only its own bucket.
    if cause.kind is CauseKind.SKIPPED and cause.is_partition and not symptom.is_bucket:
        return False
    arrived_until = symptom.rows_arrived_until
    if arrived_until and cause.latest_at + LONGEST_LAG < arrived_until and not pair.is_direct:
        return False
    # Missing rows show that a skip, or a miss by a learned schedule, did harm.
    has_not_run = cause.kind is CauseKind.SKIPPED or cause.subject.kind is SubjectKind.SCHEDULE
    # One automatic monitor may explain another, but never a declared check.
    return cause.breaks or has_not_run or _LOAD(cause) or (symptom.is_automatic and cause.is_automatic)


def _fell_due_since(pair: Pair) -> bool:
    """A silent scheduler's fault dates from the last run that it started."""
    slack = STALL_SLACK if pair.symptom.kind is CauseKind.LOST else timedelta()
    return not pair.symptom.is_fixed and pair.symptom.since + slack > pair.cause.since


def _began_by_then(pair: Pair) -> bool:
    """A fault that began after the gate's last result is one of its own."""
    return pair.symptom.since <= pair.cause.latest_at + REPORTED_WITHIN


def _found_no_bad_rows(pair: Pair) -> bool:
    """Missing rows are what a fault upstream leaves behind."""
    return not pair.symptom.bad_content


def _can_burn_it(pair: Pair) -> bool:
    """A load that did not happen makes no row invalid."""
    return pair.cause.bad_content or not pair.symptom.bad_content


def _came_first(pair: Pair) -> bool:
    """A late event has shown an older fault to be the root of the one that we had learned of."""
    cause, named = pair.cause, pair.symptom
    is_older = cause.since <= (named.learned_at or named.since)
    return is_older and cause.kind is not CauseKind.CHECK_FAILED and not named.is_fixed


def _is_still_stale(pair: Pair) -> bool:
    """An interval that the rerun itself left short or doubled is a new fault."""
    return pair.cause.dataset == pair.symptom.dataset and not pair.cause.intervals


_SCHEDULER, _GATE, _SLO = _of(SubjectKind.SCHEDULER), _of(SubjectKind.GATE), _of(SubjectKind.SLO)
_LOAD, _CHECK = _of(SubjectKind.LOAD), _of(SubjectKind.CHECK)
_SCHEDULED = _of(SubjectKind.SCHEDULE, SubjectKind.JOB)
_TASK_OR_CHECK = _of(SubjectKind.JOB, SubjectKind.CHECK)

# fmt: off
RULES = (
    #           A fault of  that is           explains one of   when it
    Explanation(_run,       Link.UPSTREAM,    _learned_miss,    _awaits_input),
    Explanation(_run,       Link.UPSTREAM,    _check_of_amount, _left_rows_out),
    Explanation(_run,       Link.UPSTREAM,    _emptied,         _came_before_the_build),
    Explanation(_check,     Link.UPSTREAM,    _check_of_amount, _passed_rows_on),
    Explanation(_SCHEDULER, Link.SCHEDULES,   _SCHEDULED,       _fell_due_since),
    Explanation(_GATE,      Link.STOPS,       _TASK_OR_CHECK,   _began_by_then),
    Explanation(_any,       Link.FOUND_BY,    _GATE,            _found_no_bad_rows),
    Explanation(_any,       Link.MEASURED_BY, _SLO,             _can_burn_it),
    Explanation(_any,       Link.REPLACES,    _of(*TRACED),     _came_first),
    Explanation(_CHECK,     Link.OUTLASTS,    _of(*TRACED),     _is_still_stale),
)
# fmt: on

_BY_LINK = {link: [rule for rule in RULES if rule.link is link] for link in Link}


def may_be_symptom(fault: Fault) -> bool:
    """Of a fault upstream."""
    return any(rule.is_symptom(fault) for rule in _BY_LINK[Link.UPSTREAM])


def explains(pair: Pair) -> bool:
    return any(
        rule.is_symptom(pair.symptom) and rule.is_cause(pair.cause) and rule.when(pair)
        for rule in _BY_LINK[pair.link]
    )
