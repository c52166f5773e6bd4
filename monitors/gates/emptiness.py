"""No rule on rows fails where there are none, so a gate asks for rows itself."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from monitors.checks.base import CheckStatus, Verdict, WindowedCheck
from monitors.checks.monitor import EVENTS, Monitor
from monitors.checks.target import Target
from monitors.gates.request import HAS_ROWS, GateRequest


class HasRows(WindowedCheck):
    judges_content: ClassVar[bool] = False

    def judge(self, target: Target) -> Verdict:
        if target.select("1", rest="LIMIT 1"):
            return Verdict(CheckStatus.PASS, None, "There are rows.")
        where = " in this partition" * bool(target.partition) + target.in_period
        return Verdict(
            CheckStatus.FAIL,
            0,
            f"There are no rows{where}. If that can be right, pass --allow-empty (allow_empty in Airflow).",
        )


class WholeTableHasRows(HasRows):
    takes_scope: ClassVar[bool] = False


def probes(monitors: Sequence[Monitor]) -> list[Monitor]:
    """One for each table. It sees the gate's slice, if any of the table's checks does."""
    found = {}
    for each in sorted(monitors, key=lambda each: each.check.takes_scope):
        if each.warehouse != EVENTS:
            kind = HasRows if each.check.takes_scope else WholeTableHasRows
            found[each.table] = replace(each, name=HAS_ROWS, check=kind(type=HAS_ROWS))
    return list(found.values())


def is_allowed(monitors: Sequence[Monitor], request: GateRequest) -> bool:
    """Only the config's word counts: airflow-dq's rules have `allow_empty` without anyone having said so."""
    is_said = all(getattr(each.check, "allow_empty", False) for each in monitors)
    return request.allow_empty or (request.dataset is not None and is_said)
