"""Spark: an application's run holds one run per query, each named after its plan."""

from dataclasses import replace

from lineage.attempts import Attempt, Run, Traits
from lineage.facts import Facts, JobKind, Outcome
from lineage.producers.event import Camel, Event, prose
from lineage.producers.openlineage import job_type_of
from lineage.producers.reconcile import Reconciler, parent_end_after, timeout_of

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


class SparkRuns(Reconciler):
    traits = {JobKind.APPLICATION: Traits(hides_failures=True)}

    def still_open(self, attempt: Attempt) -> Attempt:
        """A streaming query has a run for each micro-batch, far too many to read for a sign of life."""
        run = attempt.run
        heard_at = run.history.last_streamed_at(run) if run.kind is JobKind.APPLICATION else None
        if heard_at is None or parent_end_after(run, attempt.ended_at):
            return super().still_open(attempt)
        if (deadline := heard_at + timeout_of(run)) > run.history.now:
            return replace(attempt, deadline=deadline)
        return replace(attempt, outcome=Outcome.LOST, ended_at=heard_at)

    def is_same_work(self, run: Run, other: Run) -> bool:
        """A job is named after its query plan, so a corrected query is a new job of the same application."""
        if run.parent and other.parent and run.parent.kind is other.parent.kind is JobKind.APPLICATION:
            return run.parent.job_id == other.parent.job_id or run.job == other.job
        return run.job == other.job


RECONCILER = SparkRuns()
