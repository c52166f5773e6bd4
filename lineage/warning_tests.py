"""Warn-level tests that have been failing for so long that nobody reads them."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import islice

from sqlalchemy import select

from lineage.attempts import attempts_before
from lineage.facts import Role
from lineage.identity import canonical, shown
from lineage.names import Name
from lineage.view import View
from sql.schema import edges

ATTEMPTS_SEARCHED = 2000


def lasting_warnings(view: View, length: timedelta) -> list[tuple[Name, str]]:
    since = view.now - length
    warned = select(edges.c.job_id).where(
        edges.c.role == Role.WARNS.value, edges.c.first_seen <= since, edges.c.last_seen > since
    )
    job_ids = view.connection.scalars(warned.distinct()).all()
    return sorted(
        {
            (shown(view, canonical(view, dataset)), test)
            for job_id in job_ids
            for dataset, test in _unbroken(view, job_id, length)
        }
    )


def _unbroken(view: View, job_id: int, length: timedelta) -> Iterator[tuple[Name, str]]:
    warning: set[tuple[Name, str]] | None = None
    for attempt in islice(attempts_before(view, job_id, view.at), ATTEMPTS_SEARCHED):
        ran = [each for each in attempt.event.detail.assertions if each.passed is not None]
        if not ran:
            continue
        failed = {(each.dataset, each.name) for each in ran if each.warns_only and not each.passed}
        warning = failed if warning is None else warning & failed
        if not warning or attempt.ended_at <= view.now - length:
            yield from warning
            return
