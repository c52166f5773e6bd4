"""What became of a job's last turn. A blocked job sends nothing, so its last run can mislead."""

from lineage.attempts import UNSETTLED
from lineage.facts import DataInterval, Outcome
from lineage.graph.environments import production_runs
from lineage.graph.job_datasets import usual_outputs
from lineage.graph.overrides import is_out_of_service
from lineage.snapshot import Snapshot
from lineage.status.blocked import times_not_run
from lineage.status.faults import is_accepted
from lineage.status.interval_faults import interval_faults
from lineage.status.writers import job_record


def latest_outcome(snapshot: Snapshot, job_id: int) -> Outcome | None:
    last = next(production_runs(snapshot, job_id, snapshot.at), None)
    if last is None:
        return None
    own = last.final_attempt
    if own.outcome in UNSETTLED or last.parent_link is None:
        return own.outcome
    dataset = min(usual_outputs(snapshot, job_id, snapshot.at), default=None)
    turns = times_not_run(snapshot, job_record(snapshot, job_id, snapshot.at), dataset, snapshot.at)
    later = max((turn for turn in turns if turn.at >= own.ended_at), key=lambda turn: turn.at, default=None)
    return later.outcome if later else own.outcome


def open_intervals(snapshot: Snapshot, job_id: int) -> set[DataInterval]:
    dataset = min(usual_outputs(snapshot, job_id, snapshot.at), default=None)
    faults = (
        () if is_out_of_service(snapshot, job_id) else interval_faults(snapshot, job_id, dataset, snapshot.at)
    )
    return {interval for fault in faults if not is_accepted(snapshot, fault) for interval in fault.intervals}
