"""Makes tokens, and sends them as programs and browsers do."""

from collector import clock
from collector.auth.policy import Scope
from collector.auth.tokens import create_token
from tests.support.processes import plain_client


def issue(store, name, *scopes):
    return create_token(store, name, map(Scope, scopes), clock.now()).token


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


def browser_of(hopwatch):
    headers = {"Accept": "text/html", "Origin": hopwatch.url}
    return plain_client(hopwatch.url, headers=headers)
