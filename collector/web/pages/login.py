"""Trades a token for a cookie."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from collector.api.access import COOKIE, LOGIN_LASTS
from collector.api.state import state_of
from collector.web.rendering import redirect, render

router = APIRouter()

Next = Annotated[str, Query(alias="next")]


@router.get("/login")
def login(request: Request, page: Next = "") -> Response:
    return (
        render(request, "login", is_wrong=False)
        if state_of(request).access.tokens
        else redirect(request, page)
    )


@router.post("/login")
def sign_in(request: Request, token: Annotated[str, Form()] = "", page: Next = "") -> Response:
    access = state_of(request).access
    name = access.holder_of(token.strip().encode(errors="replace"))
    if name is None:
        return render(request, "login", status=401, is_wrong=True)
    response = redirect(request, page)
    response.set_cookie(
        COOKIE,
        access.cookie_for(name),
        max_age=int(LOGIN_LASTS.total_seconds()),
        # Without a path the browser takes the login page's folder, which is the proxy's prefix.
        path=None,
        secure=request.headers.get("origin", "").startswith("https://"),
        httponly=True,
        # Strict would leave it out when an alert's link is followed.
        samesite="lax",
    )
    return response


@router.post("/logout")
def sign_out(request: Request) -> Response:
    response = redirect(request, "login")
    response.set_cookie(COOKIE, "", max_age=0, path=None, httponly=True)
    return response
