import subprocess
import sys

import pytest

from tests.support.family import is_running, signal_all
from tests.support.ports import wait_for

PARENT = """
import os, re, time
from collector.children import child_process

def backtrack(pipe):
    pipe.send(os.getpid())
    re.match("(a+)+$", "a" * 60 + "b")

if __name__ == "__main__":
    with child_process(backtrack) as (_, pipe):
        print(pipe.recv(), flush=True)
        time.sleep(60)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs the parent-death signal")
def test_a_child_that_is_stuck_in_c_code_ends_with_its_parent(tmp_path):
    (tmp_path / "parent.py").write_text(PARENT)
    with subprocess.Popen([sys.executable, tmp_path / "parent.py"], stdout=subprocess.PIPE) as parent:
        child = int(parent.stdout.readline())
        parent.kill()
    try:
        wait_for(lambda: not is_running(child))
    except AssertionError:
        signal_all([child], 9)
        raise
