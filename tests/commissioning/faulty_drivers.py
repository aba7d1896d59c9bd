"""A sound driver, and drivers that each break one promise."""

import ctypes
import threading
import time

import numpy as np

from sorter.devices.device import Device, DeviceError, Shot
from sorter.sensing.references import Response


class Sound(Device):
    kinds = ("camera", "spectrometer")
    triggers = ("free", "software")
    wavelengths_nm = np.array([400.0, 500.0, 600.0])
    unplugged = False
    sleep = staticmethod(time.sleep)

    def __init__(self, spec):
        super().__init__(spec)
        self.count, self.period_ns = 0, spec.period_ns
        self.start_ns = None if spec.triggered else time.monotonic_ns()

    def read(self, timeout_s):
        if self.unplugged:
            raise DeviceError("it has gone", "plug it in")
        until_ns = time.monotonic_ns() + int(timeout_s * 1e9)
        while self.start_ns is None and time.monotonic_ns() < until_ns:
            time.sleep(0.001)
        start_ns = self.start_ns
        end_ns = start_ns + self.spec.exposure_ns if start_ns else until_ns + 1
        self.sleep(max(min(end_ns, until_ns) - time.monotonic_ns(), 0) / 1e9)
        if end_ns > until_ns:
            return None
        self.count += 1
        self.start_ns = None if self.spec.triggered else start_ns + self.period_ns
        return self.altered(Shot(self.count, self.data(), start_ns))

    def data(self):
        shape, kind = self.spec.frame.layout if self.spec.frame else (3, "float32")
        return np.full(shape, self.count % 256, kind)

    def altered(self, shot):
        return shot

    def clock_ns(self):
        return time.monotonic_ns()

    def trigger(self):
        self.start_ns = time.monotonic_ns()


def variant(**members):
    return type("Faulty", (Sound,), members | {"__module__": __name__})


def altering(**changes):
    return variant(
        altered=lambda self, shot: shot._replace(**{k: f(shot) for k, f in changes.items()})
    )


def opening(then):
    return variant(__init__=lambda self, spec: (Sound.__init__(self, spec), then(self))[0])


def one_buffer(buffer):
    return altering(data=lambda shot: buffer)


class Scribbles(Sound):
    last = np.zeros(3)

    def altered(self, shot):
        self.last[:], self.last = -1, shot.data
        return shot


class Dawdles(Sound):
    def read(self, timeout_s):
        time.sleep(0.3 * (timeout_s < 0.01))
        return super().read(timeout_s)


class Hangs(Sound):
    def read(self, timeout_s):
        threading.Event().wait()


class OpensOnce(Sound):
    claimed = False

    def __init__(self, spec):
        if OpensOnce.claimed:
            raise OSError("busy")
        OpensOnce.claimed = True
        super().__init__(spec)


class Doubles(Sound):
    def altered(self, shot):
        self.trigger()
        return shot


def hold_the_gil(seconds):
    ctypes.PyDLL(None).usleep(int(seconds * 1e6))


# The check that each must fail, and what kind of device it is to be.
FAULTS = {
    "wrong kind": ("opens", "spectrometer", variant(kinds=("camera",))),
    "raises on opening": ("opens", "spectrometer", opening(lambda self: 1 / 0)),
    "falling": ("wavelengths", "spectrometer", variant(wavelengths_nm=np.array([3.0, 2, 1]))),
    "dark pixel": ("wavelengths", "spectrometer", variant(response=Response(9, (3,)))),
    "silent": ("delivers", "spectrometer", variant(read=lambda self, s: time.sleep(s))),
    "hangs": ("delivers", "spectrometer", Hangs),
    "short": ("layout", "spectrometer", altering(data=lambda shot: shot.data[1:])),
    "wide pixels": ("layout", "camera", altering(data=lambda shot: shot.data.astype("u2"))),
    "stuck": ("sequences", "spectrometer", altering(sequence=lambda shot: shot.sequence // 2)),
    "one buffer": ("keep", "spectrometer", one_buffer(np.zeros(3))),
    "scribbles": ("keep", "spectrometer", Scribbles),
    "no stamps": ("clock", "spectrometer", altering(started_ns=lambda shot: None)),
    "ticks": ("clock", "spectrometer", variant(clock_ns=lambda self: time.monotonic_ns() * 2)),
    "stamps late": ("clock", "spectrometer", altering(started_ns=lambda s: s.started_ns + 10**9)),
    "stamps early": ("clock", "spectrometer", altering(started_ns=lambda s: s.started_ns - 10**9)),
    "dawdles": ("timeout", "spectrometer", Dawdles),
    "holds the GIL": ("threads", "slow", variant(sleep=staticmethod(hold_the_gil))),
    "too fast": ("rate", "spectrometer", opening(lambda self: setattr(self, "period_ns", 10**6))),
    "two frames": ("trigger", "camera", Doubles),
    "opens once": ("reopens", "spectrometer", OpensOnce),
    "drifts": (
        "settings",
        "spectrometer",
        opening(lambda self: setattr(self, "settings", {"at": str(time.monotonic_ns())})),
    ),
}
