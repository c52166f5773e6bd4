"""The right answer to a question: what the ledger holds, less what no event or config could show."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.blame.claims import Answer, Question
from benchmarks.blame.simulator.calendar import DAY, instant
from benchmarks.blame.simulator.deployment import Deployment, Lineage, Table, Task
from benchmarks.blame.simulator.faults import Fault, Kind
from benchmarks.blame.simulator.ledger import Blame, Ledger


@dataclass(frozen=True)
class Truth:
    ledger: Ledger
    # What must be named, and what is true but need not be.
    required: set[Blame]
    optional: set[Blame]
    gaps: set[str]
    table: Table | None = None

    def upstream(self) -> set[Blame]:
        """The faults of the tables that it is built from, at any distance."""
        tables, waiting = set(), list(self.table.inputs if self.table else ())
        while waiting:
            if (table := waiting.pop()) not in tables:
                tables.add(table)
                waiting += table.inputs
        return {blame for table in tables for blame in self.ledger.blames(table)}

    @property
    def faults(self) -> set[Fault]:
        return {blame.fault for blame in self.required | self.optional}

    @property
    def culprits(self) -> set[str]:
        return {blame.culprit for blame in self.required}

    def named_in(self, answer: Answer) -> set[str]:
        """A warning is enough where no event proves the harm. A check may stand for a hidden fault."""
        certain = {blame.culprit for blame in self.required if not blame.is_uncertain}
        # Like any other fault upstream, a skip may be given as a warning for a table that has yet to read it.
        named = set(map(self._culprit, answer.culprits - self._warnings(answer)))
        named |= set(map(self._culprit, answer.suspects)) & (self.culprits - certain)
        allowed = {blame.culprit for blame in self.optional}.union(
            *(self.ledger.reached_unseen[blame.fault] for blame in self.optional)
        )
        return named - (allowed - self.culprits)

    def errors_in(self, answer: Answer) -> Iterator[str]:
        named = self.named_in(answer)
        yield from (f"lacks {culprit}" for culprit in sorted(self.culprits - named))
        yield from (f"adds {culprit}" for culprit in sorted(named - self.culprits))
        for culprit in sorted(named & self.culprits):
            yield from self._interval_errors(culprit, answer.intervals.get(culprit, set()))
        yield from (f"lacks a gap about {table}" for table in sorted(self.gaps - answer.gaps))

    def describe(self) -> str:
        parts = {
            f"{blame.culprit} ({blame.fault.kind.name}"
            + ("" if blame.logical_date is None else f" for {_date(blame.logical_date)}")
            + ("" if self.ledger.stands(blame) else ", fixed")
            + (
                ", optional)"
                if blame in self.optional
                else ", at risk will do)"
                if blame.is_uncertain
                else ")"
            )
            for blame in self.required | self.optional
        }
        return (
            "; ".join([*sorted(parts), *(f"a gap about {table}" for table in sorted(self.gaps))]) or "healthy"
        )

    def _warnings(self, answer: Answer) -> set[str]:
        skips = answer.skips - self.culprits
        return skips and skips & {blame.culprit for blame in self.upstream()}

    def _interval_errors(self, culprit: str, said: set[float]) -> Iterator[str]:
        """A day that the culprit has since loaded may be listed while this table, or an input, lacks it."""
        dated = [
            blame
            for blame in self.required | self.optional
            if blame.culprit == culprit and blame.day is not None
        ]
        if not dated:
            return
        days = {start // DAY for start in said}
        owed = {blame.logical_date for blame in dated if blame in self.required and self.ledger.stands(blame)}
        yield from (
            f"lacks the interval {_date(date)} of {culprit}"
            for date in sorted(owed)
            if date // DAY not in days
        )
        allowed = {blame.logical_date for blame in dated} | self.ledger.open_dates(culprit)
        allowed |= {
            blame.logical_date
            for blame in self.upstream()
            if blame.culprit == culprit and blame.day is not None
        }
        for start in sorted(said):
            if not any(abs(start - date) < 1 for date in allowed):
                yield f"adds the interval {_date(start)} of {culprit}"

    def _culprit(self, name: str) -> str:
        blame = self.ledger.by_name.get(name)
        return blame.culprit if blame and name not in self.culprits else name


def truths(deployment: Deployment, ledger: Ledger, *, is_watched: bool) -> dict[Question, Truth]:
    """Every table is asked about, and every task that nothing ties to its table."""
    found = {}
    for table in deployment.tables:
        truth = _of_table(table, ledger, is_watched)
        found[Question(table, about_gaps=bool(truth.gaps))] = truth
    for task in deployment.tasks:
        if task.lineage is Lineage.NONE:
            found[Question(task)] = _of_task(task, ledger)
    return found


def describe(answer: Answer) -> str:
    parts = [
        name
        + ("" if name in answer.culprits else " (at risk)")
        + "".join(f" {_date(start)}" for start in sorted(answer.intervals.get(name, ())))
        for name in sorted(answer.culprits | answer.suspects)
    ]
    return "; ".join([*parts, *(f"a gap about {table}" for table in sorted(answer.gaps))]) or "no cause"


def _of_table(table: Table, ledger: Ledger, is_watched: bool) -> Truth:
    """A source that the automatic monitors watch need not be a gap."""
    blames = ledger.blames(table)
    hidden = {blame for blame in blames if blame.hidden_in}
    gaps = {blame.hidden_in.full_name for blame in hidden if not is_watched}
    return Truth(ledger, blames - hidden, hidden, gaps, table)


def _of_task(task: Task, ledger: Ledger) -> Truth:
    """Nobody can tell that a skip did harm without knowing of a table."""
    blames = ledger.overdue(task.output)
    skips = {blame for blame in blames if blame.fault.kind is Kind.SKIP}
    return Truth(ledger, blames - skips, skips, set())


def _date(seconds: float) -> str:
    return f"{instant(seconds):%FT%H:%M}"
