"""The scores as Markdown tables."""

from collections.abc import Iterable, Iterator
from statistics import median, quantiles

from benchmarks.blame.scoring import Outcome, Score
from benchmarks.blame.simulator.faults import Kind


def side_by_side(scores: dict[str, Score]) -> Iterator[str]:
    columns = [_summary(each) for each in scores.values()]
    yield from _table(["", *scores], ([row, *(each[row] for each in columns)] for row in columns[0]))


def by_kind(score: Score) -> Iterator[str]:
    groups = {kind.value: [each for each in score.outcomes if each.kind is kind] for kind in Kind}
    for name in sorted({name for each in score.outcomes for name in each.pipelines}):
        groups[f"*{name}*"] = [each for each in score.outcomes if name in each.pipelines]
    groups["*alone*"] = [each for each in score.outcomes if not each.overlapped]
    groups["*overlapping*"] = [each for each in score.outcomes if each.overlapped]
    rows = (
        [
            name,
            str(len(group)),
            _exact_faults(group),
            _share(sum(each.exact for each in group), sum(each.verdicts for each in group)),
            str(sum(each.openings for each in group)),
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
    told = sum(each.seconds_to_detect is not None and each.kind is not Kind.RETRY for each in outcomes)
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
    judged = [each for each in outcomes if each.is_judged]
    exact = sum(each.is_exact for each in judged)
    return f"{_share(exact, len(judged))} ({exact:,} of {len(judged):,})" if judged else ""


def _never_named(outcomes: list[Outcome]) -> int:
    return sum(each.is_unnamed for each in outcomes)


def _delays(outcomes: list[Outcome]) -> str:
    minutes = [each.seconds_to_detect / 60 for each in outcomes if each.seconds_to_detect is not None]
    if len(minutes) < 2:
        return ""
    return f"{median(minutes):.1f}, {quantiles(minutes, n=20, method='inclusive')[-1]:.0f}"


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.2%}" if whole else ""


def _table(header: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    yield f"| {' | '.join(header)} |"
    yield "|---" * len(header) + "|"
    yield from (f"| {' | '.join(row)} |" for row in rows)
