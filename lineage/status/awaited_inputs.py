"""A job whose schedule was only learned may be one that starts when its input is in."""

from dataclasses import replace
from datetime import timedelta

from lineage.graph.edges import sources_of
from lineage.names import Name
from lineage.runs.history import latest_run
from lineage.snapshot import Snapshot
from lineage.status.faults import Fault, SubjectKind
from lineage.status.writers import latest_build, live_writers
from lineage.timestamps import DAY
from lineage.traversal import fold

LOOK_AGAIN = timedelta(minutes=5)


def unless_awaiting_input(snapshot: Snapshot, fault: Fault) -> Fault:
    """Nobody hears of such a miss while the input is still being written."""
    is_learned = fault.subject.kind is SubjectKind.SCHEDULE and not fault.breaks
    if (
        is_learned
        and fault.dataset
        and any(_is_coming(snapshot, source) for source in _lacking(snapshot, fault.dataset))
    ):
        message = f"{fault.message} A job that it reads from is still running."
        return replace(fault, message=message, is_quiet=True, expires_at=snapshot.now + LOOK_AGAIN)
    return fault


def _lacking(snapshot: Snapshot, dataset: Name) -> list[Name]:
    """The inputs that have not been written since it was built."""
    if (build := latest_build(snapshot, dataset, snapshot.at)) is None:
        return []
    return [
        source
        for source in sources_of(snapshot, build.run, dataset)
        if (written := latest_build(snapshot, source, snapshot.at)) and written.ended_at <= build.ended_at
    ]


def _is_coming(snapshot: Snapshot, dataset: Name) -> bool:
    known: dict[Name, bool] = snapshot.lasting.setdefault(_is_coming, {})

    def combine(table: Name) -> bool:
        runs = (
            latest_run(snapshot, writer.job_id, snapshot.at)
            for writer in live_writers(snapshot, table, snapshot.at)
        )
        is_running = any(
            run and not (run.ends or run.streaming) and snapshot.now - run.started_at < DAY for run in runs
        )
        return is_running or any(map(known.get, _lacking(snapshot, table)))

    return fold(dataset, lambda table: _lacking(snapshot, table), combine, known)
