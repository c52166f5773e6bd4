"""A script that sends one notification, read from standard input. It exits 0 if that was delivered.

Apprise opens its own connections, so only ending its process can enforce a deadline.
"""

import faulthandler
import json
import sys
from contextlib import suppress
from importlib import import_module

# Apprise reads the whole of an answer, even an endless one.
MOST_MEMORY = 2**29


def main() -> int:
    order = json.load(sys.stdin)
    # Ends this process even if its parent has died.
    faulthandler.dump_traceback_later(order["seconds"], exit=True)
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    notifier = import_module("apprise").Apprise(order["address"])
    return 0 if notifier.notify(order["body"], order["title"], order["kind"], body_format="text") else 1


if __name__ == "__main__":
    sys.exit(main())
