"""Whether the last closed hour or day holds about as much as usual."""

from collections.abc import Sequence
from datetime import timedelta
from typing import ClassVar, Literal

from monitors.baseline import WEEKS_NEEDED, WEEKS_USED, Band, expected_band
from monitors.checks.base import Check, CheckStatus, Verdict
from monitors.checks.buckets import STEPS, Bucket, bucket_start, read_buckets
from monitors.checks.target import Target
from monitors.config.fields import Text
from monitors.warehouses.engine import Unit

SETTLE = {"hour": timedelta(minutes=15), "day": timedelta(hours=6)}


class Volume(Check):
    needs_time_column: ClassVar[bool] = True
    judges_content: ClassVar[bool] = False

    type: Literal["volume"]
    bucket: Literal["1h", "1d"] = "1d"
    measure: Text = "count(*)"

    @property
    def unit(self) -> Unit:
        return "hour" if self.bucket == "1h" else "day"

    def judge(self, target: Target) -> Verdict:
        settle = SETTLE[self.unit] if self.settle is None else self.settle
        end = bucket_start(target.at - settle, self.unit, target.zone)
        buckets = read_buckets(
            target, self.measure, self.unit, end - timedelta(weeks=WEEKS_USED, days=2), end
        )
        band = expected_band(buckets[:-1], buckets[-1]) if buckets else None
        if band is None:
            needed = timedelta(weeks=WEEKS_NEEDED) // STEPS[self.unit] + 1
            message = f"Learning: {len(buckets)} of the {needed} {self.unit}s of history that it needs."
            return Verdict(CheckStatus.LEARNING, buckets[-1].value if buckets else None, message)
        last = buckets[-1]
        when = f"{last.wall:%a %Y-%m-%d}" + (f" {last.wall:%H:%M}" if self.unit == "hour" else "")
        message = f"{when} has {last.value:,.0f}; {max(band.low, 0):,.0f} to {band.high:,.0f} is usual."
        return Verdict(_status(buckets, band), last.value, message)


def _status(buckets: Sequence[Bucket], band: Band) -> CheckStatus:
    value = buckets[-1].value
    if band.low <= value <= band.high:
        return CheckStatus.PASS
    before = expected_band(buckets[:-2], buckets[-2])
    twice = before is not None and not before.low <= buckets[-2].value <= before.high
    extreme = not 0.55 * band.expected < value < 1.9 * band.expected
    return CheckStatus.FAIL if extreme or twice else CheckStatus.WARN
