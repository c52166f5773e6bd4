"""Spark: an application's run holds one run per query, each named after its plan."""

from lineage.facts import Facts, JobKind
from lineage.producers.base import Command, RerunRequest
from lineage.producers.event import Camel, Event, prose
from lineage.producers.openlineage import job_type_of

NAME = "spark"


class ApplicationDetails(Camel):
    history_url: str | None = None
    ui_web_url: str | None = None


def sent(event: Event, integration: str) -> bool:
    return integration == NAME or (integration == "generic" and "/integration/spark" in event.producer)


def refine(event: Event, facts: Facts) -> Facts:
    if job_type_of(event) == "APPLICATION":
        facts.spec.kind = JobKind.APPLICATION
    # The end of a job and the end of its query each send an event, and the second may not know of a failure.
    facts.spec.failure_is_final = True
    if details := event.run_facets.get("spark_applicationDetails", ApplicationDetails):
        facts.detail.log_url = prose(details.history_url or details.ui_web_url)
    return facts


def rerun(request: RerunRequest) -> Command | None:
    """Events do not say how the application was submitted."""
    return None
