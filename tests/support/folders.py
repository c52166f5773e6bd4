"""Where scratch files go."""

import shutil
from pathlib import Path


def memory_if_roomy():
    """A suite syncs and removes thousands of files, which takes some disks a minute."""
    memory = Path("/dev/shm")
    return memory if memory.is_dir() and shutil.disk_usage(memory).free > 4 * 2**30 else None
