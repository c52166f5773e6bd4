"""Rules on keys: that they do not repeat, and that each row's parent exists."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

from pydantic import AliasChoices, Field, model_validator

from monitors.checks.base import Result
from monitors.checks.row_rule import RowRule
from monitors.checks.samples import MOST_SAMPLED_COLUMNS, Sample, sample_rows, sampled_columns
from monitors.checks.target import ROWS, Aggregate, Target
from monitors.validation import Duration, OneOrMore, Text
from monitors.warehouses.registry import table_parts

ROWS_COMPARED = 50
KEYS_SAMPLED = 25
_SURPLUS = Aggregate("surplus")
# The names of columns that a loader fills in, and that differ between two deliveries of one row.
_LOAD_STAMP = re.compile(r"^_|^(row_?)?id$|_at$|(^|_)(load|batch|ingest|etl|sync|offset|file|run_id)", re.I)


class Unique(RowRule):
    """Counts the rows beyond the first of each key. Rows with a NULL in their key are left to `not_null`."""

    # Grouping needs a query of its own.
    shares_scan: ClassVar[bool] = False

    type: Literal["unique"]
    columns: OneOrMore = Field(validation_alias=AliasChoices("columns", "column"))
    # Counts each row with a NULL in its key too, as a primary key would.
    count_nulls: bool = False

    @property
    def label(self) -> str:
        return self.name or f"unique({', '.join(self.columns)})"

    def fault(self) -> str:
        return f"repeat an earlier row's {', '.join(self.columns)}" + " or have NULL there" * self.count_nulls

    def bad_rows(self, target: Target) -> str:
        """Every copy of a repeated key, since nothing says which one is right."""
        is_repeated = self._is_repeated(target, "")
        return f"NOT ({self._key(target)[1]}) OR {is_repeated}" if self.count_nulls else is_repeated

    def evaluate(self, target: Target) -> Result:
        key, is_whole = self._key(target)
        groups = target.query(
            f"count(*) AS n_copies, max(CASE WHEN {is_whole} THEN 1 ELSE 0 END) AS is_whole_key",
            rest=f"GROUP BY {key}",
        )
        ((total, surplus, nulls),) = target.session.rows(
            "SELECT sum(n_copies), sum((n_copies - 1) * is_whole_key), sum(n_copies * (1 - is_whole_key)) "
            f"FROM ({groups}) AS key_groups"
        )
        bad = int(surplus or 0) + int(nulls or 0) * self.count_nulls
        target.measured[_SURPLUS] = surplus
        return self.result(target, int(total or 0), bad)

    def columns_read(self, target: Target) -> Sequence[str]:
        return self.columns

    def take_sample(self, target: Target) -> Sample:
        """Whole rows are compared to name the likely cause, and only the sample's columns are kept."""
        if not (target.samples and target.measured[_SURPLUS]):
            return super().take_sample(target)
        shown = sampled_columns(target, self.columns)
        compared = list(dict.fromkeys([*target.table.columns[:MOST_SAMPLED_COLUMNS], *shown]))
        is_repeated = self._is_repeated(target, f" LIMIT {max(KEYS_SAMPLED, self.sample)}")
        size, order = max(ROWS_COMPARED, self.sample), f"ORDER BY {self._key(target)[0]}"
        rows = sample_rows(target, compared, is_repeated, size, order)
        return Sample(
            [{column.name: row[column.name] for column in shown} for row in rows[: self.sample]],
            self._likely_cause(target, rows),
        )

    def _key(self, target: Target) -> tuple[str, str]:
        """Its columns, and the condition that none of them is NULL."""
        columns = [target.column(name) for name in self.columns]
        return ", ".join(columns), " AND ".join(f"{column} IS NOT NULL" for column in columns)

    def _is_repeated(self, target: Target, limit: str) -> str:
        key, is_whole = self._key(target)
        repeated = target.query(key, is_whole, rest=f"GROUP BY {key} HAVING count(*) > 1{limit}")
        return target.session.engine.is_among(key, repeated)

    def _likely_cause(self, target: Target, rows: list[dict[str, Any]]) -> str:
        names = [target.table.column(name).name for name in self.columns]
        firsts: dict[tuple[Any, ...], dict[str, Any]] = {}
        differing: set[str] = set()
        for row in rows:
            first = firsts.setdefault(tuple(row.get(name) for name in names), row)
            differing.update(name for name in row if row[name] != first[name])
        in_content = sorted(
            name
            for name in differing
            if not _LOAD_STAMP.search(name) and "time" not in target.table.column(name).type.lower()
        )
        if in_content:
            return f"The copies differ in {', '.join(in_content[:5])}, as after a join that fanned out."
        but_for = f" but for {', '.join(sorted(differing)[:5])}" if differing else ""
        return f"The copies are the same row{but_for}, as after a duplicate delivery." if rows else ""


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
    def other_table(self) -> str | None:
        return self.parent

    @property
    def needs_time(self) -> bool:
        return super().needs_time or bool(self.slack)

    def fault(self) -> str:
        return f"have a {', '.join(self.columns)} that {self.parent} lacks"

    def bad_rows(self, target: Target) -> str:
        is_own = target.stands_for is not None and target.is_named(table_parts(self.parent))
        parent = target if is_own else target.other(None, self.parent, None, None)
        own = [
            target.session.engine.qualified(target.qualifier, target.column(name)) for name in self.columns
        ]
        theirs = [parent.column(name) for name in self.parent_columns or self.columns]
        conditions = [f"{column} IS NOT NULL" for column in own]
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

    def evaluate(self, target: Target) -> Result:
        # Counted under WHERE, where engines turn the subquery into one join and do not run it per row.
        predicate = f"({self.bad_rows(target)})"
        target.measured[Aggregate("count", "*", predicate)] = target.select("count(*)", predicate)[0][0]
        return super().evaluate(target)

    @model_validator(mode="after")
    def _keys_pair_up(self) -> Self:
        if self.parent_columns and len(self.parent_columns) != len(self.columns):
            raise ValueError("give as many parent_columns as columns")
        return self
