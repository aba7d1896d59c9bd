"""Real-time priority, for the control loop's thread alone."""

import ctypes
import os

from sorter.daemon.log import log

PRIORITY = 10
PR_CAP_AMBIENT, PR_CAP_AMBIENT_LOWER, CAP_SYS_NICE = 47, 3, 23


def raise_priority() -> None:
    """The threads and processes that this one then starts have normal priority."""
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(PRIORITY))
    except PermissionError:
        log.info("running at normal priority; CAP_SYS_NICE would allow real-time priority")


def keep_capability_from_children() -> None:
    """Or a vendor's library could take a priority above the control loop's."""
    words = PR_CAP_AMBIENT_LOWER, CAP_SYS_NICE, 0, 0
    ctypes.CDLL(None).prctl(PR_CAP_AMBIENT, *map(ctypes.c_ulong, words))
