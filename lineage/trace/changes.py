"""What differs at the faulty hop from its last good run: SQL, inputs, schemas and row counts."""

import difflib
from collections.abc import Iterator
from itertools import islice

from lineage.attempts import Run
from lineage.facts import State
from lineage.graph.edges import inputs_of, outputs_of
from lineage.graph.environments import is_development_run
from lineage.graph.identity import canonical, shown
from lineage.graph.schemas import column_differences, layout_in
from lineage.graph.sql_inputs import query_text
from lineage.names import Name
from lineage.producers.logical_dates import without_dates
from lineage.runs.attempts import successes_before
from lineage.snapshot import Snapshot
from lineage.status.faults import CauseKind, Fault, data_intervals_of
from lineage.status.writers import latest_build
from lineage.text import shorten
from lineage.timestamps import TICK
from lineage.trace.answers import Change

MOST_SQL_LINES = 2000
MOST_DIFF_LINES = 40
# Row counts differ on every run, so only a change of this share is worth a mention.
NOTABLE_SHARE = 0.2


def changes_behind(snapshot: Snapshot, fault: Fault) -> tuple[Change, ...]:
    """For a failed test or check, the hop is the job that built the table."""
    bad = fault.place.run if fault.place and fault.place.child is None else None
    if fault.kind in (CauseKind.TEST_FAILED, CauseKind.CHECK_FAILED):
        build = latest_build(snapshot, fault.dataset, fault.since) if fault.dataset else None
        bad = build.run if build else None
    elif fault.kind in (CauseKind.MISSED, CauseKind.SKIPPED):
        return ()
    good = bad and _last_good_run(snapshot, bad)
    if not (bad and good):
        return ()
    return (*_sql(snapshot, good, bad), *_inputs(snapshot, good, bad), *_datasets(snapshot, good, bad))


def row_count_in(snapshot: Snapshot, run: Run, dataset: Name) -> int | None:
    counts = [
        count
        for event in run.events
        for name, count in event.detail.row_counts
        if canonical(snapshot, name) == dataset
    ]
    return counts[-1] if counts else None


def _last_good_run(snapshot: Snapshot, bad: Run) -> Run | None:
    runs = (success.run for success in successes_before(snapshot, bad.job_id, bad.started_at - TICK))
    return next(
        (run for run in runs if run.map_index == bad.map_index and not is_development_run(snapshot, run)),
        None,
    )


def _sql(snapshot: Snapshot, good: Run, bad: Run) -> Iterator[Change]:
    old, new = (_statements(snapshot, run) for run in (good, bad))
    intervals = [*data_intervals_of(good), *data_intervals_of(bad)]
    if len({interval.start.hour for interval in intervals}) == 1:
        intervals = []
    # Templates put the run's own date into its SQL, and a run that fails sends only its first statements.
    known = {without_dates(text, intervals) for text in old}
    if old and any(without_dates(text, intervals) not in known for text in new):
        texts = ["\n".join(old), "\n".join(new)]
        before, after = (
            [" ".join(line.split()) for line in text.splitlines()[:MOST_SQL_LINES]] for text in texts
        )
        diff = list(difflib.unified_diff(before, after, lineterm="", n=1))[2:]
        first = next((line[1:] for line in diff if line.startswith("+") and line[1:]), None)
        message = f"The SQL changed. It now has: {shorten(first, 160)}" if first else "The SQL changed."
        yield Change("sql", message, diff="\n".join(shorten(line, 300) for line in diff[:MOST_DIFF_LINES]))


def _statements(snapshot: Snapshot, run: Run) -> list[str]:
    sent = (event.spec.query_key for event in run.events if event.state is State.STATEMENT)
    keys = [*dict.fromkeys(sent)] or [run.latest(lambda event: event.spec.query_key)]
    return [query_text(snapshot, key) for key in keys if key]


def _inputs(snapshot: Snapshot, good: Run, bad: Run) -> Iterator[Change]:
    before, after = inputs_of(snapshot, good).keys(), inputs_of(snapshot, bad).keys()
    # A run that lists no inputs at all has not dropped them, and dbt's two modes list different ones.
    if not after or good.job != bad.job:
        return
    for dataset in sorted(after ^ before):
        name = shown(snapshot, dataset)
        yield Change(
            "inputs", f"It {'now reads' if dataset in after else 'no longer lists'} {name.name}.", name
        )


def _datasets(snapshot: Snapshot, good: Run, bad: Run) -> Iterator[Change]:
    for dataset in sorted(inputs_of(snapshot, good).keys() | outputs_of(snapshot, good).keys()):
        pairs = [(good, bad)]
        if dataset not in outputs_of(snapshot, good):
            # The input's own writer may know more than its reader does. Two producers are never compared.
            old, new = (latest_build(snapshot, dataset, run.started_at) for run in (good, bad))
            pairs += (
                [(old.run, new.run)]
                if old and new and old is not new and old.run.job_id == new.run.job_id
                else []
            )
        for compare in (_schema, _rows):
            yield from islice(filter(None, (compare(snapshot, dataset, *pair) for pair in pairs)), 1)


def _schema(snapshot: Snapshot, dataset: Name, good: Run, bad: Run) -> Change | None:
    before, after = (layout_in(snapshot, run, dataset).columns for run in (good, bad))
    # Without a catalog dbt lists only the documented columns, and without types.
    if not (any(before.values()) and any(after.values())) or not (found := column_differences(before, after)):
        return None
    name = shown(snapshot, dataset)
    return Change("schema", shorten(f"In {name.name}, {', '.join(found)}.", 500), name)


def _rows(snapshot: Snapshot, dataset: Name, good: Run, bad: Run) -> Change | None:
    before, after = (row_count_in(snapshot, run, dataset) for run in (good, bad))
    if before is None or after is None or abs(after - before) <= NOTABLE_SHARE * before:
        return None
    name = shown(snapshot, dataset)
    return Change("row_count", f"{name.name} went from {before:,} to {after:,} rows.", name)
