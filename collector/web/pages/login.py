"""Trades a token, or an Airflow account, for a cookie."""

import asyncio
import logging
from functools import partial
from math import ceil
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import BaseModel

from collector import clock
from collector.api.state import state_of, visitor_of
from collector.app import App
from collector.auth import airflow_logins
from collector.auth.access import COOKIE, UNCHECKED, Access, RefusedError, peer_of
from collector.auth.policy import Scope
from collector.auth.tokens import LOGIN_LASTS, end_login, login_for
from collector.web.rendering import redirect, render
from monitors.airflow.client import AirflowError
from sql.errors import StoreUnavailableError

router = APIRouter()
logger = logging.getLogger(__name__)

Next = Annotated[str, Query(alias="next")]

LONGEST_NAME = 256


class Credentials(BaseModel):
    token: str = ""
    username: str = ""
    password: str = ""
    airflow: str = ""


@router.get("/login")
def login(request: Request, page: Next = "") -> Response:
    return _form(request) if state_of(request).access.needs_token else redirect(request, page)


@router.post("/login")
async def sign_in(request: Request, typed: Annotated[Credentials, Form()], page: Next = "") -> Response:
    access, peer, now = state_of(request).access, peer_of(request.scope), clock.now()
    secret = typed.token.strip().encode(errors="replace")
    # Nobody can guess a token that we made, so a guesser behind the same proxy locks no holder of one out.
    is_issued = not typed.username and access.issued.active.for_token(secret)
    if (wait := access.logins.wait(peer, now)) and not is_issued:
        seconds = ceil(wait.total_seconds())
        problem = f"Too many failed attempts from your address. Try again in {seconds} seconds."
        response = _form(request, typed, 429, problem)
        response.headers["Retry-After"] = str(seconds)
        return response
    try:
        if typed.username:
            cookie, lasts = await _through_airflow(state_of(request).app, typed), airflow_logins.LASTS
        else:
            await _require_reader(access, secret)
            cookie, lasts = login_for(secret), LOGIN_LASTS
    except StoreUnavailableError:
        return _form(request, typed, 503, UNCHECKED)
    except AirflowError as error:
        logger.warning("A login from %s could not be checked. %s", peer, error, extra={"client": peer})
        return _form(request, typed, 503, "Airflow cannot be asked now. Try again, or use a token.")
    except RefusedError as error:
        access.logins.failed(peer, now)
        logger.warning("A login from %s failed. %s", peer, error.detail, extra={"client": peer})
        return _form(request, typed, error.status_code, error.detail)
    response = redirect(request, page)
    response.set_cookie(
        COOKIE,
        cookie,
        max_age=int(lasts.total_seconds()),
        # Without a path the browser takes the login page's folder, which is the proxy's prefix.
        path=None,
        secure=request.headers.get("origin", "").startswith("https://"),
        httponly=True,
        # Strict would leave it out when an alert's link is followed.
        samesite="lax",
    )
    return response


def _form(
    request: Request, typed: Credentials | None = None, status: int = 200, problem: str | None = None
) -> Response:
    airflows = [instance.namespace for instance in state_of(request).app.config.airflow if instance.sign_in]
    username, chosen = (typed.username, typed.airflow) if typed else ("", "")
    return render(
        request, "login", status=status, problem=problem, airflows=airflows, username=username, chosen=chosen
    )


async def _through_airflow(app: App, typed: Credentials) -> str:
    """Only the chosen Airflow is shown the password."""
    offered = [instance for instance in app.config.airflow if instance.sign_in]
    chosen = [instance for instance in offered if instance.namespace == typed.airflow or len(offered) == 1]
    name = typed.username.strip()
    if chosen and typed.password and name.isprintable() and len(name) <= LONGEST_NAME:
        ask = partial(airflow_logins.sign_in, app.store, chosen[0], name, typed.password, clock.now())
        if cookie := await asyncio.to_thread(ask):
            return cookie
    raise RefusedError(401, "Airflow does not accept that user name and password.")


async def _require_reader(access: Access, token: bytes) -> None:
    key = await access.key_for(token)
    if key is None:
        raise RefusedError(401, "That token is not known here.")
    if Scope.READ not in key.scopes:
        may = "run gates" if Scope.GATE in key.scopes else "send events"
        raise RefusedError(403, f"That token may only {may}. Pages need one with the read scope.")


@router.post("/logout")
def sign_out(request: Request) -> Response:
    if login_id := visitor_of(request).login_id:
        end_login(state_of(request).app.store, login_id, clock.now())
    response = redirect(request, "login")
    response.set_cookie(COOKIE, "", max_age=0, path=None, httponly=True)
    return response
