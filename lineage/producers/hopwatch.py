"""Recognises the events that Hopwatch itself sends, should they come back."""

from lineage.intake.events import Event

PRODUCER = "urn:hopwatch"
RUN_FACET = "hopwatch_result"


def sent(event: Event) -> bool:
    """Either mark will do: one proxy signs events as its own, and another strips unknown facets."""
    return event.producer == PRODUCER or RUN_FACET in event.run_facets
