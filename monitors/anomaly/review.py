"""One poll of a volume check: which buckets open, which close, and which an accept covers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import msgspec

from lineage.text import listed
from monitors.anomaly.baseline import HALVED, BucketScore
from monitors.anomaly.buckets import BucketResult, VolumeRules, bucket_label, evaluate_buckets
from monitors.anomaly.series import REREAD, Sources, remembering
from monitors.checks.base import CheckStatus, Result
from monitors.checks.open_buckets import Backlog, Finding, Outstanding, spans_of, stretches_of

MOST_NAMED = 5


class Level(msgspec.Struct):
    """What a person accepted, which goes on being accepted until a bucket shows that it is over."""

    last: datetime
    # The value over the expected one. None if the total was usual, and an hour or a segment was missing.
    ratio: float | None

    def covers(self, bucket: BucketResult) -> bool:
        ratio = _ratio(bucket)
        if ratio is None or self.ratio is None:
            return ratio == self.ratio
        least, most = sorted((abs(ratio), abs(self.ratio)))
        return least >= HALVED * most

    def ends_at(self, bucket: BucketResult) -> bool:
        """A quiet night passes at either level, and shows nothing."""
        if bucket.status is not CheckStatus.PASS or bucket.expected is None:
            return False
        return self.ratio is None or not bucket.is_usual(self.ratio * bucket.expected)


class Progress(msgspec.Struct):
    # The first bucket that it judged. Earlier ones are only history.
    first: datetime
    # The end of the last one.
    end: datetime
    accepted: set[datetime] = set()
    level: Level | None = None


@dataclass
class Review:
    rules: VolumeRules
    sources: Sources
    at: datetime
    memory: dict[str, Any]
    _open: dict[datetime, Finding] = field(default_factory=dict)

    def latest_bucket(self) -> Result:
        """Keeps no bucket open."""
        last, end = self._latest()
        (bucket,) = evaluate_buckets(self.rules, self._remembered(()), last, end)
        return _result(bucket)

    def all_buckets(self, outstanding: Outstanding) -> Result:
        """The latest, any since the last poll, the last few days' again, and those that are open."""
        rules, grid, (last, end) = self.rules, self.rules.grid, self._latest()
        progress = msgspec.convert(self.memory.get("progress", {"first": last, "end": end}), Progress)
        self._open = outstanding.backlog.findings(grid.step)
        settled = self._take_accepts(outstanding, progress)
        oldest = end - rules.history
        fresh = min(last, max(progress.first, progress.end - REREAD, oldest))
        again = sorted(wall for wall in (*self._open, *settled[-1:]) if oldest <= wall < end)

        def is_held(score: BucketScore) -> bool:
            wall = score.point.wall
            is_new = wall >= fresh and wall not in progress.accepted and score.status is CheckStatus.FAIL
            return is_new or (wall in self._open and score.is_odd)

        start, sources = min([fresh, *again]), self._remembered(again)
        found = dict(
            zip(grid.walls(start, end), evaluate_buckets(rules, sources, start, end, is_held), strict=True)
        )
        if settled and settled[-1] in found:
            progress.level = Level(settled[-1], _ratio(found[settled[-1]]))
        for wall, bucket in found.items():
            if wall in self._open and _is_right(bucket):
                del self._open[wall]
            elif self._has_turned(wall, bucket) or (wall >= fresh and wall not in self._open):
                self._judge(wall, bucket, progress)
        self._close_overwritten(found)
        if found[last].status is CheckStatus.ERROR:
            # An error is no finding, so the next poll starts from where this one did.
            return _result(found[last])
        is_accepted = last in progress.accepted
        progress.end, progress.accepted = end, {wall for wall in progress.accepted if wall >= oldest}
        self.memory["progress"] = msgspec.to_builtins(progress) | {
            "accepted": [wall.isoformat() for wall in sorted(progress.accepted)]
        }
        return self._with_backlog(found, last, is_accepted=is_accepted)

    def _latest(self) -> tuple[datetime, datetime]:
        grid, end = self.rules.grid, self.sources.closed_before(self.rules.settled_until(self.at))
        *_, last = grid.walls(end - 3 * grid.step, end)
        return last, end

    def _remembered(self, again: Sequence[datetime]) -> Sources:
        sources, memory = self.sources, self.memory
        span = (again[0], again[-1] + self.rules.grid.step) if again else None
        least = self.rules.min_segment_size
        return replace(
            sources,
            total=remembering(sources.total, memory, "total", span),
            hours=sources.hours and remembering(sources.hours, memory, "hours", span),
            segments=sources.segments and remembering(sources.segments, memory, "segments", span, least),
        )

    def _take_accepts(self, outstanding: Outstanding, progress: Progress) -> list[datetime]:
        """Returns the open buckets that an accept of the whole check has settled."""
        until = outstanding.accepted_at
        settled = sorted(wall for wall, finding in self._open.items() if until and finding.since <= until)
        progress.accepted |= {*settled, *map(self.rules.grid.wall, outstanding.accepted_starts)}
        self._open = {wall: finding for wall, finding in self._open.items() if wall not in progress.accepted}
        return settled

    def _has_turned(self, wall: datetime, bucket: BucketResult) -> bool:
        """A short bucket that was then loaded twice has a new fault."""
        return wall in self._open and self._open[wall].is_excess != _is_excess(bucket)

    def _judge(self, wall: datetime, bucket: BucketResult, progress: Progress) -> None:
        level = progress.level if progress.level and wall > progress.level.last else None
        if level and level.ends_at(bucket):
            progress.level = None
        if bucket.status is not CheckStatus.FAIL or wall in progress.accepted:
            return
        if level and level.covers(bucket):
            progress.accepted.add(wall)
            return
        is_excess = _is_excess(bucket)
        before = self._open.get(wall - self.rules.grid.step)
        self._open[wall] = before if before and before.is_excess == is_excess else Finding(self.at, is_excess)

    def _close_overwritten(self, found: dict[datetime, BucketResult]) -> None:
        """Nothing is left of a wrong load once the whole table has been rebuilt right."""
        rebuilt = [wall for wall in self.sources.overwritten if wall in found and _is_right(found[wall])]
        if rebuilt:
            self._open = {wall: finding for wall, finding in self._open.items() if wall > max(rebuilt)}

    def _with_backlog(
        self, found: dict[datetime, BucketResult], last: datetime, *, is_accepted: bool
    ) -> Result:
        latest, grid = _result(found[last]), self.rules.grid
        backlog = Backlog(stretches_of(self._open, grid.step), latest.status.value)
        result = replace(latest, backlog=backlog, latest_bucket=latest)
        if not self._open:
            if is_accepted and latest.status is CheckStatus.FAIL:
                return replace(result, status=CheckStatus.WARN, message=f"{latest.message} It was accepted.")
            return result
        newest = max(self._open)
        sentences = [found[newest].message] if newest in found else []
        if self._open.keys() != {last}:
            names = [
                " to ".join(bucket_label(wall, grid) for wall in dict.fromkeys(span))
                for span in spans_of(self._open, grid.step)
            ]
            sentences.append(f"Open until reloaded or accepted: {listed(names, MOST_NAMED)}.")
        if min(self._open) < min(found):
            sentences.append(
                f"What is over {self.rules.history.days} days old is not read again, so accept it."
            )
        return replace(result, status=CheckStatus.FAIL, message=" ".join(sentences))


def _result(bucket: BucketResult) -> Result:
    return Result(bucket.status, bucket.value, bucket.message, low=bucket.low, high=bucket.high)


def _is_excess(bucket: BucketResult) -> bool:
    return bucket.value is not None and bucket.high is not None and bucket.value > bucket.high


def _is_right(bucket: BucketResult) -> bool:
    """A young table cannot vouch for a bucket, but no longer finds it odd."""
    return bucket.status is CheckStatus.PASS or (bucket.status is CheckStatus.LEARNING and bool(bucket.value))


def _ratio(bucket: BucketResult) -> float | None:
    if bucket.value is None or not bucket.expected or bucket.is_usual(bucket.value):
        return None
    return bucket.value / bucket.expected
