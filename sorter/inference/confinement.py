"""Bounds the memory and the time that models take, since a tiny graph can ask for any amount."""

import os
import resource
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

MAX_MEMORY_BYTES = 4 << 30  # the largest file takes three times its size to open
MAX_STEP_S = 20.0  # of CPU, to open a model or to run it once
OVERRUN_STATUS = 2
_PAGE_BYTES = resource.getpagesize()
_LOOK_EVERY_S = 0.25
_FREE = nullcontext()

_capping = threading.Lock()  # held while a cap stands
_supervised, _confined = threading.Event(), threading.Event()
_listing = threading.Lock()
_steps: dict[object, tuple[Path, int]] = {}  # each one's model, and its thread's clock
_watching = threading.Event()


def pc_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * _PAGE_BYTES


def room_bytes() -> int:
    return min(MAX_MEMORY_BYTES, pc_bytes() // 2)


def too_long() -> str:
    return f"opening or running it takes more than the limit of {MAX_STEP_S:g} s of CPU"


def cause_of(error: Exception) -> str:
    lacking = any(words in str(error) for words in ("Failed to allocate", "bad_alloc"))
    if lacking or isinstance(error, MemoryError):
        return f"it needs more memory than the limit for models, {room_bytes() >> 20} MiB"
    return str(error)


@contextmanager
def capped(gpu: bool = False) -> Iterator[None]:
    """Within another, it shares that one's room. What CUDA reserves is not ours to bound."""
    if gpu or not _capping.acquire(blocking=False):
        yield
        return
    usual = resource.getrlimit(resource.RLIMIT_DATA)
    try:
        _cap()
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, usual)
        _capping.release()


def bounded(path: Path, gpu: bool = False) -> AbstractContextManager[None]:
    """Past the time the process ends, as after bad input: nothing can interrupt an operator.

    CUDA spins as it waits, and can compile for minutes, so its CPU time says nothing.
    """
    if gpu or _confined.is_set():
        return _FREE
    return capped() if _supervised.is_set() else _timed(path)


@contextmanager
def _timed(path: Path) -> Iterator[None]:
    with _listing:
        _steps[step := object()] = path, time.pthread_getcpuclockid(threading.get_ident())
        if not _watching.is_set():
            threading.Thread(target=_watch, daemon=True).start()
            _watching.set()
    try:
        with capped():
            yield
    finally:
        with _listing:
            del _steps[step]


def confine_worker(gpu: bool) -> None:
    """One cap for good, which costs an item nothing. The control process watches the time."""
    _supervised.set()
    if not (gpu or _confined.is_set()):
        _capping.acquire()
        _cap()
        _confined.set()


def _cap() -> None:
    with open("/proc/self/statm", "rb", buffering=0) as pages:  # noqa: PTH123 (a Path costs more)
        most = int(pages.read(256).split()[5]) * _PAGE_BYTES + room_bytes()
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY or most < soft:
        resource.setrlimit(resource.RLIMIT_DATA, (most, hard))


def _watch() -> None:
    began: dict[object, float] = {}
    while True:
        time.sleep(_LOOK_EVERY_S)
        with _listing:
            if not _steps:
                _watching.clear()
                return
            now = {step: time.clock_gettime(clock) for step, (_, clock) in _steps.items()}
            began = {step: began.get(step, spent) for step, spent in now.items()}
            for step, (path, _) in _steps.items():
                if now[step] - began[step] > MAX_STEP_S:
                    os.write(2, os.fsencode(f"error: {path}: {too_long()}\n"))
                    os._exit(OVERRUN_STATUS)
