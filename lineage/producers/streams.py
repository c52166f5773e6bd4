"""Streams, such as Flink jobs and Debezium connectors: one run lasts for months, and reports checkpoints."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta

import msgspec

from lineage.attempts import TERMINAL, Attempt, Run, RunEvent
from lineage.facts import DatasetRef, Facts, JobSpec, Outcome, State
from lineage.names import Name, key_of, leaf_key
from lineage.producers.event import Event
from lineage.producers.reconcile import Reconciler

DEBEZIUM = "debezium"
# A stream that crashes in a loop must not pass for recovered at each start.
STEADY_AFTER = timedelta(minutes=5)
REDEPLOY_WAIT = timedelta(minutes=15)


def refine(event: Event, facts: Facts) -> None:
    # Flink 2 sends the job type on START alone, and RUNNING also for a job that is failing or restarting.
    is_streaming = facts.spec.streaming or "checkpoints" in event.run_facets
    if is_streaming and facts.state is State.RUNNING and event.event_type == "RUNNING":
        facts.state, facts.spec.streaming = State.CHECKPOINT, True
        # Each stands alone, so that reading a stream's state never loads months of its checkpoints.
        facts.run_key = key_of(facts.run_id, event.event_time.isoformat())
    # Flink 1 reports a cancel as a failure.
    facts.detail.by_hand = event.event_type == "ABORT" or "Job was cancelled" in (facts.detail.error or "")


def is_checkpoint(run: Run) -> bool:
    return run.events[0].state is State.CHECKPOINT


def is_late(checkpoint: Run, stream: Run) -> bool:
    """Whether it was reported after its run had ended. Debezium restarts a task without a new START."""
    earlier = (event for event in reversed(stream.events) if event.event_time <= checkpoint.started_at)
    last = next((event for event in earlier if event.state is not State.RUNNING), None)
    return last is not None and last.state in TERMINAL and checkpoint.spec.producer != DEBEZIUM


def is_flowing(write: Attempt) -> bool:
    """Whether it is a stream that reports no checkpoints, and so passes on its inputs as they are now."""
    return write.run.streaming and write.event.state is State.START and write is write.run.final_attempt


def added_up(checkpoint: JobSpec, others: Iterable[JobSpec]) -> JobSpec:
    """The checkpoint, with the datasets that other events of its run have named."""
    specs = [*others, checkpoint]
    inputs = {ref.dataset: ref for spec in specs for ref in spec.inputs}
    outputs = list({ref.dataset: ref for spec in specs for ref in spec.outputs}.values())
    if checkpoint.producer == DEBEZIUM:
        outputs = _fed_by_namesakes(outputs, inputs)
    return msgspec.structs.replace(checkpoint, inputs=list(inputs.values()), outputs=outputs)


def _fed_by_namesakes(topics: list[DatasetRef], tables: Iterable[Name]) -> list[DatasetRef]:
    """A connector copies each table to a topic that ends in the table's name, unless it reroutes them."""
    by_leaf: dict[int, list[Name]] = {}
    for table in tables:
        by_leaf.setdefault(leaf_key(table.name), []).append(table)
    return [
        msgspec.structs.replace(topic, sources=topic.sources or by_leaf.get(leaf_key(topic.dataset.name)))
        for topic in topics
    ]


class StreamRuns(Reconciler):
    def attempts(self, run: Run) -> dict[RunEvent, Attempt]:
        attempts: dict[RunEvent, Attempt] = {}
        started_at, has_failed = run.started_at, False
        for event in run.events:
            attempt = Attempt(run, Outcome.SUCCEEDED, started_at, event.event_time, event)
            if event.state is State.START:
                started_at, has_failed = event.event_time, False
                attempts[event] = _start(replace(attempt, started_at=started_at))
            elif event.state is State.FAIL:
                attempts[event], has_failed = _failure(replace(attempt, outcome=Outcome.FAILED)), True
            # Stopping a stream that has failed repairs nothing.
            elif event.state in (State.CHECKPOINT, State.COMPLETE) and not has_failed:
                attempts[event] = attempt
        return attempts or super().attempts(run)


def _start(attempt: Attempt) -> Attempt:
    """It counts as a write once the stream has stayed up, since checkpoint events can be turned off."""
    run, steady_at = attempt.run, attempt.started_at + STEADY_AFTER
    if any(attempt.started_at <= end.event_time <= steady_at for end in run.ends):
        return replace(attempt, outcome=Outcome.RUNNING)
    if run.history.now < steady_at:
        return replace(attempt, outcome=Outcome.RUNNING, deadline=steady_at)
    return attempt


def _failure(attempt: Attempt) -> Attempt:
    """A cancel is the first half of a deployment, unless no start follows."""
    if not attempt.event.detail.by_hand:
        return attempt
    deadline = attempt.ended_at + REDEPLOY_WAIT
    if _has_started_between(attempt.run, attempt.ended_at, deadline):
        return replace(attempt, outcome=Outcome.RETRYING)
    if attempt.run.history.now < deadline:
        return replace(attempt, outcome=Outcome.RETRYING, deadline=deadline)
    return attempt


def _has_started_between(run: Run, since: datetime, until: datetime) -> bool:
    for event, _ in run.history.events(run.job_id, until):
        if event.event_time <= since or event.state is State.START:
            return event.event_time > since
    return False


RECONCILER = StreamRuns()
