"""What the routes share while the server runs."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from collector.api.access import PERSON, Access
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
    access: Access


def state_of(request: Request) -> State:
    state: State = request.app.state.hopwatch
    return state


async def _installation(request: Request) -> Installation:
    return state_of(request).installation


Site = Annotated[Installation, Depends(_installation)]


async def _person(request: Request) -> str | None:
    return request.scope.get(PERSON)


# Whom a named token or a trusted proxy vouches for. It outranks any `by` in the request.
Person = Annotated[str | None, Depends(_person)]
