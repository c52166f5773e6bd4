"""What a task does with a gate's answer, or with the lack of one. Nothing here needs Airflow."""

import logging
from collections.abc import Mapping
from typing import Any

from hopwatch_airflow.client import Client, Json, RefusedError, UnavailableError

MODES = ("fail", "warn", "quarantine")

logger = logging.getLogger(__name__)


class GateStoppedError(Exception):
    """The data did not pass a `fail` gate, or could not be checked."""


def pass_gate(client: Client, request: Mapping[str, Any], result_timeout: float) -> Json:
    """Returns the gate if the pipeline may go on."""
    try:
        gate = client.run_gate(request, result_timeout)
    except UnavailableError as error:
        summary = f"Nothing was checked. {error}"
        gate = {"status": "error", "stop": request["mode"] == "fail", "summary": summary, "results": []}
    for result in gate["results"]:
        logger.log(_level(result), "%s", _line(result, gate["table"] or result["dataset"]))
    summary = f"{gate['summary']} {gate.get('url') or ''}".strip()
    if gate["stop"]:
        raise GateStoppedError(summary)
    logger.log(_level(gate), "%s", summary)
    return gate


def plan_tasks(client: Client, contract: str | None, dataset: str | None, mode: str) -> list[Json]:
    """The arguments of each mapped task. Never empty: Airflow would skip the gate and all that follows."""
    try:
        listed = client.list_checks(contract=contract, dataset=dataset)
    except UnavailableError as error:
        if mode == "fail":
            raise GateStoppedError(f"Nothing was checked. {error}") from None
        logger.warning("%s One task will try all the checks.", error)
        return [{"contract": contract, "checks": None}]
    if not listed["checks"]:
        raise RefusedError(f"{contract or dataset} has no checks to run. Add one, or remove the gate.")
    return [{"contract": listed["contract"], "checks": [entry["check"]]} for entry in listed["checks"]]


def _level(outcome: Json) -> int:
    return logging.INFO if outcome["status"] == "pass" else logging.WARNING


def _line(result: Json, table: str) -> str:
    copied = f"Rows quarantined: {result['quarantined']:,}." if result.get("quarantined") else None
    text = " ".join(filter(None, (result["message"], copied, result.get("anomaly"))))
    return f"{result['status'].upper()} {result['check']} on {table}: {text}"
