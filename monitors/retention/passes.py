"""One pass of retention over everything that has a limit."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from lineage.explore.catalog import lasting_warnings
from lineage.graph.sql_inputs import link_parsed_inputs
from lineage.retention import Pruned, Question, prune_events
from lineage.settings import Settings
from lineage.snapshot import Snapshot
from monitors.bookmarks import Bookmarks
from monitors.checks.memory import Memory
from monitors.checks.monitor import EVENTS, Monitor
from monitors.retention.config import RetentionConfig
from monitors.retention.records import Pruner
from monitors.slos.review import WEEKS
from monitors.volume.reported import judge_reported
from sql.store import Store

# SQLite's waiting writers poll, at worst this far apart at first, so a shorter pause would starve them.
REST_SECONDS = 0.03
BOOKMARK = "pruned"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Deleted:
    events: int
    # Past their limit, but a verdict or the graph rests on them.
    events_kept: int
    check_results: int
    observations: int
    incidents: int


def prune(
    store: Store,
    settings: Settings,
    monitors: Sequence[Monitor],
    limits: RetentionConfig,
    now: datetime,
    *,
    dry_run: bool = False,
    rest: Callable[[], object] = partial(time.sleep, REST_SECONDS),  # noqa: B008
) -> Deleted:
    events, records = Pruned(0, 0), Pruner(store, rest, dry_run)
    if limits.events:
        link_parsed_inputs(store)
        others = list(_questions(monitors))
        events = prune_events(store, settings, now, limits.events, others=others, rest=rest, dry_run=dry_run)
    return Deleted(
        events=events.deleted,
        events_kept=events.kept,
        check_results=records.check_results(now - limits.check_results) if limits.check_results else 0,
        observations=records.observations(now - limits.observations) if limits.observations else 0,
        incidents=records.incidents(now - limits.incidents) if limits.incidents else 0,
    )


def prune_if_due(
    store: Store,
    settings: Settings,
    monitors: Sequence[Monitor],
    limits: RetentionConfig,
    clock: Callable[[], datetime],
) -> None:
    """The store says when the last pass ended, so that restarts neither repeat nor put off the next."""
    with store.read() as connection:
        last = Bookmarks(connection).get(BOOKMARK)
    if limits.every is None or (last and clock() - last < limits.every):
        return
    deleted = prune(store, settings, monitors, limits, clock())
    with store.write() as connection:
        bookmarks = Bookmarks(connection)
        bookmarks[BOOKMARK] = clock()
        bookmarks.save(connection)
    if counts := {kind: count for kind, count in vars(deleted).items() if count and kind != "events_kept"}:
        logger.info("Retention deleted %s.", ", ".join(f"{count:,} {kind}" for kind, count in counts.items()))


def _questions(monitors: Sequence[Monitor]) -> Iterator[Question]:
    """What the monitors read from events, beyond what the tracer does."""
    yield partial(lasting_warnings, length=WEEKS)
    yield from (partial(_reported_volume, monitor=each) for each in monitors if each.warehouse == EVENTS)


def _reported_volume(snapshot: Snapshot, monitor: Monitor) -> None:
    judge_reported(snapshot, monitor, Memory())
