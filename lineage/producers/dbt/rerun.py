"""The commands that run dbt's nodes again, and report them the way that they were reported before."""

import re
import shlex
from datetime import UTC
from itertools import groupby, islice, takewhile

from lineage.attempts import JobRun, Run, Step
from lineage.facts import JobKind, Outcome, State

OPTIONS = ("target", "profile", "vars")
# An ephemeral model, or one that did not compile, sends no statement.
MODELS_ASKED = 5
NO_TARGET = "The target was not reported. Add --target unless it is the profile's default."
NO_SELECTION = "The selection was not reported. Add the --select that this invocation ran with, if any."
OLDER_DAY = (
    "A later day has run since. Where a model merges on a key that leaves out the date, "
    "rerun the later days too, oldest first, or older values will stay."
)
# Whatever became of dbt, its results are reported.
INGEST = "; hopwatch ingest target/"
_SELECTING = re.compile(
    r"(?P<before>.*?dbt\S* (?:--\S+ )?(?:build|source freshness) --select) "
    r"(?P<selectors>\w[\w.:,]*(?: \w[\w.:,]*)*)"
    r"(?P<after>(?: --|;).*|)"
)


def rerun_step(place: JobRun) -> Step | None:
    run, is_invocation = place.run, place.run.kind is JobKind.INVOCATION
    if not is_invocation and run.final_attempt.outcome is Outcome.SUCCEEDED:
        run = _turn_to_repeat(run)
    if place.child or not (is_invocation or "select" in run.spec.handle):
        return None
    options = _options(run)
    words = _invocation_words(run) if is_invocation else _node_words(run)
    words += [f"--{option} {shlex.quote(options[option])}" for option in OPTIONS if option in options]
    arguments = " ".join(filter(None, words))
    warning = OLDER_DAY if _is_overtaken(run) else None
    from_artifacts = [report.spec.secondhand for report in _reports_around(run)]
    if run.spec.is_buffered:
        namespace = f"--job-namespace {shlex.quote(run.job.namespace)}" if run.job.namespace != "dbt" else ""
        return Step(place.job, f"hopwatch dbt {arguments} {namespace}".strip(), warning)
    if all(from_artifacts):
        return Step(place.job, f"dbt {arguments}{INGEST}", warning)
    notes = (
        [] if any(from_artifacts) else [NO_SELECTION * is_invocation, NO_TARGET * ("target" not in options)]
    )
    # Plain dbt sends no events, so the repair would go unnoticed. The default mode sends none for seeds.
    needs_logs = run.kind is JobKind.SEED or bool(_batch_options(run)) or _has_structured_logs(run)
    wrapper = "dbt-ol --consume-structured-logs" if needs_logs else "dbt-ol"
    # Under Airflow, the invocation takes Airflow's namespace and its nodes do not.
    namespace = (run.children[0] if is_invocation and run.children else run).job.namespace
    command = f"OPENLINEAGE_NAMESPACE={shlex.quote(namespace)} {wrapper} {arguments}"
    return Step(place.job, command, " ".join(filter(None, notes)) or None)


def merge_steps(steps: list[Step]) -> list[Step]:
    """Consecutive steps that differ only in their selection become one, which dbt orders by itself."""
    merged: list[Step] = []
    matches = ((step, _SELECTING.fullmatch(step.command or "")) for step in steps)
    for form, group in groupby(matches, key=lambda pair: pair[1] and (pair[1]["before"], pair[1]["after"])):
        pairs = list(group)
        if form:
            names = dict.fromkeys(name for _, match in pairs if match for name in match["selectors"].split())
            # Building a model runs its tests too.
            kept = [name for name in names if "," not in name or name.partition(",")[0] not in names]
            notes = dict.fromkeys(step.note for step, _ in pairs if step.note)
            merged.append(
                Step(pairs[-1][0].job, f"{form[0]} {' '.join(kept)}{form[1]}", " ".join(notes) or None)
            )
        else:
            merged += [step for step, _ in pairs]
    return merged


