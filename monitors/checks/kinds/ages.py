"""Ages in whole calendar days or whole hours, where `freshness` counts elapsed minutes."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from math import ceil
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from lineage.timestamps import DAY, HOUR
from monitors.checks.base import Check, CheckStatus, Verdict, passed_if
from monitors.checks.extremes import bounds_to_try, remember_extreme
from monitors.checks.row_rule import RowRule
from monitors.checks.target import Target
from monitors.validation.fields import Section

Length = Annotated[float, Field(ge=0, le=500_000)]


class Counting(Section):
    unit: Literal["day", "hour"] = "day"
    # Ages are counted to the start of this day, or of a run's logical date. Without either, to now.
    as_of: date | None = None

    def until(self, target: Target) -> datetime:
        day = self.as_of or (target.parameters["ds"] if target.has_logical_date else None)
        moment = datetime.combine(day, time(), target.zone) if isinstance(day, date) else target.at
        return moment.astimezone(target.zone)

    def length(self, count: float) -> str:
        return f"{count:g} {self.unit}{'s' * (count != 1)}"


class Age(Check, Counting):
    needs_time_column: ClassVar[bool] = True
    judges_content: ClassVar[bool] = False

    type: Literal["age"]
    of: Literal["newest", "oldest"] = "newest"
    less_than: Length | None = None
    min: Length | None = None

    def quoted_columns(self, time_column: str | None) -> Sequence[str | None]:
        return (time_column,)

    def judge(self, target: Target) -> Verdict:
        measure = f"{'max' if self.of == 'newest' else 'min'}({target.time.sql})"
        bounds = bounds_to_try(target, target.at - 2 * DAY, oldest=self.of == "oldest")
        for bound in [*([bound] for bound in bounds), []]:
            ((found,),) = target.select(measure, *bound)
            if found is not None:
                break
        remember_extreme(target, found)
        if found is None:
            return Verdict(CheckStatus.FAIL, None, f"No row has a time in {target.time.name}.")
        instant, until = target.time.instant(found), self.until(target)
        days = (until.date() - instant.astimezone(target.zone).date()).days
        age = days if self.unit == "day" else (until - instant) // HOUR
        holds, rule = (
            (age >= self.min, f"at least {self.length(self.min)}")
            if self.min is not None
            else (age < (self.less_than or 0), f"less than {self.length(self.less_than or 0)}")
        )
        length, when = target.shown(self.length(age)), target.shown(str(found))
        told = f"The {self.of} {target.time.name} is {length} old ({when})"
        return Verdict(passed_if(holds), target.kept(age), f"{told}; it must be {rule}.")

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        if (self.less_than is None) == (self.min is None):
            raise ValueError("give either less_than or min")
        return self


class RowAge(RowRule, Counting):
    type: Literal["row_age"]
    less_than: Length

    @property
    def needs_time(self) -> bool:
        return True

    def fault(self) -> str:
        return f"are {self.length(self.less_than)} old or more"

    def bad_rows(self, target: Target) -> str:
        column, until, whole = target.time, self.until(target), ceil(self.less_than)
        if self.unit == "hour":
            return f"{column.sql} <= {column.literal(until.astimezone(UTC) - whole * HOUR)}"
        first_good = datetime.combine(until.date() - (whole - 1) * DAY, time(), target.zone)
        return f"{column.sql} < {column.literal(first_good)}"
