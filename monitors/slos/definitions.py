"""An SLO's entry in the config."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field

from monitors.config.fields import Cadence, Section, Text


class SloConfig(Section):
    indicator: Literal["freshness", "completeness", "validity", "consistency", "volume", "lineage"]
    target: Annotated[float, Field(gt=0, le=1)]
    window: Cadence = timedelta(days=28)
    consumer: Text
    consequence: Text
    owner: Text | None = None
    source: Literal["hopwatch", "external"] = "hopwatch"
