"""The `retention` section."""

from datetime import timedelta

from monitors.validation.fields import Cadence, Section

LONGEST_PAUSE = timedelta(hours=6)


class RetentionConfig(Section):
    """Whatever has no limit is kept for good."""

    events: Cadence | None = None
    check_results: Cadence | None = None
    observations: Cadence | None = None
    incidents: Cadence | None = None

    @property
    def every(self) -> timedelta | None:
        """A pass asks for every verdict, so it runs no more often than is useful."""
        limits = [each for _, each in self if each]
        return min(LONGEST_PAUSE, min(limits) / 2) if limits else None
