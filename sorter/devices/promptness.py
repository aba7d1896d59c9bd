"""Asks the kernel to wake this thread, and those that it starts, without delay."""

import contextlib
import ctypes
import os
import platform
import struct

NICE = -15
SLICE_NS = 300_000
SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}


def wake_promptly() -> None:
    """Since Linux 6.6 a waking thread can wait out another's slice, unless its own is shorter."""
    with contextlib.suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 0, NICE)
    if call := SCHED_SETATTR.get(platform.machine()):
        nice = os.getpriority(os.PRIO_PROCESS, 0)
        wish = struct.pack("IIQiIQQQ", 48, os.SCHED_OTHER, 0, nice, 0, SLICE_NS, 0, 0)
        ctypes.CDLL(None).syscall(call, 0, wish, 0)
