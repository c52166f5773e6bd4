"""The scores as Markdown tables."""

from collections.abc import Iterable, Iterator
from statistics import median, quantiles

from benchmarks.blame.scoring import Outcome, Score
from benchmarks.blame.simulator.faults import Kind


def side_by_side(scores: dict[str, Score]) -> Iterator[str]:
    columns = [_summary(score) for score in scores.values()]
    yield from _table(["", *scores], ([row, *(column[row] for column in columns)] for row in columns[0]))


def by_kind(score: Score) -> Iterator[str]:
    groups = {kind.value: [outcome for outcome in score.outcomes if outcome.kind is kind] for kind in Kind}
    for name in sorted({name for outcome in score.outcomes for name in outcome.pipelines}):
        groups[f"*{name}*"] = [outcome for outcome in score.outcomes if name in outcome.pipelines]
    groups["*alone*"] = [outcome for outcome in score.outcomes if not outcome.overlapped]
    groups["*overlapping*"] = [outcome for outcome in score.outcomes if outcome.overlapped]
    rows = (
        [
            name,
            str(len(group)),
            _exact_faults(group),
            _share(sum(outcome.exact for outcome in group), sum(outcome.verdicts for outcome in group)),
            str(sum(outcome.openings for outcome in group)),
            str(_never_named(group)),
            _delays(group),
        ]
        for name, group in groups.items()
    )
    header = [
        "Fault",
        "Struck",
        "Every answer exact",
        "Exact answers",
        "Opening alerts",
        "Never named",
        "Minutes to detect",
    ]
    yield from _table(header, rows)


def _summary(score: Score) -> dict[str, str]:
    counts, outcomes = score.counts, score.outcomes
    told = sum(
        outcome.seconds_to_detect is not None and outcome.kind is not Kind.RETRY for outcome in outcomes
    )
    return {
        "Faults with every answer exact": _exact_faults(outcomes),
        "Exact answers": _share(counts["exact"], counts["verdicts"]),
        "Bad tables called healthy": f"{counts['called_sound']:,}",
        "Healthy tables called broken": f"{counts['called_bad']:,}",
        "Opening alerts per fault named": f"{counts['openings'] / max(told, 1):.3f}",
        "Faults that no alert named": str(_never_named(outcomes)),
        "Pages on fault-free days": str(counts["calm_pages"]),
        "Warnings on them, a day per 1,000 tables": (
            f"{1000 * counts['calm_warnings'] / max(counts['calm_table_days'], 1):.2f}"
        ),
        "Minutes to detect: median, 95th percentile": _delays(outcomes),
    }


def _exact_faults(outcomes: list[Outcome]) -> str:
    judged = [outcome for outcome in outcomes if outcome.is_judged]
    exact = sum(outcome.is_exact for outcome in judged)
    return f"{_share(exact, len(judged))} ({exact:,} of {len(judged):,})" if judged else ""


def _never_named(outcomes: list[Outcome]) -> int:
    return sum(outcome.is_unnamed for outcome in outcomes)


def _delays(outcomes: list[Outcome]) -> str:
    minutes = [
        outcome.seconds_to_detect / 60 for outcome in outcomes if outcome.seconds_to_detect is not None
    ]
    if len(minutes) < 2:
        return ""
    return f"{median(minutes):.1f}, {quantiles(minutes, n=20, method='inclusive')[-1]:.0f}"


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.2%}" if whole else ""


def _table(header: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    yield f"| {' | '.join(header)} |"
    yield "|---" * len(header) + "|"
    yield from (f"| {' | '.join(row)} |" for row in rows)
