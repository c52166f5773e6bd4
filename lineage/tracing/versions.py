"""How long the rows that a dataset held at some instant stayed the same."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from lineage.breadth_first import reachable
from lineage.facts import Storage
from lineage.graph import inputs_of, outputs_of
from lineage.instants import TICK
from lineage.names import Name
from lineage.tracing.writers import latest_build, next_write, writer_records
from lineage.view import View, per_view

AWAITING = "The dataset has been rebuilt since, and not judged again yet."
# A table whose writes we never see is taken to hold still for this long.
UNSEEN_VERSION_LASTS = timedelta(hours=1)


@per_view
def storage_of(view: View, dataset: Name, instant: datetime) -> Storage:
    records = writer_records(view, dataset, instant)
    attempt = latest_build(view, dataset, instant) or next(
        (each.troubles[0] for each in records if each.troubles), None
    )
    use = outputs_of(view, attempt.run).get(dataset) if attempt else None
    return use.storage if use else Storage.TABLE


@per_view
def version_ends_at(view: View, dataset: Name, instant: datetime) -> datetime:
    """The last instant at which a test still judges those rows. A view changes with its inputs."""

    def seen_through(table: Name) -> Iterable[Name]:
        build = latest_build(view, table, instant)
        is_view = build is not None and storage_of(view, table, instant) is not Storage.TABLE
        return inputs_of(view, build.run) if build and is_view else ()

    ends = [view.at]
    for table in reachable([dataset], seen_through) if instant < view.at else ():
        if replaced_at := next_write(view, table, instant):
            ends.append(replaced_at - TICK)
        if latest_build(view, table, instant) is None:
            ends.append(instant + UNSEEN_VERSION_LASTS)
    return max(instant, min(ends))
