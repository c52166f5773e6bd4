"""The seeds of the slower property tests. `make fuzz` tries more of them."""

import os


def seeds(by_default):
    return range(int(os.environ.get("FIRST_SEED", "0")), int(os.environ.get("SEEDS", by_default)))
