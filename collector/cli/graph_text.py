"""Lists, column lineage, impact and the doctor's findings in the terminal."""

from collections.abc import Sequence

from collector.cli.output import notes, say
from collector.cli.trace_tree import STYLES
from collector.listing import JobList
from lineage.doctor import Checkup
from lineage.explore.catalog import DatasetPage, RunPage
from lineage.explore.columns import ColumnEdge, ColumnGraph, ColumnName
from lineage.explore.impact import Impact
from lineage.settings import PRODUCTION
from lineage.text import counted, first_line, shorten
from lineage.timestamps import format_duration, format_timestamp

OUTCOME_STYLES = {"succeeded": "green", "failed": "bold red", "lost": "bold red", "running": ""}


def print_datasets(page: DatasetPage, caution: str) -> None:
    for each in page.datasets:
        details = notes(
            each.dataset.namespace, each.environment if each.environment != PRODUCTION else None, each.owner
        )
        say((f"{each.status:<9}", STYLES[each.status]), each.dataset.name, details)
    _print_end(len(page.datasets), "dataset", page.next_offset, caution)


def print_jobs(page: JobList, caution: str) -> None:
    for each in page.jobs:
        outcome = "retired" if each.retired else each.last_run.outcome if each.last_run else "never ran"
        details = notes(
            each.job.namespace,
            each.environment if each.environment != PRODUCTION else None,
            each.schedule,
            each.owner,
        )
        late = ("  next run missed" if each.missed else "", "bold red")
        say(_outcome(outcome), each.job.name, late, details)
    _print_end(len(page.jobs), "job", page.next_offset, caution)


def print_runs(page: RunPage) -> None:
    for each in page.runs:
        took = format_duration(each.ended_at - each.started_at) if each.ended_at else None
        error = f"  {shorten(first_line(each.error), 120)}" if each.error else ""
        say(
            _outcome(each.outcome),
            format_timestamp(each.started_at),
            notes(took, each.trigger, each.run_id),
            error,
        )
    _print_end(len(page.runs), "run", page.next_offset)


def print_columns(graph: ColumnGraph) -> None:
    say((graph.dataset.name, "bold"), notes(graph.dataset.namespace))
    for column in graph.columns:
        say("  ", (column.name, "bold"), notes(column.type))
        start = ColumnName(graph.dataset, column.name)
        _print_branches(graph.upstream, start, upstream=True)
        _print_branches(graph.downstream, start, upstream=False)
    if not graph.upstream and not graph.downstream:
        say("No event has sent column lineage for it.")
    if graph.untraced:
        say(
            "Also built from these tables, without column lineage: "
            f"{', '.join(each.name for each in graph.untraced)}"
        )


def print_impact(impact: Impact) -> None:
    subject = impact.subject
    name = subject.name + (f".{subject.column}" if subject.column else "")
    say(
        (name, "bold"),
        f" feeds {counted(len(impact.datasets), 'dataset')} and {counted(len(impact.jobs), 'job')}.",
    )
    _heading("Consumers", impact.consumers)
    for each in impact.consumers:
        harm = f": {each.consequence}" if each.consequence else ""
        say(
            "  ",
            (each.consumer, "bold"),
            harm,
            notes(f"{each.kind or 'use'} of {each.dataset.name}", each.owner, each.url),
        )
    _heading("Datasets, by distance", impact.datasets)
    for dataset in impact.datasets:
        columns = f" ({', '.join(dataset.columns or ['any column'])})" if subject.column else ""
        say(f"  {dataset.depth}  {dataset.dataset.name}{columns}", notes(dataset.owner))
    _heading("Jobs", impact.jobs)
    for job in impact.jobs:
        say(f"  {job.depth}  {job.job.name}", notes(job.owner))
    _heading("Owners", impact.owners)
    for owner in impact.owners:
        say(f"  {owner}")


def print_checkup(checkup: Checkup, caution: str) -> None:
    for each in checkup.findings:
        say((each.message, "bold"))
        say(f"  {each.fix}")
        # Not indented, so that it can be pasted.
        for line in (each.config or "").splitlines():
            say((line, "cyan"))
        say()
    say(
        f"{counted(len(checkup.findings), 'finding')}."
        if checkup.findings
        else f"Found nothing that makes answers wrong.{caution}"
    )


def _print_branches(edges: Sequence[ColumnEdge], start: ColumnName, *, upstream: bool) -> None:
    def key(column: ColumnName) -> tuple[object, str]:
        return column.dataset, column.column.lower()

    by_near_end: dict[object, list[ColumnEdge]] = {}
    for edge in edges:
        by_near_end.setdefault(key(edge.target if upstream else edge.source), []).append(edge)
    stack = [(edge, 2) for edge in reversed(by_near_end.pop(key(start), []))]
    while stack:
        edge, depth = stack.pop()
        far = edge.source if upstream else edge.target
        details = notes("indirect" if edge.indirect else None, edge.job.name if edge.job else None)
        say(f"{'  ' * depth}{'←' if upstream else '→'} {far.dataset.name}.{far.column}", details)
        stack += [(each, depth + 1) for each in reversed(by_near_end.pop(key(far), []))]


def _heading(title: str, items: Sequence[object]) -> None:
    if items:
        say()
        say((title, "bold"))


def _outcome(outcome: str) -> tuple[str, str]:
    return f"{outcome:<15}", OUTCOME_STYLES.get(outcome, "yellow")


def _print_end(count: int, noun: str, next_offset: int | None, caution: str = "") -> None:
    if next_offset is not None:
        say((f"There are more: --offset {next_offset}", "dim"))
    elif not count:
        say(f"No {noun} matches.", caution)
