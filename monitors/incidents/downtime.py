"""When no server could take events. A run that looks missed or lost then may only have gone unheard."""

from datetime import datetime, timedelta

from sqlalchemy import Connection

from lineage.status.faults import CauseKind
from lineage.trace.answers import Cause
from lineage.trace.downtime import DOWN, UP
from monitors.config.sections import Config
from monitors.watermarks import Watermarks
from sql.columns import store_time
from sql.members import RENEW_EVERY, last_ingesting

# Senders retry for about this long, so a shorter absence of ours loses nothing.
HARMLESS = timedelta(seconds=10)
# Only the last downtime is kept, so those that come in a burst are joined.
JOINED_WITHIN = timedelta(minutes=15)
# For a store that no server has ingested into yet, such as a restored one, the last sweep is the evidence.
LONGEST_USUAL_SWEEP = timedelta(minutes=1)
# A run that was due, or that began, this long before we went down may have reported while we were.
BEFORE_DOWNTIME = {CauseKind.MISSED: timedelta(minutes=15), CauseKind.LOST: timedelta(hours=1)}

Downtime = tuple[datetime, datetime]


def may_be_unheard(cause: Cause, downtime: Downtime | None) -> bool:
    if downtime is None or cause.reason or cause.kind not in BEFORE_DOWNTIME:
        return False
    return downtime[0] - BEFORE_DOWNTIME[cause.kind] <= cause.since <= downtime[1]


def note_return(connection: Connection, now: datetime) -> Downtime | None:
    """For a server that can take events, just before it records so. Returns the downtime that this ends."""
    last, slack = last_ingesting(connection), RENEW_EVERY
    if last is None:
        last, slack = Watermarks(connection).get("swept", now), LONGEST_USUAL_SWEEP
    if now - last <= slack + HARMLESS:
        return None
    watermarks = Watermarks(connection)
    watermarks[DOWN], watermarks[UP] = _joined(watermarks, last, now)
    watermarks.save(connection)
    return last, now


def note_sweep(
    connection: Connection, watermarks: Watermarks, config: Config, now: datetime, *, is_first: bool
) -> Downtime | None:
    """The last time that we were away, if ever. A gap between sweeps is none, while events were taken."""
    last_sweep, watermarks["swept"] = watermarks.get("swept", now), now
    last = last_ingesting(connection)
    if last is None and is_first and now - last_sweep > config.sweep_every + HARMLESS:
        watermarks.update({DOWN: last_sweep, UP: now})
    # Read again: a server may have come back since the sweep took its snapshot.
    known = watermarks if last is None else Watermarks(connection)
    if last and store_time(connection) - last > RENEW_EVERY + HARMLESS:
        return _joined(known, last, now)
    return (known[DOWN], known[UP]) if DOWN in known else None


def _joined(watermarks: Watermarks, down: datetime, up: datetime) -> Downtime:
    is_burst = UP in watermarks and down - watermarks[UP] < JOINED_WITHIN
    return min(watermarks[DOWN], down) if is_burst else down, up
