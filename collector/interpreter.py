"""Tunes Python for a short command, or for a long-lived process whose threads write to the store."""

import gc
import sys
from functools import cache


@cache
def settle_imports() -> None:
    """Scanning all that is loaded, as Python does again at exit, takes a good part of a command's time.

    Call it before a store is opened, whose connections must still be collected and closed.
    """
    gc.freeze()


def tune_interpreter() -> None:
    # What is loaded by now lives for good, and the collector need not scan it again and again under load.
    gc.freeze()
    gc.set_threshold(20_000, 20, 50)
    # A transaction gives up the interpreter at every statement, and by default waits 5 ms to get it back.
    sys.setswitchinterval(0.0002)
