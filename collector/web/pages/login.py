"""Trades a token for a cookie."""

import logging
from math import ceil
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from collector import clock
from collector.api.state import state_of, visitor_of
from collector.auth.access import COOKIE, UNCHECKED, Access, RefusedError, peer_of
from collector.auth.policy import Scope
from collector.auth.tokens import LOGIN_LASTS, end_login, login_for
from collector.web.rendering import redirect, render
from sql.errors import StoreUnavailableError

router = APIRouter()
logger = logging.getLogger(__name__)

Next = Annotated[str, Query(alias="next")]


@router.get("/login")
def login(request: Request, page: Next = "") -> Response:
    if state_of(request).access.needs_token:
        return render(request, "login", problem=None)
    return redirect(request, page)


@router.post("/login")
async def sign_in(request: Request, token: Annotated[str, Form()] = "", page: Next = "") -> Response:
    access, peer, now = state_of(request).access, peer_of(request.scope), clock.now()
    secret = token.strip().encode(errors="replace")
    # Nobody can guess a token that we made, so a guesser behind the same proxy locks no holder of one out.
    if (wait := access.logins.wait(peer, now)) and not access.issued.active.for_token(secret):
        seconds = ceil(wait.total_seconds())
        problem = f"Too many failed attempts from your address. Try again in {seconds} seconds."
        response = render(request, "login", status=429, problem=problem)
        response.headers["Retry-After"] = str(seconds)
        return response
    try:
        await _require_reader(access, secret)
    except StoreUnavailableError:
        return render(request, "login", status=503, problem=UNCHECKED)
    except RefusedError as error:
        access.logins.failed(peer, now)
        logger.warning("A login from %s failed. %s", peer, error.detail, extra={"client": peer})
        return render(request, "login", status=error.status_code, problem=error.detail)
    response = redirect(request, page)
    response.set_cookie(
        COOKIE,
        login_for(secret),
        max_age=int(LOGIN_LASTS.total_seconds()),
        # Without a path the browser takes the login page's folder, which is the proxy's prefix.
        path=None,
        secure=request.headers.get("origin", "").startswith("https://"),
        httponly=True,
        # Strict would leave it out when an alert's link is followed.
        samesite="lax",
    )
    return response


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
