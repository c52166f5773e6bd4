"""Every kind of check that the config can name."""

from typing import Annotated

from pydantic import Field

from monitors.checks.ages import Age, RowAge
from monitors.checks.column_rules import AcceptedValues, Length, MultipleOf, NotNull, Pattern, Range
from monitors.checks.comparison import DaysAgo, Reconciliation
from monitors.checks.completeness import Completeness
from monitors.checks.declared_columns import DeclaredColumns
from monitors.checks.distribution import Categories, HourOfDay, NullRate
from monitors.checks.expression import Expression, Validity
from monitors.checks.freshness import Freshness
from monitors.checks.metrics import DistinctCount, Extreme, Metric, RowCount
from monitors.checks.query import Consistency, Query
from monitors.checks.references import References
from monitors.checks.schema_drift import SchemaDrift
from monitors.checks.timestamps import Timestamps
from monitors.checks.unique import Unique
from monitors.checks.volume import Volume
from monitors.checks.zscore import ZScore

Indicator = Freshness | Volume | Completeness | Validity | Consistency
ValueRule = NotNull | Range | AcceptedValues | Pattern | Length | MultipleOf
RowRule = ValueRule | Unique | References | Expression | ZScore | Timestamps | RowAge
Measurement = RowCount | DistinctCount | Extreme | Metric | Query | Reconciliation | DaysAgo | Age
Drift = SchemaDrift | DeclaredColumns | NullRate | Categories | HourOfDay

AnyCheck = Annotated[Indicator | RowRule | Measurement | Drift, Field(discriminator="type")]
