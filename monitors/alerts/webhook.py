"""Posts a message as JSON."""

import httpx

from monitors.alerts.routes import Route

TIMEOUT = httpx.Timeout(10, connect=4)


def send(route: Route, payload: str) -> str | None:
    """Returns why it failed, if it did. The reason never holds the address, which may be secret."""
    headers = {"Content-Type": "application/json", "User-Agent": "hopwatch"}
    try:
        with httpx.stream(
            "POST", route.to.get_secret_value(), content=payload, headers=headers, timeout=TIMEOUT
        ) as reply:
            return None if reply.is_success else f"it answered {reply.status_code} {reply.reason_phrase}"
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return (
            f"{type(error).__name__}: {error}"
            if isinstance(error, httpx.TransportError)
            else type(error).__name__
        )
