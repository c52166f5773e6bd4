import pytest

from collector.api.access import Access
from collector.server import check_exposure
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
    assert (OPEN.refusal(method, headers) or [None])[0] == status


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "collector.example.com"])
def test_listening_beyond_loopback_needs_a_token_or_consent(host):
    with pytest.raises(InputError, match="HOPWATCH_TOKEN"):
        check_exposure(host, None, allow_open=False)
    assert check_exposure(host, "token", allow_open=False) is None
    assert check_exposure(host, None, allow_open=True) is None
