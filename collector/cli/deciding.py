"""Commands that record a person's decision."""

from typing import Annotated

import typer

from collector.cli.options import DEFAULT_DB, AsJson, ConfigFile, Db, Namespace, Url
from collector.cli.sources import local, remote, user

Reason = Annotated[str, typer.Option("--reason", help="Why, for whoever is on call next.")]


def accept(
    name: Annotated[
        str, typer.Argument(metavar="JOB_OR_DATASET", help="The job at fault, or a dataset with one cause.")
    ],
    reason: Reason,
    check: Annotated[str | None, typer.Option(help="Accept this failing check of the dataset.")] = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Set a cause aside, as when the data is fine and only an event was lost."""
    from collector.cli.output import print_json, say
    from lineage import deciding
    from lineage.decisions import Decision

    if url:
        body = {"name": _subject(name, namespace), "check": check, "reason": reason, "by": user()}
        decision = remote(url).post("accept", Decision, body)
    else:
        site = local(db, config)
        with site.view(downstream=True) as view:
            decision = deciding.accept(
                site.store, view, name, check, deciding.Request(reason, user(), namespace)
            )
    subject = decision.job or f"the {decision.check} check on {decision.dataset}"
    print_json(decision) if as_json else say(f"Accepted {subject}. A new failure will count again.")


def retire(
    job: Annotated[
        str, typer.Argument(help="Its name, or any unambiguous suffix. A DAG takes its tasks with it.")
    ],
    reason: Reason = "retired",
    namespace: Namespace = None,
    as_json: AsJson = False,
    url: Url = None,
    db: Db = DEFAULT_DB,
    config: ConfigFile = None,
) -> None:
    """Stop expecting a job that has been removed."""
    from collector.cli.output import print_json, say
    from lineage import deciding
    from lineage.decisions import Decision

    if url:
        body = {"job": _subject(job, namespace), "reason": reason, "by": user()}
        decision = remote(url).post("retire", Decision, body)
    else:
        site = local(db, config)
        with site.view() as view:
            decision = deciding.retire(site.store, view, job, deciding.Request(reason, user(), namespace))
    print_json(decision) if as_json else say(
        f"Retired {decision.job}. It is back in service if it runs again."
    )


def _subject(name: str, namespace: str | None) -> object:
    return {"namespace": namespace, "name": name} if namespace else name
