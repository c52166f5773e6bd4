"""Commands that record a person's decision."""

from typing import Annotated

import typer

from collector.cli.options import Namespace, Reason
from collector.cli.sources import Source, user, with_source


@with_source
def accept(
    source: Source,
    name: Annotated[
        str, typer.Argument(metavar="JOB_OR_DATASET", help="The job at fault, or a dataset with one cause.")
    ],
    reason: Reason,
    check: Annotated[str | None, typer.Option(help="Accept this failing check of the dataset.")] = None,
    namespace: Namespace = None,
) -> None:
    """Set a cause aside, as when the data is fine and only an event was lost."""
    from lineage.graph.overrides import Decision
    from lineage.trace import accept as deciding

    if source.url:
        body = {"name": _subject(name, namespace), "check": check, "reason": reason, "by": user()}
        decision = source.remote.post("accept", Decision, body)
    else:
        site = source.site
        with site.snapshot(downstream=True) as snapshot:
            decision = deciding.accept(
                site.store, snapshot, name, check, deciding.Request(reason, user(), namespace)
            )
    subject = decision.job or f"the {decision.check} check on {decision.dataset}"
    source.confirm(decision, f"Accepted {subject}. A new failure will count again.")


@with_source
def retire(
    source: Source,
    job: Annotated[
        str, typer.Argument(help="Its name, or any unambiguous suffix. A DAG takes its tasks with it.")
    ],
    reason: Reason = "retired",
    namespace: Namespace = None,
) -> None:
    """Stop expecting a job that has been removed."""
    from lineage.graph.overrides import Decision
    from lineage.trace import accept as deciding

    if source.url:
        body = {"job": _subject(job, namespace), "reason": reason, "by": user()}
        decision = source.remote.post("retire", Decision, body)
    else:
        site = source.site
        with site.snapshot() as snapshot:
            decision = deciding.retire(site.store, snapshot, job, deciding.Request(reason, user(), namespace))
    source.confirm(decision, f"Retired {decision.job}. It is back in service if it runs again.")


def _subject(name: str, namespace: str | None) -> object:
    return {"namespace": namespace, "name": name} if namespace else name
