"""The weekly review: every SLO, least budget first, and what deserves a second look."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import func, select

from lineage.explore.catalog import lasting_warnings
from lineage.snapshot import OBSERVATIONS, Snapshot, require_history
from lineage.timestamps import format_duration
from monitors.checks.base import CheckStatus
from monitors.checks.history import latest_result
from monitors.checks.monitor import Monitor
from monitors.slos.budgets import SloStatus, budget_for, status_at
from monitors.slos.objectives import Objective
from sql.schema import check_results

QUARTER = timedelta(days=91)
WEEKS = timedelta(weeks=2)
MOST_DATASETS = 30


@dataclass(frozen=True)
class SloReview:
    slos: list[SloStatus]
    flags: list[str]


def review(snapshot: Snapshot, objectives: Sequence[Objective], monitors: Sequence[Monitor]) -> SloReview:
    require_history(snapshot, OBSERVATIONS)
    statuses = {
        objective: status_at(snapshot.connection, objective, snapshot.now, snapshot.settings.loaded_at)
        for objective in objectives
    }
    flags = [*cautions(objectives), *_unconfirmed(snapshot, statuses), *_warning_checks(snapshot, monitors)]
    flags += [
        f"The test {test} on {dataset.name} has been warning for over two weeks. Fix it, make it an "
        "error, or delete it."
        for dataset, test in lasting_warnings(snapshot, WEEKS)
    ]
    return SloReview(sorted(statuses.values(), key=_budget_left), flags)


def cautions(objectives: Sequence[Objective]) -> Iterator[str]:
    """What the config alone shows."""
    if (count := len({objective.dataset for objective in objectives})) > MOST_DATASETS:
        yield (
            f"{count} datasets have SLOs. Beyond {MOST_DATASETS}, nobody reviews them; keep those that a "
            "consumer needs."
        )
    for objective in objectives:
        slo = objective.slo
        if (
            slo.source != "external"
            and slo.indicator not in ("lineage", "timeliness")
            and not objective.monitors
        ):
            yield (
                f"Nothing measures the {slo.indicator} of {objective.dataset}. "
                f"Add a {slo.indicator} check, or `source: external`."
            )
        if budget_for(slo.target, slo.window // objective.every) == 0:
            yield (
                f"The {slo.indicator} SLO of {objective.dataset} allows no failure at all: "
                f"{slo.window // objective.every:,} observations, "
                f"one every {format_duration(objective.every)}. Lower the target, or observe more often."
            )


def _budget_left(status: SloStatus) -> tuple[float, int, str, str]:
    if status.budget_total:
        share = status.budget_remaining / status.budget_total
    else:
        share = status.budget_remaining if status.spent else 1
    return share, status.budget_remaining, status.dataset, status.indicator


def _unconfirmed(snapshot: Snapshot, statuses: dict[Objective, SloStatus]) -> Iterator[str]:
    for objective, status in statuses.items():
        days = [objective.slo.reviewed, status.confirmed_at and status.confirmed_at.date()]
        # A `reviewed` date speaks for itself, also for an SLO that is older than this store.
        last = days[0] if days[0] and len(status.targets) <= 1 else max(filter(None, days), default=None)
        if last and snapshot.now.date() - last > QUARTER:
            yield (
                f"The {status.indicator} SLO of {status.dataset} has not been confirmed since {last}. "
                f"Ask {status.consumer}, then set `reviewed:` to today's date."
            )


def _warning_checks(snapshot: Snapshot, monitors: Sequence[Monitor]) -> Iterator[str]:
    row = check_results.c
    for monitor in monitors:
        before, now = (
            latest_result(snapshot.connection, monitor, at) for at in (snapshot.now - WEEKS, snapshot.now)
        )
        if before and now and before.status == now.status == CheckStatus.WARN:
            passes = select(func.count()).where(
                row.check_key == monitor.key,
                row.status == CheckStatus.PASS.value,
                row.evaluated_at.between(before.evaluated_at, snapshot.now),
            )
            if not snapshot.connection.scalar(passes):
                yield (
                    f"The check {monitor.name} on {monitor.table} has been warning for over two weeks. "
                    "Fix it, or delete it."
                )
