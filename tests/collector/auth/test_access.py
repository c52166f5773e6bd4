import asyncio
from datetime import timedelta

import pytest

from collector.auth.access import COOKIE, MOST_FAILURES, WINDOW, Access, IssuedTokens, RefusedError, Throttle
from collector.auth.policy import check_exposure
from collector.auth.tokens import login_for
from monitors.config.sections import Config
from sql.errors import InputError
from tests.support.events import DAY


def admitted(access, method, headers, peer="192.0.2.1"):
    """The visitor's name, or the status of the refusal."""
    sent = {key.encode(): value.encode() for key, value in headers.items() if value}
    try:
        return asyncio.run(access.admit(method, sent, peer)).name
    except RefusedError as error:
        return error.status_code


@pytest.mark.parametrize(
    ("method", "host", "origin", "status"),
    [
        ("GET", "127.0.0.1:5000", None, None),
        ("GET", "[::1]:5000", None, None),
        ("GET", "hopwatch.internal:8080", None, None),
        ("GET", "rebound.example.net", None, 403),
        ("POST", "any.proxy.name", None, None),
        ("POST", "localhost:5000", "http://localhost:5000", None),
        ("POST", "127.0.0.1:5000", "https://watch.example.com", None),
        ("POST", "localhost:5000", "http://localhost:8080", 403),
        ("POST", "localhost:5000", "null", 403),
        ("POST", "rebound.example.net", "http://rebound.example.net", 403),
    ],
)
def test_an_open_server_serves_programs_but_not_other_sites(deployment, method, host, origin, status):
    config = Config(allowed_hosts=["hopwatch.internal"], public_url="https://watch.example.com/x")
    access = Access(None, True, config, IssuedTokens(deployment.store))
    assert admitted(access, method, {"host": host, "origin": origin}, "127.0.0.1") == status


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "collector.example.com"])
def test_listening_beyond_loopback_needs_a_token_or_consent(host):
    with pytest.raises(InputError, match="HOPWATCH_TOKEN"):
        check_exposure(host, has_tokens=False, allow_open=False)
    assert check_exposure(host, has_tokens=True, allow_open=False) is None
    assert check_exposure(host, has_tokens=False, allow_open=True) is None


PEOPLE = Config(
    access={"tokens": {"night": "n" * 16}, "proxy_header": "X-User", "trusted_proxies": ["10.0.0.0/8"]}
)
LOGIN = f"{COOKIE}={login_for(b'n' * 16)}"


@pytest.mark.parametrize(
    ("headers", "peer", "outcome"),
    [
        ({"authorization": "Bearer shared"}, "192.0.2.1", None),
        ({"authorization": f"Bearer {'n' * 16}"}, "192.0.2.1", "night"),
        ({"x-user": "day"}, "10.1.1.1", "day"),
        ({"x-user": "day"}, "192.0.2.1", 401),
        ({"x-user": "day", "origin": "https://other.example"}, "10.1.1.1", 403),
        ({"cookie": LOGIN, "origin": "https://watch"}, "192.0.2.1", "night"),
        ({"cookie": LOGIN, "origin": "https://other.example"}, "192.0.2.1", 403),
        ({"cookie": LOGIN}, "192.0.2.1", 403),
        ({"cookie": f"{LOGIN}x", "origin": "https://watch"}, "192.0.2.1", 401),
    ],
)
def test_who_is_named_and_who_is_refused(deployment, headers, peer, outcome):
    access = Access("shared", False, PEOPLE, IssuedTokens(deployment.store))
    assert admitted(access, "POST", headers | {"host": "watch"}, peer) == outcome


@pytest.mark.parametrize("tokens", [{"night": "m" * 16}, {}])
def test_changing_or_removing_a_token_signs_its_holder_out_and_opens_nothing(deployment, tokens):
    access = Access(None, False, PEOPLE, IssuedTokens(deployment.store))
    assert admitted(access, "GET", {"cookie": LOGIN}) == "night"
    access.reconfigure(Config(access={"tokens": tokens}))
    assert admitted(access, "GET", {"cookie": LOGIN}) == admitted(access, "GET", {}) == 401


def test_an_address_that_keeps_failing_waits_and_others_do_not():
    throttle = Throttle()
    for _ in range(MOST_FAILURES):
        assert throttle.wait("a", DAY) is None
        throttle.failed("a", DAY)
    assert throttle.wait("a", DAY + timedelta(minutes=1)) == WINDOW - timedelta(minutes=1)
    assert throttle.wait("b", DAY) is throttle.wait("a", DAY + WINDOW) is None
