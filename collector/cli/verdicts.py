"""Commands that say what is wrong."""

import typer

from collector.cli.options import At, DatasetName, Exit, Namespace
from collector.cli.sources import Source, with_source

TRACE_EXITS = {"broken": Exit.FAILING, "unknown": Exit.CANNOT_TELL}


@with_source
def trace(source: Source, dataset: DatasetName, namespace: Namespace = None, at: At = None) -> None:
    """Say whether a dataset is sound, which hop is at fault, and what to rerun."""
    from collector.cli.trace_tree import print_trace
    from lineage.trace.answers import Trace

    if source.url:
        answer = source.remote.get("trace", Trace, name=dataset, namespace=namespace, at=at)
    else:
        answer = source.site.trace(dataset, namespace, at)
    source.show(answer, print_trace)
    raise typer.Exit(TRACE_EXITS.get(answer.status, Exit.FINE))


@with_source
def missed(source: Source, at: At = None) -> None:
    """List the runs that were due and never started."""
    from collector import clock
    from collector.cli.trace_tree import print_missed
    from lineage.trace.answers import MissedJobs

    answer = source.remote.get("missed", MissedJobs, at=at) if source.url else source.site.missed(at)
    source.show(answer, lambda each: print_missed(each, at or clock.now(), source.caution()))
    raise typer.Exit(Exit.FAILING if answer.missed else Exit.FINE)
