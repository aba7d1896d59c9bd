"""Starts a program that ends with the thread that started it, even if that is killed."""

import ctypes
import os
import sys

PR_SET_PDEATHSIG = 1


def tied(command: list[str], last_signal: int, nice: int = 0) -> list[str]:
    """By way of this file, as no Python may run between a fork and an exec beside threads."""
    numbers = os.getpid(), int(last_signal), nice
    return [sys.executable, "-I", "-S", __file__, *map(str, numbers), *command]


if __name__ == "__main__":
    parent, number, niceness = map(int, sys.argv[1:4])
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(number))
    if os.getppid() == parent:
        os.nice(max(niceness - os.nice(0), 0))
        os.execv(sys.argv[4], sys.argv[4:])
