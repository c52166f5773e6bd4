"""Whether each row's parent exists."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import AliasChoices, Field, model_validator

from monitors.checks.base import Verdict
from monitors.checks.row_rule import RowRule
from monitors.checks.target import ROWS, Aggregate, Target
from monitors.validation.fields import Duration, OneOrMore, Text
from monitors.warehouses.registry import table_parts


class References(RowRule):
    type: Literal["references"]
    columns: OneOrMore = Field(validation_alias=AliasChoices("columns", "column"))
    parent: Text
    parent_columns: OneOrMore | None = Field(
        None, validation_alias=AliasChoices("parent_columns", "parent_column")
    )
    # Rows younger than this are let off, since their parent may not have been loaded yet.
    slack: Duration | None = None

    @property
    def label(self) -> str:
        return self.name or f"references({', '.join(self.columns)})"

    @property
    def needs_time(self) -> bool:
        return super().needs_time or bool(self.slack)

    def fault(self) -> str:
        return f"have a {', '.join(self.columns)} that {self.parent} lacks"

    def bad_rows(self, target: Target) -> str:
        is_own = target.stands_for is not None and target.is_named(table_parts(self.parent))
        parent = target if is_own else target.other(None, self.parent, None, None)
        own = [
            target.session.engine.qualified(target.qualifier, target.column(each)) for each in self.columns
        ]
        theirs = [parent.column(each) for each in self.parent_columns or self.columns]
        conditions = [f"{each} IS NOT NULL" for each in own]
        if self.slack:
            conditions.append(
                f"({target.time.sql} IS NULL OR {target.time.sql} < "
                f"{target.time.literal(target.at - self.slack)})"
            )
        return " AND ".join([*conditions, target.session.engine.has_no_match(own, parent.table.sql, theirs)])

    def columns_read(self, target: Target) -> Sequence[str]:
        return self.columns

    def aggregates(self, target: Target) -> Sequence[Aggregate]:
        return (ROWS,)

    def queries(self) -> tuple[int, int]:
        return 1, 0

    def judge(self, target: Target) -> Verdict:
        # Counted under WHERE, where engines turn the subquery into one join and do not run it per row.
        predicate = f"({self.bad_rows(target)})"
        target.measured[Aggregate("count", "*", predicate)] = target.select("count(*)", predicate)[0][0]
        return super().judge(target)

    @model_validator(mode="after")
    def _keys_pair_up(self) -> Self:
        if self.parent_columns and len(self.parent_columns) != len(self.columns):
            raise ValueError("give as many parent_columns as columns")
        return self
