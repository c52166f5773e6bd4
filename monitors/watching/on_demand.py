"""The automatic monitors' part of `hopwatch check`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime

from lineage.settings import Settings
from monitors.checks.base import CheckStatus, Verdict
from monitors.checks.monitor import Monitor, monitors_on
from monitors.checks.results import CheckResult, as_answer, latest_result
from monitors.checks.runner import Judged
from monitors.config.sections import Config
from monitors.watching.readings import running_monitors
from monitors.watching.records import watched_in
from monitors.watching.scope import Scope, scopes_of
from monitors.watching.survey import survey
from sql.errors import InputError
from sql.store import Store


def check_watched(
    store: Store,
    settings: Settings,
    config: Config,
    declared: Sequence[Monitor],
    dataset: str | None,
    at: datetime | None,
    clock: Callable[[], datetime],
) -> tuple[list[Monitor], list[CheckResult]]:
    """The declared monitors that `dataset` means, still to be run, and the results of the automatic ones."""
    scopes, named = scopes_of(config), []
    with suppress(InputError):
        named = monitors_on(declared, dataset) if dataset else []
    judged: list[Judged] = []
    problems: list[CheckResult] = []
    # A question about one declared table need not wait for other warehouses.
    for name in sorted(scopes.keys() & {each.warehouse for each in named}) if named else scopes:
        if at:
            judged += _stored(store, scopes[name], at)
            continue
        found = survey(store, settings, scopes[name], clock)
        judged += found.judged
        notes = [(CheckStatus.ERROR, found.error)] if found.error else []
        if dataset is None:
            notes += [
                (CheckStatus.WARN, f"The pattern {each} matches no table.") for each in found.idle_patterns
            ]
        problems += [CheckResult(name, "watch", status, None, text, clock()) for status, text in notes]
    try:
        chosen = monitors_on([*declared, *(each.monitor for each in judged)], dataset)
    except InputError:
        if not (named or problems):
            raise
        # A table that is merely watched does not make a declared table's name ambiguous.
        chosen = [*named, *(j.monitor for j in judged if any(j.monitor.dataset == n.dataset for n in named))]
    wanted = set(chosen)
    results = as_answer([each for each in judged if each.monitor in wanted]).results
    return [each for each in declared if each in wanted], results + problems


def _stored(store: Store, scope: Scope, at: datetime) -> list[Judged]:
    """A catalog only tells of the present, so another time is answered from the stored results."""
    with store.read() as connection:
        return [
            Judged(monitor, Verdict(CheckStatus(row.status), row.value, row.message), row.evaluated_at)
            for table in watched_in(connection, scope.name)
            for monitor in running_monitors(scope, table)
            if (row := latest_result(connection, monitor, at))
        ]
