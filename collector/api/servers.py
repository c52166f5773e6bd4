"""Routes about the servers themselves."""

from fastapi import APIRouter, Request, Response

from collector.api.replies import PROBLEMS, reply
from collector.api.state import state_of
from collector.reloading import Reloaded
from collector.replicas import ServerList, list_servers

router = APIRouter(prefix="/api/v1", tags=["servers"], responses=PROBLEMS)


@router.get("/servers", response_model=ServerList)
def get_servers(request: Request) -> Response:
    """The servers that are alive on this store, and the work that each holds."""
    return reply(list_servers(state_of(request).installation.store))


@router.post("/reload", response_model=Reloaded)
def post_reload(request: Request) -> Response:
    """Reads this server's config file again, as SIGHUP does. On an error the old config stays."""
    return reply(state_of(request).reloader.reload())
