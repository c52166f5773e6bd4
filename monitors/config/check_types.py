"""Every kind of check that the config can name."""

from typing import Annotated

from pydantic import Field

from monitors.anomaly.distribution import Categories, HourOfDay, NullRate
from monitors.anomaly.volume import Volume
from monitors.checks.kinds.comparison import Completeness, DaysAgo, Reconciliation
from monitors.checks.kinds.freshness import Age, Freshness, RowAge
from monitors.checks.kinds.keys import References, Unique
from monitors.checks.kinds.metrics import (
    Consistency,
    DistinctCount,
    Extreme,
    Metric,
    QueryCheck,
    RowCountCheck,
)
from monitors.checks.kinds.schema import DeclaredColumns, SchemaDrift
from monitors.checks.kinds.values import (
    AcceptedValues,
    Expression,
    Length,
    MultipleOf,
    NotNull,
    Pattern,
    Range,
    Timestamps,
    Validity,
    ZScore,
)

Indicator = Freshness | Volume | Completeness | Validity | Consistency
ValueRule = NotNull | Range | AcceptedValues | Pattern | Length | MultipleOf
RuleOnRows = ValueRule | Unique | References | Expression | ZScore | Timestamps | RowAge
Measurement = RowCountCheck | DistinctCount | Extreme | Metric | QueryCheck | Reconciliation | DaysAgo | Age
Drift = SchemaDrift | DeclaredColumns | NullRate | Categories | HourOfDay

AnyCheck = Annotated[Indicator | RuleOnRows | Measurement | Drift, Field(discriminator="type")]
