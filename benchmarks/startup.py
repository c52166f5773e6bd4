"""`hopwatch --help` beside a Python that does nothing."""

import subprocess
import sys
import time
from statistics import median

from benchmarks.servers import program

ROUNDS = 21


def seconds(*command: str) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def main() -> None:
    pairs = [
        (seconds(sys.executable, "-c", ""), seconds(program("hopwatch"), "--help")) for _ in range(ROUNDS)
    ]
    bare, ours = map(median, zip(*pairs, strict=True))
    print(f"hopwatch --help {ours * 1000:.0f} ms, bare Python {bare * 1000:.0f} ms: {ours / bare:.1f}x")


if __name__ == "__main__":
    main()
