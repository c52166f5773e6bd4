"""Why an SLO's level, which comes from earlier observations, may say nothing of its table now."""

from lineage.snapshot import Snapshot
from monitors.checks.history import StoredCheck
from monitors.slos.objectives import Objective


def problems_of(snapshot: Snapshot, objective: Objective) -> list[str]:
    """Why its checks cannot run."""
    connection, at = snapshot.connection, snapshot.at
    checks = (check for check in map(StoredCheck, objective.monitors) if check.cannot_run(connection, at))
    return list(dict.fromkeys(filter(None, (check.why_no_result(connection, at) for check in checks))))
