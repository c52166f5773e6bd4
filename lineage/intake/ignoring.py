"""Keeps events of ignored environments out of the log."""

from collections import OrderedDict
from collections.abc import Iterable

from lineage.environments import Environments
from lineage.facts import Use
from lineage.intake.entries import Entry

RUNS_REMEMBERED = 50_000


class Sieve:
    def __init__(self, environments: Environments) -> None:
        self.reconfigure(environments)
        # A run's closing event often names no dataset, and kept alone it would be taken for production's.
        self._ignored_runs: OrderedDict[tuple[int, int], None] = OrderedDict()

    def reconfigure(self, environments: Environments) -> None:
        self._environments = environments
        self._is_needed = any(rule.ignore for rule in environments.rules)

    def kept(self, entries: Iterable[Entry]) -> list[Entry]:
        return [entry for entry in entries if not (self._is_needed and self._ignores(entry))]

    def _ignores(self, entry: Entry) -> bool:
        if entry.facts is None:
            return False
        shape, run = entry.facts.shape, (entry.facts.job_id, entry.facts.run_key)
        outputs = shape.outputs or ([Use(shape.presumed_output)] if shape.presumed_output else [])
        rule = self._environments.rule_for_run(shape.job, outputs, shape.inputs)
        if not (rule and rule.ignore):
            return not outputs and run in self._ignored_runs
        self._ignored_runs[run] = None
        if len(self._ignored_runs) > RUNS_REMEMBERED:
            self._ignored_runs.popitem(last=False)
        return True
