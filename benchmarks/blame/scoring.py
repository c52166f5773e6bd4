"""Holds what a contestant says against the simulator's ledger."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from benchmarks.blame.claims import Alert, Answer, Question
from benchmarks.blame.simulator.calendar import DAY, HOUR, instant
from benchmarks.blame.simulator.deployment import Task
from benchmarks.blame.simulator.faults import Fault, Kind
from benchmarks.blame.simulator.ledger import Ledger
from benchmarks.blame.truth import Truth, describe

# Neither calls for an alert by itself.
QUIET = (Kind.RETRY, Kind.SKIP)


@dataclass
class Outcome:
    """What was said of one fault."""

    kind: Kind
    # The kinds of pipeline that it struck.
    pipelines: frozenset[str]
    overlapped: bool = False
    needs_alert: bool = False
    # By a message, or by an incident that was still open on its culprit.
    is_named: bool = False
    verdicts: int = 0
    exact: int = 0
    openings: int = 0
    seconds_to_detect: float | None = None

    @property
    def is_judged(self) -> bool:
        return self.needs_alert or self.verdicts > 0

    @property
    def is_unnamed(self) -> bool:
        return self.needs_alert and not self.is_named

    @property
    def is_exact(self) -> bool:
        return self.exact == self.verdicts and not self.is_unnamed


@dataclass
class Score:
    outcomes: list[Outcome] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    # A paragraph for each thing that was wrong.
    mistakes: list[str] = field(default_factory=list)

    def __add__(self, other: "Score") -> "Score":
        return Score(
            self.outcomes + other.outcomes, self.counts + other.counts, self.mistakes + other.mistakes
        )


class Scorer:
    def __init__(self, ledger: Ledger, calm_until: float) -> None:
        self._ledger, self._calm_until = ledger, calm_until
        self._outcomes: dict[Fault, Outcome] = {}
        self._score = Score()
        self.log: list[Alert] = []

    def judge_answers(
        self, truths: dict[Question, Truth], answers: dict[Question, Answer], now: float
    ) -> None:
        """What is sound, and said to be, does not count. A wrong answer counts against every fault in it."""
        counts, wrong = self._score.counts, defaultdict(list)
        for question, truth in truths.items():
            answer = answers[question]
            named, errors = truth.named_in(answer), ", ".join(truth.errors_in(answer))
            if not (truth.required or truth.gaps or named):
                continue
            counts.update(verdicts=1, exact=not errors)
            counts.update(
                called_sound=bool(truth.required) and not named, called_bad=bool(named) and not truth.faults
            )
            accused = filter(None, map(self._ledger.by_name.get, named - truth.culprits))
            for fault in truth.faults | {blame.fault for blame in accused}:
                self._outcome(fault).verdicts += 1
                self._outcome(fault).exact += not errors
            if errors:
                wrong[errors].append(question)
        for errors, (first, *others) in wrong.items():
            subject = first.subject
            asked = f"--job {subject.job}" if isinstance(subject, Task) else subject.full_name
            self._note(
                now,
                errors + (f" (and in {len(others)} more answers)" if others else ""),
                f"asked     hopwatch trace {asked} --at {instant(now):%FT%TZ}",
                f"wanted    {truths[first].describe()}",
                f"answered  {describe(answers[first])}",
            )

    def judge_alert(self, alert: Alert) -> None:
        self.log.append(alert)
        if alert.resolves:
            self._judge_resolution(alert)
            return
        counts, blame = self._score.counts, self._ledger.by_name.get(alert.culprit)
        outage = self._ledger.by_name.get(alert.scheduler)
        blame = outage if outage and alert.at < outage.fault.ends_at + HOUR else blame
        if alert.at < self._calm_until:
            counts.update(calm_pages=alert.pages, calm_warnings=alert.opens and not alert.pages)
            self._note(alert.at, f"on a calm day: {alert.text}")
            return
        counts.update(openings=alert.opens)
        if blame is None or alert.at > blame.fault.ends_at + DAY:
            if self._is_hidden_symptom(alert):
                return
            counts.update(stray_openings=alert.opens, stray_pages=alert.pages and alert.opens)
            if alert.opens:
                self._note(alert.at, f"names no culprit: {alert.text}")
            return
        outcome = self._outcome(blame.fault)
        outcome.is_named = True
        outcome.openings += alert.opens
        if alert.opens and (outcome.openings > 1 or blame.fault.kind is Kind.RETRY):
            self._note(alert.at, f"needless for {blame.fault.kind.name}: {alert.text}")
        if outcome.seconds_to_detect is None:
            outcome.seconds_to_detect = alert.at - (blame.fault.struck_at or 0)

    def close(self, faults: list[Fault], calm_table_days: int) -> Score:
        for fault in (fault for fault in faults if fault.struck_at is not None):
            outcome = self._outcome(fault)
            outcome.overlapped = fault.overlapped
            outcome.needs_alert = fault.spoiled_data and fault.kind not in QUIET
            outcome.is_named = (
                outcome.is_named or self._was_open_at_strike(fault) or self._was_called_paused(fault)
            )
            self._score.outcomes.append(outcome)
            if outcome.is_unnamed:
                self._note(fault.struck_at or 0, f"never named: {fault.kind.name} of {fault.label}")
        self._score.counts.update(calm_table_days=calm_table_days)
        return self._score

    def describe_faults(self, faults: list[Fault]) -> Iterator[str]:
        for fault in sorted(
            (fault for fault in faults if fault.struck_at), key=lambda fault: fault.struck_at
        ):
            outcome = self._outcome(fault)
            yield (
                f"{'ok  ' if outcome.is_exact else 'MISS'} {instant(fault.struck_at):%FT%H:%M} to "
                f"{instant(fault.ends_at):%FT%H:%M} {fault.kind.name} of {fault.label} "
                f"{sorted(fault.pipelines)}, repair: {fault.repair}, "
                f"{outcome.exact} of {outcome.verdicts} answers exact"
                + (", never named" if outcome.is_unnamed else "")
            )

    def _judge_resolution(self, alert: Alert) -> None:
        blame = self._ledger.by_name.get(alert.culprit)
        is_early = blame is not None and blame.fault.kind is not Kind.SKIP and self._ledger.still_harms(blame)
        self._score.counts.update(resolutions=1, early_resolutions=is_early)
        if is_early:
            self._note(alert.at, f"resolved early: {alert.text}")

    def _is_hidden_symptom(self, alert: Alert) -> bool:
        """Whether it is a check's, on a table that a fault has spoiled by a way that nobody can see."""
        return any(
            alert.culprit in tables and alert.at < fault.ends_at + 2 * DAY
            for fault, tables in self._ledger.reached_unseen.items()
        )

    def _was_open_at_strike(self, fault: Fault) -> bool:
        """A culprit that goes wrong again before it has recovered needs no second incident."""
        if fault.kind is Kind.OUTAGE:
            return False
        last = {alert.incident: alert for alert in self.log if alert.incident and alert.at <= fault.struck_at}
        names = self._ledger.names_of[fault]
        return any(
            alert.culprit in names and not (alert.resolves or alert.scheduler) for alert in last.values()
        )

    def _was_called_paused(self, fault: Fault) -> bool:
        """A scheduler outage at the same time has the same culprit, and takes the credit for the message."""
        return fault.kind is Kind.PAUSE and any(
            alert.culprit == fault.label
            and "(paused;" in alert.text
            and fault.starts_at <= alert.at <= fault.ends_at
            for alert in self.log
        )

    def _outcome(self, fault: Fault) -> Outcome:
        return self._outcomes.setdefault(fault, Outcome(fault.kind, fault.pipelines))

    def _note(self, time: float, *lines: str) -> None:
        self._score.mistakes.append(f"{instant(time):%FT%H:%M} " + "\n    ".join(lines))
