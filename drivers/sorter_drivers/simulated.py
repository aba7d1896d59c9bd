"""The driver for the simulator's cameras, spectrometers and eye."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from sorter.core.units import DeviceNs
from sorter.devices.device import Device, DeviceError, DeviceSpec, Shot
from sorter.simulator.bus import EDGE, Edges
from sorter_drivers.feed import Feed


class SimulatedDevice(Device):
    kinds = ("camera", "spectrometer", "line_camera")
    triggers = ("free", "eye", "plc", "software")

    def __init__(self, spec: DeviceSpec) -> None:
        super().__init__(spec)
        if not spec.simulator:
            raise DeviceError(
                "a simulated device exists only in a simulation", "name a real driver"
            )
        self._feed = Feed(spec)
        wavelengths, self.response = (
            self._feed.greeting.wavelengths_nm,
            self._feed.greeting.response,
        )
        self.wavelengths_nm = np.array(wavelengths) if wavelengths else None

    def read(self, timeout_s: float) -> Shot | None:
        delivery = self._feed.next(timeout_s)
        return delivery and Shot(*delivery[:3])

    def clock_ns(self) -> DeviceNs | None:
        return self._feed.clock_ns()

    def trigger(self) -> None:
        self._feed.trigger()

    def close(self) -> None:
        self._feed.close()


class SimulatedEye:
    """The simulator writes each edge to a file, well ahead of its time."""

    def __init__(self, options: dict[str, Any]) -> None:
        if "edges" not in options:
            raise ValueError("a simulated eye exists only under `sorter simulate --realtime`")
        self._file = Path(options["edges"]).open("rb")  # noqa: SIM115
        self._edges = Edges()

    def blocked(self) -> bool:
        for time_ns, change in EDGE.iter_unpack(self._file.read()):
            self._edges.add(time_ns, change)
        return self._edges.blocked(time.monotonic_ns())

    def close(self) -> None:
        self._file.close()
