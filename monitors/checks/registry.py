"""Every kind of check that the config can name."""

from typing import Annotated

from pydantic import Field

from monitors.checks.freshness import Freshness
from monitors.checks.volume import Volume

AnyCheck = Annotated[Freshness | Volume, Field(discriminator="type")]
