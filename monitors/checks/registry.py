"""Every kind of check that the config can name."""

from typing import Annotated

from pydantic import Field

from monitors.checks.column_rules import AcceptedValues, NotNull, Pattern, Range
from monitors.checks.comparison import DaysAgo, Reconciliation
from monitors.checks.completeness import Completeness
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
RowRule = NotNull | Unique | Range | AcceptedValues | Pattern | References | Expression | ZScore | Timestamps
Measurement = RowCount | DistinctCount | Extreme | Metric | Query | Reconciliation | DaysAgo
Drift = SchemaDrift | NullRate | Categories | HourOfDay

AnyCheck = Annotated[Indicator | RowRule | Measurement | Drift, Field(discriminator="type")]
