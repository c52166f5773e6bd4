"""What routes and pages share while the server runs, and how a request gets at it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import Depends, Query, Request

from collector.app import App, LiveApp
from collector.auth.access import NOBODY, VISITOR, Access, Visitor
from collector.operations.registry import AT_DESCRIPTION, parse_at
from collector.reload import Reloader
from sql.errors import StoreUnavailableError

OPEN_PATHS = ("/healthz", "/readyz")


@dataclass(frozen=True)
class ServerState:
    live: LiveApp
    access: Access
    reloader: Reloader

    @property
    def app(self) -> App:
        return self.live.last


def state_of(request: Request) -> ServerState:
    state: ServerState = request.app.state.hopwatch
    return state


def current_app(request: Request) -> App:
    live = state_of(request).live
    try:
        return live.current()
    except StoreUnavailableError:
        # A route that needs the store will say so itself.
        return live.last


CurrentApp = Annotated[App, Depends(current_app)]


def is_page(path: str) -> bool:
    return "/api/" not in path and path not in ("/metrics", "/openapi.json", *OPEN_PATHS)


def way_to_root(path: str) -> str:
    """Links are relative, so that pages work under whatever prefix a proxy gives them."""
    return "../" * (path.count("/") - 1) or "./"


def visitor_of(request: Request) -> Visitor:
    visitor: Visitor = request.scope.get(VISITOR, NOBODY)
    return visitor


async def _person(request: Request) -> str | None:
    return visitor_of(request).name


# Whom a named token or a trusted proxy vouches for. It outranks any `by` in the request.
Person = Annotated[str | None, Depends(_person)]


def _at(at: Annotated[str | None, Query(description=AT_DESCRIPTION)] = None) -> datetime | None:
    return parse_at(at)


At = Annotated[datetime | None, Depends(_at)]
