import pytest

from collector.api.access import COOKIE, Access
from collector.server import check_exposure
from monitors.config.access import AccessConfig
from sql.errors import InputError

OPEN = Access(
    None, on_loopback=True, allowed_hosts=["hopwatch.internal"], public_url="https://watch.example.com/x"
)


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
def test_an_open_server_serves_programs_but_not_other_sites(method, host, origin, status):
    headers = {b"host": host.encode()} | ({b"origin": origin.encode()} if origin else {})
    assert (OPEN.admit(method, headers, "127.0.0.1")[1] or [None])[0] == status


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "collector.example.com"])
def test_listening_beyond_loopback_needs_a_token_or_consent(host):
    with pytest.raises(InputError, match="HOPWATCH_TOKEN"):
        check_exposure(host, None, allow_open=False)
    assert check_exposure(host, "token", allow_open=False) is None
    assert check_exposure(host, None, allow_open=True) is None


PEOPLE = AccessConfig(tokens={"night": "n" * 16}, proxy_header="X-User", trusted_proxies=["10.0.0.0/8"])
CLOSED = Access("shared", on_loopback=False, people=PEOPLE)
LOGIN = f"{COOKIE}={CLOSED.cookie_for('night')}"


@pytest.mark.parametrize(
    ("headers", "peer", "person", "status"),
    [
        ({"authorization": "Bearer shared"}, "192.0.2.1", None, None),
        ({"authorization": f"Bearer {'n' * 16}"}, "192.0.2.1", "night", None),
        ({"x-user": "day"}, "10.1.1.1", "day", None),
        ({"x-user": "day"}, "192.0.2.1", None, 401),
        ({"x-user": "day", "origin": "https://other.example"}, "10.1.1.1", "day", 403),
        ({"cookie": LOGIN, "origin": "https://watch"}, "192.0.2.1", "night", None),
        ({"cookie": LOGIN, "origin": "https://other.example"}, "192.0.2.1", "night", 403),
        ({"cookie": LOGIN}, "192.0.2.1", "night", 403),
        ({"cookie": f"{LOGIN}x", "origin": "https://watch"}, "192.0.2.1", None, 401),
    ],
)
def test_who_is_named_and_who_is_refused(headers, peer, person, status):
    sent = {key.encode(): each.encode() for key, each in (headers | {"host": "watch"}).items()}
    name, refusal = CLOSED.admit("POST", sent, peer)
    assert (name, refusal and refusal[0]) == (person, status)


def test_changing_a_token_signs_its_holder_out():
    changed = Access("shared", on_loopback=False, people=AccessConfig(tokens={"night": "m" * 16}))
    assert changed.admit("GET", {b"cookie": LOGIN.encode()}, "192.0.2.1")[1][0] == 401
