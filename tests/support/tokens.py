"""Makes tokens, and sends them as programs and browsers do."""

import httpx

from collector import clock
from collector.tokens.records import create_token
from collector.tokens.scopes import Scope


def issue(store, name, *scopes):
    return create_token(store, name, map(Scope, scopes), clock.now()).token


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


def browser_of(hopwatch):
    headers = {"Accept": "text/html", "Origin": hopwatch.url}
    return httpx.Client(base_url=hopwatch.url, headers=headers, trust_env=False, timeout=30)
