"""Keeps the audio in memory out of swap.

The unit's MemorySwapMax needs the memory cgroup, which a Raspberry Pi boots without.
"""

import ctypes
import logging
import os
import re
import resource
import sys
from pathlib import Path

# Pages are locked as they are first touched, so libraries that are never used cost nothing.
_MCL_CURRENT, _MCL_FUTURE, _MCL_ONFAULT = 1, 2, 4
log = logging.getLogger(__name__)


def lock_memory() -> None:
    """Lock only if RLIMIT_MEMLOCK is unlimited, as in the service, or allocations would fail."""
    unlimited = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] == resource.RLIM_INFINITY
    if unlimited and sys.platform == "linux":
        libc = ctypes.CDLL(None, use_errno=True)
        if libc.mlockall(_MCL_CURRENT | _MCL_FUTURE | _MCL_ONFAULT):
            log.warning("Audio could reach swap: %s", os.strerror(ctypes.get_errno()))


def is_locked(pid: int) -> bool:
    return bool(re.search(r"^VmLck:\s*[1-9]", Path(f"/proc/{pid}/status").read_text(), re.M))


def has_swap() -> bool:
    return len(Path("/proc/swaps").read_text().splitlines()) > 1
