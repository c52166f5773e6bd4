"""The server's socket. Imports nothing heavy, so that the port can be open while the rest still loads."""

import ipaddress
import socket
from contextlib import suppress

from sql.errors import InputError


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def check_exposure(host: str, *, has_tokens: bool, allow_open: bool) -> None:
    if not (has_tokens or allow_open or is_loopback(host)):
        raise InputError(
            f"Refusing to listen on {host} without a token: anyone who can reach it could read and write.\n"
            "Make one with `hopwatch token create`, set HOPWATCH_TOKEN, or pass --allow-unauthenticated "
            "if the network is trusted."
        )


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise InputError(
            f"Cannot listen on {host}:{port}: {reason}. Choose another --host or --port."
        ) from None


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
