"""What the sweep makes of events that are still in Kafka: a run that seems absent may only be unread."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from lineage.snapshot import Snapshot
from lineage.status.faults import CauseKind
from lineage.timestamps import EARLIEST
from monitors.bookmarks import Bookmarks
from monitors.config.sections import Config
from monitors.incidents.assessment import Assessment
from monitors.incidents.records import Incident, Report
from monitors.incidents.titles import KAFKA
from monitors.incidents.untraced import untraced_cause
from monitors.kafka.progress import CURRENT_WITHIN, Sighting, progress_of
from monitors.kafka.status import describe

ROOT = "kafka:"
AWAITED = "kafka awaited"
TOO_FAR_BEHIND = timedelta(minutes=5)
# A longer pause between sweeps was downtime, ours or the store's.
AWAY = timedelta(minutes=2)
LONGEST_DEFAULT_GRACE = timedelta(minutes=15)
RECENT_RUNS = (CauseKind.MISSED, CauseKind.LOST)
OUTCOMES = (CauseKind.FAILED, CauseKind.TEST_FAILED, CauseKind.SKIPPED, CauseKind.MARKED_SUCCESS)


@dataclass(frozen=True)
class Backlog:
    progress: Sighting
    # Since when the consumer has had its chance: our start, or the end of our last downtime.
    awaited_since: datetime
    timeout_of: timedelta
    now: datetime

    @property
    def read_until(self) -> datetime:
        return self.progress.read_until or EARLIEST

    @property
    def is_awaited(self) -> bool:
        """Whether the store is behind Kafka, with hope of catching up."""
        return not self.progress.is_current(self.now) and self._has_hope

    @property
    def _has_hope(self) -> bool:
        return self.now - max(self.progress.moved_at or EARLIEST, self.awaited_since) < self.timeout_of

    def may_clear(self, incident: Incident) -> bool:
        """Whether events that are yet to be read could show that there is nothing to tell."""
        cause = incident.report.cause
        is_unread = self.read_until < incident.opened_at
        if cause.kind in RECENT_RUNS:
            # A consumer that is always behind always has a latest run that it has not reached.
            is_beyond = self.is_awaited and self.read_until < cause.since + LONGEST_DEFAULT_GRACE
            return (is_unread or is_beyond) and self._has_hope
        # A failure is a fact. It waits only while its repair may be moments behind it.
        is_moving = self.now - (self.progress.moved_at or EARLIEST) <= CURRENT_WITHIN
        return cause.kind in OUTCOMES and is_unread and self.is_awaited and is_moving


def backlog_at(snapshot: Snapshot, config: Config, bookmarks: Bookmarks) -> Backlog | None:
    if config.kafka is None:
        bookmarks.pop(AWAITED, None)
        return None
    if (
        AWAITED not in bookmarks
        or snapshot.now - bookmarks.get("swept", snapshot.now) > config.sweep_every + AWAY
    ):
        bookmarks[AWAITED] = snapshot.now
    # In the view's snapshot, so that it speaks of the very events that the sweep sees.
    progress = progress_of(snapshot.connection, config.kafka.group) or Sighting()
    return Backlog(progress, bookmarks[AWAITED], config.kafka.timeout_of, snapshot.now)


def assess_backlog(backlog: Backlog | None, open_roots: Iterable[str]) -> dict[str, Assessment | None]:
    """Alerts are never held back for long without somebody being told why."""
    is_open = ROOT in open_roots
    if backlog is None or backlog.progress.is_current(backlog.now):
        return {ROOT: None} if is_open else {}
    if not is_open and backlog.now - max(backlog.read_until, backlog.awaited_since) < TOO_FAR_BEHIND:
        return {}
    cause = untraced_cause(
        describe(backlog.progress), backlog.progress.read_until or backlog.awaited_since, check=KAFKA
    )
    return {ROOT: Assessment(Report(cause, [], []), is_fault=True, is_news=True)}
