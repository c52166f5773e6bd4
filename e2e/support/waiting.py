import time


def wait_until(what, condition, seconds=420, every=0.5):
    """Polls slowly by default, to leave the processor to Airflow."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(every)
    return result
