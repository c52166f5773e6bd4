"""What the routes share while the server runs."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from collector.api.door_log import DoorLog
from collector.api.metrics import Metrics
from collector.group_commit import GroupCommit
from collector.installation import Installation
from lineage.ignoring import Sieve


@dataclass(frozen=True)
class State:
    installation: Installation
    writer: GroupCommit
    sieve: Sieve
    door: DoorLog
    metrics: Metrics


def state_of(request: Request) -> State:
    state: State = request.app.state.hopwatch
    return state


async def _installation(request: Request) -> Installation:
    return state_of(request).installation


Site = Annotated[Installation, Depends(_installation)]
