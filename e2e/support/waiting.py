import time


def wait_until(what, condition, seconds=240):
    """Polls slowly, to leave the processor to Airflow."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.5)
    return result