def builds_and_tests(model: Run, test: Run) -> bool:
    """`dbt build` runs a model's tests, but not those of another project, or of a source over its table."""
    own, other = (run.parent_link.detail.parent if run.parent_link else None for run in (model, test))
    is_of_source = test.spec.handle.get("select", "source:").startswith(("source:", "source_"))
    return own is not None and other is not None and own.name == other.name and not is_of_source


def command_of(invocation: Run) -> str | None:
    """`build`, `run`, `test` and so on, where the invocation or one of its nodes tells."""
    built = [node for node in invocation.children if node.kind is not JobKind.TEST]
    members = (invocation, *(built or invocation.children))
    return next(filter(None, (member.spec.handle.get("command") for member in members)), None)


def _turn_to_repeat(success: Run) -> Run:
    """If the node has been passed over since, that turn has the vars of the interval that is missing."""
    latest = next((latest for _, latest in success.history.events(success.job_id, None)), success)
    is_whole = all(use.overwrites for use in success.spec.outputs)
    is_passed_over = latest.final_attempt.outcome is not Outcome.SUCCEEDED
    # The load of one day is repeated for that day.
    return latest if not success.period or (is_whole and is_passed_over) else success


def _is_overtaken(run: Run) -> bool:
    until = run.period and run.period.named_until
    if not until or (run.spec.outputs and all(use.overwrites for use in run.spec.outputs)):
        return False
    later = takewhile(
        lambda other: other is not run, (other for _, other in run.history.events(run.job_id, None))
    )
    return any(other.period and (other.period.named_until or until) > until for other in later)


def _invocation_words(invocation: Run) -> list[str]:
    reports = (invocation, *invocation.history.other_reports(invocation))
    command = next(filter(None, map(command_of, reports)), None)
    selection = next(filter(None, (report.spec.handle.get("selection") for report in reports)), "")
    # `dbt retry` would repeat whatever ran last in the folder.
    return [command if command in ("run", "test", "seed", "snapshot") else "build", selection]


def _node_words(node: Run) -> list[str]:
    handle = node.spec.handle
    command = "source freshness" if handle.get("command") == "source freshness" else "build"
    # A unit test's model is waiting for it, and building the model runs the test.
    selector = handle["select"].removesuffix(",test_type:unit")
    return [command, "--select", shlex.quote(selector), handle.get("refresh", ""), *_batch_options(node)]


def _reports_around(run: Run) -> list[Run]:
    family = (run, *(outer for outer in run.ancestors[:1] if outer.kind is JobKind.INVOCATION))
    return [report for member in family for report in (member, *run.history.other_reports(member))]


def _options(run: Run) -> dict[str, str]:
    handles = (report.spec.handle for report in (*_statements_beside(run), *_reports_around(run)))
    return {option: handle[option] for handle in handles for option in OPTIONS if option in handle}


def _statements_beside(run: Run) -> list[Run]:
    """With structured logs, the statements of any model of its invocation name the target."""
    invocation = run if run.kind is JobKind.INVOCATION else run.parent
    if invocation is None or invocation.kind is not JobKind.INVOCATION or not _has_structured_logs(run):
        return []
    models = (node for node in invocation.children if node.kind is JobKind.MODEL)
    have_run = (model for model in models if any(end.state is not State.BLOCKED for end in model.ends))
    return [statement for model in islice(have_run, MODELS_ASKED) for statement in model.children]


def _has_structured_logs(run: Run) -> bool:
    members = (run, *run.children) if run.kind is JobKind.INVOCATION else (run,)
    return any(member.spec.handle.get("mode") == "logs" for member in members)


def _batch_options(run: Run) -> list[str]:
    failed = [batch for batch in run.final_attempt.event.detail.batches if not batch.is_loaded]
    if not failed:
        return []
    bounds = min(batch.start for batch in failed), max(batch.end for batch in failed)
    start, end = (bound.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S") for bound in bounds)
    return ["--event-time-start", start, "--event-time-end", end]
