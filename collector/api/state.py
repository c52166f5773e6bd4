"""What the routes share while the server runs."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from collector.api.access import Access
from collector.api.door_log import DoorLog
from collector.api.intake import Intake
from collector.api.metrics import Metrics
from collector.api.readiness import Readiness
from collector.api.visitors import NOBODY, VISITOR, Visitor
from collector.group_commit import GroupCommit
from collector.installation import Installation
from collector.live import Live
from collector.reloading import Reloader
from collector.roles import Role
from lineage.ingest.parse import Sieve
from sql.errors import StoreUnavailableError


@dataclass(frozen=True)
class State:
    live: Live
    writer: GroupCommit
    sieve: Sieve
    door: DoorLog
    metrics: Metrics
    access: Access
    readiness: Readiness
    reloader: Reloader
    role: Role
    intake: Intake = field(default_factory=Intake)

    @property
    def installation(self) -> Installation:
        return self.live.last


def state_of(request: Request) -> State:
    state: State = request.app.state.hopwatch
    return state


def _installation(request: Request) -> Installation:
    live = state_of(request).live
    try:
        return live.current()
    except StoreUnavailableError:
        # A route that needs the store will say so itself.
        return live.last


Site = Annotated[Installation, Depends(_installation)]


def visitor_of(request: Request) -> Visitor:
    visitor: Visitor = request.scope.get(VISITOR, NOBODY)
    return visitor


async def _person(request: Request) -> str | None:
    return visitor_of(request).name


# Whom a named token or a trusted proxy vouches for. It outranks any `by` in the request.
Person = Annotated[str | None, Depends(_person)]
