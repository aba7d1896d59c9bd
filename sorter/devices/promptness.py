"""Gets a thread woken without delay, and tells when it was not."""

import contextlib
import ctypes
import itertools
import os
import platform
import struct
from collections.abc import Iterator
from pathlib import Path

NICE = -15
SLICE_NS = 300_000
SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}


def wake_promptly() -> None:
    """Also the threads that it starts.

    Since Linux 6.6 a waking thread can wait out another's slice, unless its own is shorter.
    """
    with contextlib.suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 0, NICE)
    if call := SCHED_SETATTR.get(platform.machine()):
        nice = os.getpriority(os.PRIO_PROCESS, 0)
        wish = struct.pack("IIQiIQQQ", 48, os.SCHED_OTHER, 0, nice, 0, SLICE_NS, 0, 0)
        ctypes.CDLL(None).syscall(call, 0, wish, 0)


def waits_for_a_core() -> Iterator[int]:
    """Each time that it is asked: how many ns this thread has waited since, ready to run."""
    stats, before = Path("/proc/thread-self/schedstat"), 0
    if not stats.exists():  # a kernel may be built without
        yield from itertools.repeat(0)
    with stats.open("rb", buffering=0) as file:
        while True:
            total = int(os.pread(file.fileno(), 100, 0).split()[1])
            yield total - before
            before = total
