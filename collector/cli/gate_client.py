"""Gets a gate's answer: by running it here, or by waiting for a collector, through its restarts."""

import time
from collections.abc import Callable
from datetime import timedelta

from collector.cli.sources import Source
from monitors.gates.answers import Gate, GateState
from monitors.gates.request import GateRequest
from sql.errors import InputError, StoreUnavailableError

POLL_SECONDS = 0.3
# How a collector, too, says that it knows no such contract.
NO_CONTRACT = "No contract has the id"
# Long enough for a collector to restart.
SILENCE_SECONDS = 120
FIRST_CONTACT_SECONDS = 3


def answer_to(source: Source, meanings: list[GateRequest], timeout: timedelta) -> Gate:
    return _ask(source, meanings, timeout) if source.url else _run(source, meanings)


def _first_known(meanings: list[GateRequest], attempt: Callable[[GateRequest], Gate]) -> Gate:
    """A name is a contract if there is one, and else a dataset."""
    try:
        return attempt(meanings[0])
    except InputError as error:
        if not (meanings[1:] and str(error).startswith(NO_CONTRACT)):
            raise
        try:
            return attempt(meanings[1])
        except InputError as other:
            raise InputError(f"{other}\n{error}") from None


def _run(source: Source, meanings: list[GateRequest]) -> Gate:
    from collector.gating import Gating

    gating = Gating(source.site)
    answer = _first_known(meanings, gating.run)
    gating.tell_without_server()
    return answer


def _ask(source: Source, meanings: list[GateRequest], timeout: timedelta) -> Gate:
    server, deadline = source.remote, time.monotonic() + timeout.total_seconds()
    server.answer_seconds = min(server.answer_seconds, max(timeout.total_seconds(), FIRST_CONTACT_SECONDS))

    def submit(request: GateRequest) -> Gate:
        body = request.model_dump_json(exclude_defaults=True).encode()
        return _patiently(lambda: server.post("gates", Gate, body), FIRST_CONTACT_SECONDS)

    answer = _first_known(meanings, submit)
    route = f"gates/{answer.id}"
    while answer.state is not GateState.DONE:
        if (left := deadline - time.monotonic()) < 0:
            raise StoreUnavailableError(f"The gate {answer.id} is still {answer.state}. Raise --timeout.")
        time.sleep(POLL_SECONDS)
        answer = _patiently(lambda: server.get(route, Gate), min(left, SILENCE_SECONDS))
    return answer


def _patiently(request: Callable[[], Gate], seconds: float) -> Gate:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return request()
        except StoreUnavailableError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(1)
