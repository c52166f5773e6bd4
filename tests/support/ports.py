import socket
import time


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=40):
    """Looks less often as time passes, because most conditions cost a server some work."""
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"still waiting after {seconds} s"
        time.sleep(min(0.02 + waited / 10, 0.25))
    return result
