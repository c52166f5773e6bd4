"""Every kind of check that the config can name."""

from typing import Annotated

from pydantic import Field

from monitors.checks.kinds.ages import Age, RowAge
from monitors.checks.kinds.column_rules import AcceptedValues, Length, MultipleOf, NotNull, Pattern, Range
from monitors.checks.kinds.comparison import DaysAgo, Reconciliation
from monitors.checks.kinds.completeness import Completeness
from monitors.checks.kinds.declared_columns import DeclaredColumns
from monitors.checks.kinds.distribution import Categories, HourOfDay, NullRate
from monitors.checks.kinds.expression import Expression, Validity
from monitors.checks.kinds.freshness import Freshness
from monitors.checks.kinds.metrics import DistinctCount, Extreme, Metric, RowCount
from monitors.checks.kinds.query import Consistency, Query
from monitors.checks.kinds.references import References
from monitors.checks.kinds.schema_drift import SchemaDrift
from monitors.checks.kinds.timestamps import Timestamps
from monitors.checks.kinds.unique import Unique
from monitors.checks.kinds.volume import Volume
from monitors.checks.kinds.zscore import ZScore

Indicator = Freshness | Volume | Completeness | Validity | Consistency
ValueRule = NotNull | Range | AcceptedValues | Pattern | Length | MultipleOf
RowRule = ValueRule | Unique | References | Expression | ZScore | Timestamps | RowAge
Measurement = RowCount | DistinctCount | Extreme | Metric | Query | Reconciliation | DaysAgo | Age
Drift = SchemaDrift | DeclaredColumns | NullRate | Categories | HourOfDay

AnyCheck = Annotated[Indicator | RowRule | Measurement | Drift, Field(discriminator="type")]
