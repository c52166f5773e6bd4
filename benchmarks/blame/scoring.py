"""Holds what a contestant says against the simulator's ledger."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from benchmarks.blame.claims import Alert
from benchmarks.blame.simulator.calendar import DAY, HOUR, instant
from benchmarks.blame.simulator.deployment import Table
from benchmarks.blame.simulator.faults import Fault, Kind
from benchmarks.blame.simulator.ledger import Ledger

# Neither calls for an alert by itself.
QUIET = (Kind.RETRY, Kind.SKIP)


@dataclass
class Outcome:
    """What was said of one fault."""

    kind: Kind
    overlapped: bool = False
    needs_alert: bool = False
    verdicts: int = 0
    exact: int = 0
    openings: int = 0
    seconds_to_detect: float | None = None


@dataclass
class Score:
    outcomes: list[Outcome] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    # A line for each thing that was wrong.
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

    def judge_verdicts(self, blamed: dict[Table, set[str]], now: float) -> None:
        """A table that is sound, and said to be, does not count."""
        counts, wrong = self._score.counts, defaultdict(list)
        for table, names in blamed.items():
            truth = self._ledger.blames(table)
            expected = {each.culprit for each in truth}
            said = {each if each in expected else self._culprit(each) for each in names}
            if not (expected or said):
                continue
            counts.update(verdicts=1, exact=said == expected, called_sound=not said, called_bad=not expected)
            for fault in {each.fault for each in truth}:
                self._outcome(fault).verdicts += 1
                self._outcome(fault).exact += said == expected
            if said != expected:
                kinds = {each.culprit: each.fault.kind.name for each in truth}
                lacking = sorted(f"{each} ({kinds[each]})" for each in expected - said)
                wrong[f"lacks {lacking}, adds {sorted(said - expected)}"].append(table.name)
        for mistake, tables in wrong.items():
            self._note(now, f"{len(tables)} verdicts, as of {tables[0]}: {mistake}")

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
            counts.update(stray_openings=alert.opens, stray_pages=alert.pages and alert.opens)
            if alert.opens:
                self._note(alert.at, f"names no culprit: {alert.text}")
            return
        outcome = self._outcome(blame.fault)
        outcome.openings += alert.opens
        if alert.opens and (outcome.openings > 1 or blame.fault.kind is Kind.RETRY):
            self._note(alert.at, f"needless for {blame.fault.kind.name}: {alert.text}")
        if outcome.seconds_to_detect is None:
            outcome.seconds_to_detect = alert.at - (blame.fault.struck_at or 0)

    def close(self, faults: list[Fault], calm_table_days: int) -> Score:
        for fault in (each for each in faults if each.struck_at is not None):
            outcome = self._outcome(fault)
            outcome.overlapped = fault.overlapped
            outcome.needs_alert = fault.spoiled_data and fault.kind not in QUIET
            self._score.outcomes.append(outcome)
            if outcome.needs_alert and outcome.seconds_to_detect is None:
                self._note(fault.struck_at or 0, f"never named: {fault.kind.name} of {fault.label}")
        self._score.counts.update(calm_table_days=calm_table_days)
        return self._score

    def _judge_resolution(self, alert: Alert) -> None:
        blame = self._ledger.by_name.get(alert.culprit)
        is_early = blame is not None and blame.fault.kind is not Kind.SKIP and self._ledger.still_harms(blame)
        self._score.counts.update(resolutions=1, early_resolutions=is_early)
        if is_early:
            self._note(alert.at, f"resolved early: {alert.text}")

    def _culprit(self, name: str) -> str:
        blame = self._ledger.by_name.get(name)
        return blame.culprit if blame else name

    def _outcome(self, fault: Fault) -> Outcome:
        return self._outcomes.setdefault(fault, Outcome(fault.kind))

    def _note(self, time: float, mistake: str) -> None:
        self._score.mistakes.append(f"day {time // DAY:.0f}, {instant(time):%FT%H:%M}: {mistake}")
