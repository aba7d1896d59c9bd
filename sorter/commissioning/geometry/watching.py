"""Reads the devices for their lookouts, each in a thread of its own."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator, Sequence

import cv2
from msgspec.structs import replace

from sorter.commissioning.geometry.lookout import Lookout
from sorter.core.units import SECOND
from sorter.devices.device import Device
from sorter.devices.opening import open_device

OPEN_WITHIN_S = 30.0
CLOSE_WITHIN_S = 2.0
READ_TIMEOUT_S = 0.1
LATCH_EVERY_NS = SECOND // 10
TRIGGER_PERIODS = 1.2


@contextlib.contextmanager
def watching(lookouts: Sequence[Lookout]) -> Iterator[None]:
    """Whatever goes wrong with a device becomes its lookout's `failure`."""
    stop, opened = threading.Event(), {each: threading.Event() for each in lookouts}
    threads = [
        threading.Thread(target=_watch, args=(*each, stop), daemon=True) for each in opened.items()
    ]
    cv2.setNumThreads(0)
    usual_s = sys.getswitchinterval()
    sys.setswitchinterval(0.0002)  # a device with no clock is timed by when its thread wakes
    try:
        for thread, (lookout, ready) in zip(threads, opened.items(), strict=True):
            thread.start()  # one by one, since a vendor's library may not open two at once
            if not ready.wait(OPEN_WITHIN_S):
                lookout.failure = "it hangs in its driver; run `sorter doctor`"
        yield
    finally:
        stop.set()
        sys.setswitchinterval(usual_s)
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(CLOSE_WITHIN_S)


def _watch(lookout: Lookout, opened: threading.Event, stop: threading.Event) -> None:
    try:
        # A driver may sift its readings by the delay, and the file's is what is in doubt.
        with contextlib.closing(open_device(replace(lookout.spec, delay_ns=0))) as device:
            opened.set()
            _read(device, lookout, stop)
    except Exception as error:
        lookout.failure = f"it cannot be read: {error}"
    finally:
        opened.set()


def _read(device: Device, lookout: Lookout, stop: threading.Event) -> None:
    spec, latched_ns, triggered_ns = lookout.spec, 0, 0
    by_software = spec.trigger == "software"
    wait_s = min(READ_TIMEOUT_S, spec.period_ns / 4 / SECOND) if by_software else READ_TIMEOUT_S
    while not stop.is_set():
        if (now := time.monotonic_ns()) - latched_ns > LATCH_EVERY_NS:
            latched_ns = now
            if (device_ns := device.clock_ns()) is not None:
                lookout.clock.observe(device_ns, now, time.monotonic_ns())
        due = now - triggered_ns > TRIGGER_PERIODS * spec.period_ns
        if by_software and lookout.recording and due:
            device.trigger()
            triggered_ns = time.monotonic_ns()
        if (shot := device.read(wait_s)) is not None:
            lookout.add(shot, time.monotonic_ns())
