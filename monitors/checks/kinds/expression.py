"""Rules written as SQL: a custom expression, and the validity indicator."""

from decimal import Decimal
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from monitors.checks.numbers import exactly
from monitors.checks.periods import Window
from monitors.checks.row_rule import RowRule
from monitors.checks.target import Target
from monitors.validation.fields import Text


class SqlRule(RowRule):
    invalid_when: Text | None = None
    # Unlike `invalid_when`, this counts a row as bad when it is NULL.
    valid_when: Text | None = None

    def bad_rows(self, target: Target) -> str:
        if self.invalid_when:
            return target.fragment(self.invalid_when)
        return f"CASE WHEN {target.fragment(self.valid_when or '')} THEN 0 ELSE 1 END = 1"

    def fault(self) -> str:
        sql = " ".join((self.invalid_when or self.valid_when or "").split())
        return f"{'have' if self.invalid_when else 'do not have'} {sql}"

    @model_validator(mode="after")
    def _has_one_expression(self) -> Self:
        if bool(self.invalid_when) == bool(self.valid_when):
            raise ValueError("give either invalid_when or valid_when")
        return self


class Expression(SqlRule):
    type: Literal["expression"]


class Validity(SqlRule):
    default_window: ClassVar[Window | None] = "since_yesterday"

    type: Literal["validity"]
    max_ratio: Annotated[float, Field(ge=0, le=1)] | None = None

    @property
    def limit(self) -> float | None:
        return float(self.most_share() or 0)

    def most_share(self) -> Decimal | None:
        return super().most_share() if self.max_ratio is None else exactly(self.max_ratio)

    def value(self, total: int, bad: int) -> float | None:
        return bad / total if total else None

    @model_validator(mode="after")
    def _has_one_share(self) -> Self:
        if self.max_ratio is not None and (self.max_percent is not None or self.expect):
            raise ValueError("max_ratio takes no max_percent or expect beside it; keep one")
        return self
