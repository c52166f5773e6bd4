"""Causes that no trace finds: an SLO in trouble, or something that keeps Hopwatch from seeing."""

from datetime import datetime

from lineage.names import Name
from lineage.status.faults import CauseKind, Status
from lineage.trace.answers import Cause


def untraced_cause(
    message: str,
    since: datetime,
    *,
    check: str | None = None,
    dataset: Name | None = None,
    owner: str | None = None,
    effect: Status = Status.UNKNOWN,
) -> Cause:
    return Cause(
        kind=CauseKind.CHECK_FAILED,
        job=None,
        run_id=None,
        dataset=dataset,
        since=since,
        fixed=False,
        message=message,
        owner=owner,
        log_url=None,
        path=[dataset] if dataset else [],
        effect=effect,
        check=check,
    )
