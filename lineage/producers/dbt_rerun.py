"""The commands that run dbt's nodes again, and report them the way that they were reported before."""

import re
import shlex
from datetime import UTC
from itertools import groupby

from lineage.attempts import JobRun, Run, Step
from lineage.facts import JobKind, Outcome

OPTIONS = ("target", "profile", "vars")
NO_TARGET = "dbt-ol does not report its target. Add --target if the profile's default is another."
NO_SELECTION = "dbt-ol does not report its selection or target. Add those that this invocation ran with."
# Whatever became of dbt, its results are reported.
INGEST = "; hopwatch ingest target/"
_SELECTING = re.compile(
    r"(?P<before>.*?dbt\S* (?:--\S+ )?(?:build|source freshness) --select) "
    r"(?P<selectors>\w[\w.:,]*(?: \w[\w.:,]*)*)"
    r"(?P<after>(?: --|;).*|)"
)


def rerun_step(place: JobRun) -> Step | None:
    run = place.run
    if run.kind is not JobKind.INVOCATION and run.final_attempt.outcome is Outcome.SUCCEEDED:
        # If it has been passed over since, that turn has the vars of the interval that is missing.
        run = next((latest for _, latest in run.history.events(run.job_id, None)), run)
    reports = (run, *run.history.other_reports(run))
    handle = {key: value for report in reports for key, value in report.spec.handle.items()}
    if run.kind is JobKind.INVOCATION:
        # A plan's models have commands of their own.
        words = [_command(run, handle), handle.get("selection", "")] if place.child is None else []
        note = None if any(report.spec.secondhand for report in reports) else NO_SELECTION
    elif selector := handle.get("select"):
        # A unit test's model is waiting for it.
        selectors = dict.fromkeys([selector.removesuffix(",test_type:unit"), selector])
        command = "source freshness" if handle.get("command") == "source freshness" else "build"
        words = [command, "--select", shlex.join(selectors), handle.get("refresh", ""), *_batch_options(run)]
        note = None
    else:
        return None
    if not words:
        return None
    known = _options(run) | handle
    words += [f"--{option} {shlex.quote(known[option])}" for option in OPTIONS if option in known]
    arguments = " ".join(filter(None, words))
    if all(member.spec.secondhand for member in _reports_around(run)):
        return Step(place.job, f"dbt {arguments}{INGEST}", note)
    # Plain dbt sends no events, so the repair would go unnoticed. The default mode sends none for seeds.
    needs_logs = run.kind is JobKind.SEED or bool(_batch_options(run)) or _has_structured_logs(run)
    wrapper = "dbt-ol --consume-structured-logs" if needs_logs else "dbt-ol"
    namespace = next(
        (child.job for child in run.children if run.kind is JobKind.INVOCATION), run.job
    ).namespace
    note = note or (None if any(member.spec.secondhand for member in _reports_around(run)) else NO_TARGET)
    return Step(place.job, f"OPENLINEAGE_NAMESPACE={shlex.quote(namespace)} {wrapper} {arguments}", note)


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


def command_of(invocation: Run) -> str | None:
    """`build`, `run`, `test` and so on, where the invocation or one of its nodes tells."""
    built = [node for node in invocation.children if node.kind is not JobKind.TEST]
    members = (invocation, *(built or invocation.children))
    return next(filter(None, (member.spec.handle.get("command") for member in members)), None)


def _command(invocation: Run, handle: dict[str, str]) -> str:
    command = handle.get("command") or command_of(invocation)
    # `dbt retry` would repeat whatever ran last in the folder.
    return command if command in ("run", "test", "seed", "snapshot") else "build"


def _reports_around(run: Run) -> list[Run]:
    family = (run, *(outer for outer in run.ancestors[:1] if outer.kind is JobKind.INVOCATION))
    return [report for member in family for report in (member, *run.history.other_reports(member))]


def _options(run: Run) -> dict[str, str]:
    handles = (report.spec.handle for report in _reports_around(run))
    return {option: handle[option] for handle in handles for option in OPTIONS if option in handle}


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
