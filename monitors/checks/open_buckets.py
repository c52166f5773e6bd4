"""The buckets that a volume check has found wrong and not seen right since. Each result carries them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from math import ceil
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import msgspec

from lineage.settings import OpenBucket
from lineage.timestamps import HOUR


class Finding(NamedTuple):
    # When the check first found it, or the first of the wrong buckets that lead up to it.
    since: datetime
    is_excess: bool


class Stretch(msgspec.Struct, array_like=True, frozen=True):
    """Buckets in a row, on the wall clock, so that a long outage takes no more room than a short one."""

    start: datetime
    count: int
    hours: int
    finding: Finding

    @property
    def walls(self) -> list[datetime]:
        return [self.start + index * self.hours * HOUR for index in range(self.count)]


class Backlog(msgspec.Struct, frozen=True):
    stretches: tuple[Stretch, ...] = ()
    # The status of the latest bucket alone, which is what an SLO counts.
    latest_status: str | None = None

    def findings(self, step: timedelta) -> dict[datetime, Finding]:
        """Those of buckets of another size say nothing of these."""
        alike = (stretch for stretch in self.stretches if stretch.hours * HOUR == step)
        return {wall: stretch.finding for stretch in alike for wall in stretch.walls}

    def buckets(self, zone: ZoneInfo) -> tuple[OpenBucket, ...]:
        return tuple(
            OpenBucket(
                _in_utc(wall, zone),
                end := _in_utc(wall + stretch.hours * HOUR, zone),
                *stretch.finding,
                found_at=stretch.finding.since + max(ceil((end - stretch.finding.since) / step), 0) * step,
            )
            for stretch in self.stretches
            for step in [stretch.hours * HOUR]
            for wall in stretch.walls
        )


@dataclass(frozen=True)
class Outstanding:
    """What a run starts from: the last backlog, and what people have accepted."""

    backlog: Backlog
    accepted_at: datetime | None
    accepted_starts: Collection[datetime]


def backlog_of(row: Any) -> Backlog | None:
    """Of a stored result that is no gate's."""
    return msgspec.json.decode(row.anomaly, type=Backlog) if row and row.anomaly else None


def stretches_of(findings: Mapping[datetime, Finding], step: timedelta) -> tuple[Stretch, ...]:
    stretches: list[Stretch] = []
    for wall, finding in sorted(findings.items()):
        if stretches and findings.get(wall - step) == finding:
            stretches[-1] = msgspec.structs.replace(stretches[-1], count=stretches[-1].count + 1)
        else:
            stretches.append(Stretch(wall, 1, step // HOUR, finding))
    return tuple(stretches)


def spans_of(walls: Iterable[datetime], step: timedelta) -> list[tuple[datetime, datetime]]:
    """The first and the last of each row of buckets."""
    every = set(walls)
    firsts, lasts = (sorted(wall for wall in every if wall + side not in every) for side in (-step, step))
    return list(zip(firsts, lasts, strict=True))


def _in_utc(wall: datetime, zone: ZoneInfo) -> datetime:
    return wall.replace(tzinfo=zone).astimezone(UTC)
